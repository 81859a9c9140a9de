//! Which owner holds each byte that a process has allocated.
//!
//! Owners divide the total among them. A buffer that is bound to a larger allocation takes its bytes
//! from that allocation's owner, and gives them back when it is destroyed.

use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use warpglass_trace::{Heap, Holding, MemoryKind, Owner, OwnerId, StackId};

/// Owners are never forgotten. Past this many, new ones lose their names; past twice that, their stacks.
const MAX_NAMED_OWNERS: usize = 1 << 14;
const MAX_NAME_CHARACTERS: usize = 200;

/// What a back end knows some memory by. A plain number stands for [`Object::Allocation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    /// Memory from the driver, by its handle or address.
    Allocation(u64),
    /// Something that lies inside such memory, or inside a pool.
    Resource(MemoryKind, u64),
    /// Allocations that the program's own allocator has put together.
    Pool(u64),
}

impl From<u64> for Object {
    fn from(handle: u64) -> Self {
        Self::Allocation(handle)
    }
}

/// The number of a set of allocations, and an object in it.
pub type Key = (u32, Object);

/// Bytes pass from one owner to another. The ids are positions in [`Holdings::owners`].
pub type Transfer = (u64, Option<Holding>, Option<Holding>);

#[derive(Default)]
pub struct Holdings {
    objects: FxHashMap<Key, Held>,
    /// Each with its bytes.
    pub owners: Vec<(Owner, u64)>,
    ids: FxHashMap<Owner, OwnerId>,
    /// The bytes on the device, and their highest value since that was last reset.
    pub total: u64,
    pub peak: u64,
    /// What has happened since the caller last took these.
    pub transfers: Vec<Transfer>,
}

#[derive(Default)]
struct Held {
    owner: OwnerId,
    /// Those that no resource has taken.
    bytes: u64,
    references: u32,
    /// What a resource lies in.
    parent: Option<Key>,
    /// Each with the offsets of the parts that count for it.
    resources: FxHashMap<Key, Vec<u64>>,
    /// The end of each of those parts, by its offset.
    taken: BTreeMap<u64, u64>,
    /// The pool that an allocation has given its bytes to, and how many.
    pooled: Option<(Key, u64)>,
    /// Bytes that have left a pool while its resources still held them.
    owed: u64,
}

/// As much of a name as an owner keeps.
pub fn clipped(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARACTERS).collect()
}

impl Held {
    /// Takes the parts of `range` that no resource has, and gives their offsets and their bytes.
    fn take(&mut self, range: Range<u64>) -> (Vec<u64>, u64) {
        let before = self.taken.range(..range.start).next_back();
        let (mut free, mut start) =
            (Vec::new(), before.map_or(range.start, |(_, &end)| end.max(range.start)));
        for (&next, &end) in self.taken.range(range.clone()).chain([(&range.end, &range.end)]) {
            free.extend((start < next).then_some((start, next)));
            start = start.max(end);
        }
        self.taken.extend(free.iter().copied());
        (free.iter().map(|part| part.0).collect(), free.iter().map(|part| part.1 - part.0).sum())
    }
}

impl Holdings {
    pub fn owner_id(&mut self, mut owner: Owner) -> OwnerId {
        if let Some(&id) = self.ids.get(&owner) {
            return id;
        }
        if self.owners.len() >= MAX_NAMED_OWNERS {
            owner.name.clear();
            owner.stack.take_if(|_| self.owners.len() >= 2 * MAX_NAMED_OWNERS);
        }
        *self.ids.entry(owner).or_insert_with_key(|owner| {
            self.owners.push((owner.clone(), 0));
            OwnerId(self.owners.len() as u32 - 1)
        })
    }

    pub fn holding(&self, owner: OwnerId) -> Holding {
        Holding { owner, bytes: self.owners[owner.0 as usize].1 }
    }

    fn transfer(&mut self, bytes: u64, from: Option<OwnerId>, to: Option<OwnerId>) {
        if bytes == 0 || from == to {
            return;
        }
        let mut change = |id: OwnerId, apply: fn(u64, u64) -> u64| {
            let (owner, held) = &mut self.owners[id.0 as usize];
            *held = apply(*held, bytes);
            if owner.heap == Heap::Device {
                self.total = apply(self.total, bytes);
            }
            Holding { owner: id, bytes: *held }
        };
        let from = from.map(|id| change(id, u64::saturating_sub));
        let to = to.map(|id| change(id, u64::saturating_add));
        self.peak = self.peak.max(self.total);
        self.transfers.push((bytes, from, to));
    }

    /// A new object with one reference. A resource has no bytes until it is [bound](Self::bind).
    pub fn add(&mut self, key: Key, bytes: u64, owner: Owner) {
        // The driver reuses a handle whose release we did not see.
        self.remove(key);
        let owner = self.owner_id(owner);
        self.objects.insert(key, Held { owner, bytes, references: 1, ..Held::default() });
        self.transfer(bytes, None, Some(owner));
    }

    /// Resources may share bytes, which count for the one that was bound first.
    pub fn bind(&mut self, key: Key, parent_key: Key, offset: u64, bytes: u64) -> Option<()> {
        let own = self.objects.get(&key).filter(|it| it.parent.is_none())?.owner;
        let parent = self.objects.get_mut(&parent_key)?;
        let (parts, bytes) = parent.take(offset..offset.saturating_add(bytes));
        let (from, bytes) = (parent.owner, bytes.min(parent.bytes));
        parent.bytes -= bytes;
        parent.resources.insert(key, parts);
        let [described, heap] = [own, from].map(|id| &self.owners[id.0 as usize].0);
        let owner = match described.heap == heap.heap {
            true => own,
            false => self.owner_id(Owner { heap: heap.heap, ..described.clone() }),
        };
        let resource = self.objects.get_mut(&key)?;
        (resource.owner, resource.bytes, resource.parent) = (owner, bytes, Some(parent_key));
        self.transfer(bytes, Some(from), Some(owner));
        Some(())
    }

    /// Gives an allocation's bytes to a pool, which is made if it is new.
    pub fn join_pool(&mut self, key: Key, pool_key: Key, name: &str) -> Option<()> {
        let held = self.objects.get_mut(&key).filter(|it| it.pooled.is_none())?;
        let (from, bytes) = (held.owner, std::mem::take(&mut held.bytes));
        held.pooled = Some((pool_key, bytes));
        let heap = self.owners[from.0 as usize].0.heap;
        let owner = self
            .owner_id(Owner { name: name.to_owned(), ..described(MemoryKind::Memory, heap, None) });
        let pool = self.objects.entry(pool_key).or_insert(Held {
            owner,
            references: 1,
            ..Held::default()
        });
        pool.bytes += bytes;
        let to = pool.owner;
        self.transfer(bytes, Some(from), Some(to));
        Some(())
    }

    pub fn rename(&mut self, key: Key, name: &str) -> Option<()> {
        let from = self.objects.get(&key)?.owner;
        let name = clipped(name);
        let owner = self.owner_id(Owner { name, ..self.owners[from.0 as usize].0.clone() });
        let held = self.objects.get_mut(&key)?;
        held.owner = owner;
        let bytes = held.bytes;
        self.transfer(bytes, Some(from), Some(owner));
        Some(())
    }

    pub fn retain(&mut self, key: Key) {
        self.objects.entry(key).and_modify(|held| held.references += 1);
    }

    pub fn release(&mut self, key: Key) {
        match self.objects.get_mut(&key) {
            Some(Held { references: references @ 2.., .. }) => *references -= 1,
            _ => _ = self.remove(key),
        }
    }

    pub fn clear(&mut self, set: u32) {
        for key in Vec::from_iter(self.objects.keys().copied().filter(|key| key.0 == set)) {
            self.remove(key);
        }
    }

    fn remove(&mut self, key: Key) -> Option<()> {
        let held = self.objects.remove(&key)?;
        // Memory may be freed before what lies in it is destroyed.
        held.resources.keys().for_each(|&resource| _ = self.remove(resource));
        let parent = held.parent.and_then(|parent| self.objects.get_mut(&parent));
        let (kept, to) = parent.map_or((0, None), |parent| {
            for offset in parent.resources.remove(&key).unwrap_or_default() {
                parent.taken.remove(&offset);
            }
            let kept = held.bytes.saturating_sub(parent.owed);
            (parent.bytes, parent.owed) = (parent.bytes + kept, parent.owed - (held.bytes - kept));
            (kept, Some(parent.owner))
        });
        self.transfer(kept, Some(held.owner), to);
        self.transfer(held.bytes - kept, Some(held.owner), None);
        let (pool, bytes) = held.pooled?;
        let pool = self.objects.get_mut(&pool)?;
        let (from, spare) = (pool.owner, bytes.min(pool.bytes));
        (pool.bytes, pool.owed) = (pool.bytes - spare, pool.owed + bytes - spare);
        self.transfer(spare, Some(from), None);
        Some(())
    }
}

/// An owner without a name.
pub fn described(kind: MemoryKind, heap: Heap, stack: Option<StackId>) -> Owner {
    Owner { name: String::new(), kind, heap, stack }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn memory(set: u32, handle: u64) -> Key {
        (set, Object::Allocation(handle))
    }

    fn buffer(handle: u64) -> Key {
        (0, Object::Resource(MemoryKind::Buffer, handle))
    }

    fn of_line(line: u32) -> Owner {
        described(MemoryKind::Memory, Heap::Device, Some(StackId(line)))
    }

    fn held(holdings: &Holdings) -> Vec<(&str, Option<u32>, u64)> {
        let owners = holdings.owners.iter().filter(|(_, bytes)| *bytes > 0);
        owners.map(|(it, bytes)| (&*it.name, it.stack.map(|stack| stack.0), *bytes)).collect()
    }

    #[test]
    fn devices_add_up_and_one_that_goes_away_takes_its_memory_with_it() {
        let mut all = Holdings::default();
        all.add(memory(0, 1), 400, of_line(1));
        all.add(memory(1, 1), 300, of_line(1));
        all.retain(memory(1, 1));
        all.release(memory(1, 1));
        assert_eq!((all.peak, all.total), (700, 700));
        all.add(memory(0, 2), 50, of_line(2));
        all.clear(0);
        assert_eq!((all.peak, all.total), (750, 300));
        all.release(memory(1, 1));
        all.release(memory(1, 1));
        assert_eq!(all.total, 0);
    }

    #[test]
    fn a_buffer_takes_its_bytes_from_its_memory_and_gives_them_back() {
        let mut all = Holdings::default();
        all.add(memory(0, 1), 100, of_line(1));
        for handle in [1, 2] {
            all.add(buffer(handle), 0, of_line(2));
            all.bind(buffer(handle), memory(0, 1), (handle - 1) * 40, 60);
        }
        all.rename(buffer(1), "first");
        assert_eq!(held(&all), [("", Some(2), 40), ("first", Some(2), 60)]);
        all.release(buffer(1));
        assert_eq!(held(&all), [("", Some(1), 60), ("", Some(2), 40)]);
        all.release(memory(0, 1));
        assert_eq!((held(&all), all.objects.len()), (vec![], 0));
    }

    #[test]
    fn resources_that_share_bytes_take_none_from_one_that_lies_elsewhere() {
        let mut all = Holdings::default();
        all.add(memory(0, 1), 100, of_line(0));
        for (line, offset, bytes) in [(1, 10, 30), (2, 10, 30), (3, 0, 50), (4, 50, 50)] {
            all.add(buffer(line), 0, of_line(line as u32));
            all.bind(buffer(line), memory(0, 1), offset, bytes);
        }
        assert_eq!(held(&all), [("", Some(1), 30), ("", Some(3), 20), ("", Some(4), 50)]);
    }

    #[test]
    fn names_that_never_repeat_take_bounded_memory() {
        let mut all = Holdings::default();
        for number in 0..3 * MAX_NAMED_OWNERS as u64 {
            all.add(memory(0, number), 8, of_line(1));
            all.rename(memory(0, number), &number.to_string());
            all.release(memory(0, number));
        }
        assert_eq!((all.owners.len(), all.objects.len()), (MAX_NAMED_OWNERS, 0));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn owners_add_up_to_the_total_and_end_with_nothing(
            calls in prop::collection::vec((0..7_u8, 0..4_u64, 0..4_u64, 1..100_u64), 0..60),
        ) {
            let (mut all, pool) = (Holdings::default(), (0, Object::Pool(0)));
            for (call, one, other, bytes) in calls {
                match call {
                    0 => all.add(memory(0, one), bytes, of_line(other as u32)),
                    1 => all.add(buffer(one), 0, of_line(other as u32)),
                    2 => _ = all.bind(buffer(one), if other == 0 { pool } else { memory(0, other) }, one * 20, bytes),
                    3 => _ = all.join_pool(memory(0, one), pool, "pool"),
                    4 => _ = all.rename(buffer(one), &other.to_string()),
                    5 => all.release(buffer(one)),
                    _ => all.release(memory(0, one)),
                }
                let sum: u64 = all.owners.iter().map(|owner| owner.1).sum();
                prop_assert_eq!((sum, sum), (all.total, all.objects.values().map(|it| it.bytes).sum()));
            }
            all.clear(0);
            prop_assert_eq!((all.total, all.objects.len()), (0, 0));
        }
    }
}
