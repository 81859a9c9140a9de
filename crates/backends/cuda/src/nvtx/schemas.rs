//! Reading NCCL's payloads, by the schemas that it registers for them.

use super::{
    HAS_ENTRIES, HAS_ENTRY_COUNT, HAS_ID, HAS_TYPE, Payload, STATIC_SCHEMA, Schema, SchemaEntry,
    TYPE_INT, TYPE_SIZE, TYPE_UINT64,
};
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use warpglass_runtime::library::bytes;
use warpglass_runtime::{PerProcess, lock};

/// NCCL has about 25.
const MAX_SCHEMAS: usize = 1024;

/// What NCCL says of one call.
#[derive(Clone, Copy, Default)]
pub struct Fields<T = u64> {
    pub communicator: Option<T>,
    pub bytes: Option<T>,
    pub ranks: Option<T>,
    pub rank: Option<T>,
    pub peer: Option<T>,
    /// Present if the call splits or shrinks a communicator. The ranks are then those of the old one.
    pub division: Option<T>,
}

/// Where a number lies in a payload, and its length.
type Place = (usize, usize);

fn schemas() -> &'static Mutex<FxHashMap<u64, Fields<Place>>> {
    static SCHEMAS: PerProcess<Mutex<FxHashMap<u64, Fields<Place>>>> = PerProcess::new();
    SCHEMAS.get_or_init(Mutex::default)
}

impl Schema {
    /// Notes where its payloads have the fields that we read, and gives its id.
    ///
    /// # Safety
    /// The members that it says are present are valid.
    pub(super) unsafe fn register(&self) -> Option<u64> {
        let needed = u64::from(HAS_TYPE | HAS_ENTRIES | HAS_ENTRY_COUNT | HAS_ID);
        let is_usual = self.present & needed == needed && self.kind == u64::from(STATIC_SCHEMA);
        (is_usual && !self.entries.is_null()).then_some(())?;
        // SAFETY: as the caller promises.
        let entries = unsafe { std::slice::from_raw_parts(self.entries, self.entry_count) };
        let mut places = Fields::default();
        for (index, entry) in entries.iter().enumerate() {
            // SAFETY: a name is null or a string.
            let field = match unsafe { bytes(entry.name) } {
                b"NCCL communicator ID" => &mut places.communicator,
                b"Message size [bytes]" => &mut places.bytes,
                b"No. of ranks" | b"No. of devices" => &mut places.ranks,
                b"Rank" => &mut places.rank,
                b"Peer rank" => &mut places.peer,
                b"Color" | b"num_exclude" => &mut places.division,
                _ => continue,
            };
            // An offset of 0 leaves a later entry's place to be worked out, which NCCL never does.
            *field = entry.place().filter(|&(offset, _)| offset > 0 || index == 0);
        }
        let mut schemas = lock(schemas());
        (schemas.len() < MAX_SCHEMAS).then(|| schemas.insert(self.id, places))?;
        Some(self.id)
    }
}

impl SchemaEntry {
    fn place(&self) -> Option<Place> {
        let len = match self.kind.try_into().ok().filter(|_| self.flags == 0)? {
            TYPE_INT => 4,
            TYPE_UINT64 | TYPE_SIZE => 8,
            _ => return None,
        };
        Some((self.offset as usize, len))
    }
}

impl Payload {
    /// Its fields, if NCCL has registered its schema.
    ///
    /// # Safety
    /// Its bytes are valid.
    pub(super) unsafe fn read(&self) -> Option<Fields> {
        let places = *lock(schemas()).get(&self.schema)?;
        (!self.bytes.is_null() && isize::try_from(self.len).is_ok()).then_some(())?;
        let number = |place: Option<Place>| {
            let (offset, len) = place.filter(|&(at, len)| at.saturating_add(len) <= self.len)?;
            // SAFETY: the number lies inside the payload.
            unsafe {
                let at = self.bytes.add(offset);
                Some(if len == 4 {
                    at.cast::<u32>().read_unaligned().into()
                } else {
                    at.cast::<u64>().read_unaligned()
                })
            }
        };
        Some(Fields {
            // A communicator that is still being made has the id 0.
            communicator: number(places.communicator).filter(|&id| id != 0),
            bytes: number(places.bytes),
            ranks: number(places.ranks),
            rank: number(places.rank),
            peer: number(places.peer),
            division: number(places.division),
        })
    }
}
