//! Which ranges each launch lay in, and how far the work of each range reached on the GPU.
//!
//! A range is shared by its thread's stack and by the launches made inside it. When the last of them
//! drops it, no more work can belong to it, and its extent on each queue is final.

use super::log::{Key, Thread};
use super::operators::Call;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use warpglass_trace::{Caller, HostNs, Interval, Missing, QueueId, StackId, Ticks, Zones};

/// Launches that wait for their records. Only a kernel that never ends makes them pile up.
pub(super) const MAX_LAUNCHES: usize = 1 << 18;
/// How long a launch waits for further records, after its call returned or its last one came.
const GRACE_NS: u64 = 250_000_000;
/// The same for a call that was never seen to return.
const UNRETURNED_GRACE_NS: u64 = 600_000_000_000;
/// Threads without ranges are forgotten when there are more than this.
const MAX_IDLE_THREADS: usize = 256;

/// The work of one range on one queue.
#[derive(Debug, PartialEq)]
pub struct Extent {
    /// Where the work ran.
    pub queue: QueueId,
    /// The ranges round it, and last the range itself.
    pub zones: Zones,
    /// From the start of its first piece of work to the end of its last.
    pub time: Result<Interval<Ticks>, Missing>,
}

type Finished = Rc<RefCell<Vec<Extent>>>;

/// A range's place in the order of opening, its name, and the operator that it is.
type Label = (u64, Rc<str>, Option<Rc<Call>>);

struct Range {
    label: Label,
    extents: RefCell<Vec<Extent>>,
    /// Why some of its work is not known.
    missing: Cell<Option<Missing>>,
    /// Whether it has been the innermost operator of any work.
    has_own_work: Cell<bool>,
    finished: Finished,
}

impl Drop for Range {
    fn drop(&mut self) {
        let extents = self.extents.get_mut();
        if let Some(missing) = self.missing.get() {
            extents.iter_mut().for_each(|extent| extent.time = Err(missing));
        }
        self.finished.borrow_mut().append(extents);
    }
}

/// Ranges that are open together, outermost first.
type Scope = Rc<[Rc<Range>]>;

/// A thread's open ranges, outermost first, each with its start.
type Stack = Vec<(Key, HostNs, Rc<Range>)>;

pub(super) struct Launch {
    scope: Scope,
    /// For a graph, this replay's own copy of each range that was open while it was captured.
    replayed: FxHashMap<u64, Rc<Range>>,
    expires: HostNs,
    caller: Option<Caller>,
}

/// A range that has closed on the host.
pub struct Closed {
    pub name: Rc<str>,
    pub thread: u32,
    pub since: HostNs,
}

#[derive(Default)]
pub struct Ranges {
    stacks: FxHashMap<u32, Stack>,
    opened: u64,
    /// The last launch's scope and thread, until a range opens or closes.
    scope: Option<(u32, Scope)>,
    /// The last thread to launch that is not one of autograd's.
    last_launcher: u32,
    pub(super) launches: FxHashMap<u64, Launch>,
    /// How many ranges had been opened when the newest graph was begun.
    before_graph: u64,
    pub(super) nodes: FxHashMap<u64, Rc<[Label]>>,
    /// The stack that captured each node.
    node_stacks: FxHashMap<u64, StackId>,
    destroyed_nodes: VecDeque<(HostNs, u64)>,
    /// The innermost operator of the work that was attributed last, and whether that was its first.
    pub(super) operator: Option<(Rc<Call>, bool)>,
    finished: Finished,
}

impl Ranges {
    /// Opens a range. Gives false if one of the thread's ranges had to be dropped to make room, as
    /// happens when a program leaks one in each step.
    pub fn open(&mut self, thread: u32, key: Key, name: &str, at: HostNs) -> bool {
        self.open_as(None, thread, key, name, at)
    }

    /// As [`Self::open`], for a range that may be an operator.
    pub fn open_as(
        &mut self,
        call: Option<Call>,
        thread: u32,
        key: Key,
        name: &str,
        at: HostNs,
    ) -> bool {
        let stack = self.stacks.entry(thread).or_default();
        let call = call.map(|mut call| {
            let outer = stack.iter().rev().find_map(|open| open.2.label.2.as_deref());
            outer.inspect(|outer| call.inherit(outer));
            Rc::new(call)
        });
        let has_room = stack.len() < Zones::MAX_DEPTH;
        if !has_room {
            // A name that is open twice has been leaked; the ranges round it may be in good order.
            let is_repeated = |depth: &usize| {
                let mut inner =
                    stack[depth + 1..].iter().map(|open| &*open.2.label.1).chain([name]);
                inner.any(|other| *other == *stack[*depth].2.label.1)
            };
            let leaked = (0..stack.len()).find(is_repeated).unwrap_or(0);
            stack.remove(leaked).2.missing.set(Some(Missing::Unclosed));
        }
        self.opened += 1;
        self.scope = None;
        stack.push((key, at, new_range((self.opened, name.into(), call), &self.finished)));
        has_room
    }

    /// Closes a range, and sets `outer` to those round it on its thread.
    pub fn close(&mut self, thread: u32, key: Key, outer: &mut Zones) -> Option<Closed> {
        let find = |stack: &Stack| stack.iter().rposition(|(open, ..)| *open == key);
        let mut found = self.stacks.get(&thread).and_then(find).map(|depth| (thread, depth));
        if found.is_none() && matches!(key, Key::Unique(_)) {
            found = self.stacks.iter().find_map(|(&owner, stack)| Some((owner, find(stack)?)));
        }
        let (thread, depth) = found?;
        self.scope = None;
        let (_, since, range) = self.stacks.get_mut(&thread)?.remove(depth);
        self.zones_of(thread, outer);
        outer.truncate(depth);
        Some(Closed { name: Rc::clone(&range.label.1), thread, since })
    }

    /// Leaves a range that is about to close without a time, unless all since its start `was_recorded`.
    pub fn check_whole(&self, key: Key, was_recorded: impl Fn(HostNs) -> bool) {
        let open = self.stacks.values().flatten().find(|open| open.0 == key);
        if let Some((.., range)) = open.filter(|(_, since, _)| !was_recorded(*since)) {
            range.missing.set(Some(Missing::PartlyRecorded));
        }
    }

    /// The key of some open range, with its thread; the innermost of a thread comes first.
    pub fn any_open(&self) -> Option<(u32, Key)> {
        self.stacks.iter().find_map(|(&thread, stack)| Some((thread, stack.last()?.0)))
    }

    /// Sets `zones` to the ranges that `thread` has open.
    pub fn zones_of(&self, thread: u32, zones: &mut Zones) {
        zones.truncate(0);
        for range in self.open_on(thread) {
            zones.push(&range.label.1);
        }
    }

    fn open_on(&self, thread: u32) -> impl Iterator<Item = &Rc<Range>> {
        self.stacks.get(&thread).into_iter().flatten().map(|(.., range)| range)
    }

    fn scope(&mut self, thread: Thread) -> Scope {
        if !thread.is_autograd {
            self.last_launcher = thread.id;
        }
        if let Some((id, scope)) = &self.scope
            && *id == thread.id
        {
            return Rc::clone(scope);
        }
        let inherited = self.open_on(self.last_launcher).filter(|_| thread.is_autograd);
        let scope: Scope = inherited.chain(self.open_on(thread.id)).cloned().collect();
        self.scope = Some((thread.id, Rc::clone(&scope)));
        scope
    }

    pub fn launch(&mut self, thread: Thread, number: u64, at: HostNs, caller: Option<Caller>) {
        let scope = self.scope(thread);
        if !scope.is_empty() || !self.nodes.is_empty() || caller.is_some() {
            let expires = HostNs(at.0.saturating_add(UNRETURNED_GRACE_NS));
            let launch = Launch { scope, replayed: FxHashMap::default(), expires, caller };
            self.launches.insert(number, launch);
        }
    }

    /// The call that made the launch with this number has returned.
    pub fn launched(&mut self, number: u64, at: HostNs) {
        if let Some(launch) = self.launches.get_mut(&number) {
            launch.expires = HostNs(at.0.saturating_add(GRACE_NS));
        }
    }

    pub fn graph_created(&mut self) {
        self.before_graph = self.opened;
    }

    /// A node keeps the ranges that opened during its capture. Those round the capture, such as a
    /// warm-up step, say nothing of the replays.
    pub fn node_created(&mut self, thread: Thread, node: u64, stack: Option<StackId>) {
        if let Some(stack) = stack {
            self.node_stacks.entry(node).or_insert(stack);
        }
        let scope = self.scope(thread);
        let inside = scope.iter().filter(|range| range.label.0 > self.before_graph);
        let labels: Rc<[Label]> = inside.map(|range| range.label.clone()).collect();
        if !labels.is_empty() {
            self.nodes.insert(node, labels);
        }
    }

    pub fn node_cloned(&mut self, node: u64, original: u64) {
        if let Some(&stack) = self.node_stacks.get(&original) {
            self.node_stacks.insert(node, stack);
        }
        if let Some(labels) = self.nodes.get(&original) {
            self.nodes.insert(node, Rc::clone(labels));
        }
    }

    /// The node's last replays may still be running, so it is forgotten only later.
    pub fn node_destroyed(&mut self, node: u64, now: HostNs) {
        if self.nodes.contains_key(&node) || self.node_stacks.contains_key(&node) {
            self.destroyed_nodes.push_back((HostNs(now.0.saturating_add(GRACE_NS)), node));
        }
    }

    /// Adds one piece of work to the ranges of its launch, and sets `zones` to their names. Gives its
    /// caller, whose stack is the one that captured it if it is a graph's node.
    pub fn attribute(&mut self, work: &Executed, now: HostNs, zones: &mut Zones) -> Option<Caller> {
        zones.truncate(0);
        let launch = self.launches.get_mut(&work.launch)?;
        let captured_by = work.node.and_then(|node| self.node_stacks.get(&node).copied());
        let caller =
            launch.caller.map(|it| Caller { stack: captured_by.unwrap_or(it.stack), ..it });
        for range in launch.scope.iter() {
            range.cover(work, zones);
        }
        let captured = work.node.and_then(|node| self.nodes.get(&node));
        for label in captured.into_iter().flat_map(|labels| labels.iter()) {
            let make = || new_range(label.clone(), &self.finished);
            launch.replayed.entry(label.0).or_insert_with(make).cover(work, zones);
        }
        let replayed = captured.into_iter().flat_map(|labels| labels.iter());
        let replayed = replayed.filter_map(|label| launch.replayed.get(&label.0));
        self.operator = launch.scope.iter().chain(replayed).rev().find_map(|range| {
            Some((Rc::clone(range.label.2.as_ref()?), !range.has_own_work.replace(true)))
        });
        if work.is_alone {
            self.launches.remove(&work.launch);
        } else {
            launch.expires = HostNs(now.0.saturating_add(GRACE_NS));
        }
        caller
    }

    /// Drops the launches that can have no more records, given that all from before `settled` have come.
    /// Returns how many more had to go for lack of room.
    pub fn settle(&mut self, settled: HostNs) -> u64 {
        self.launches.retain(|_, launch| launch.expires > settled);
        while let Some(&(at, node)) = self.destroyed_nodes.front()
            && (at <= settled || self.destroyed_nodes.len() > MAX_LAUNCHES)
        {
            self.nodes.remove(&node);
            self.node_stacks.remove(&node);
            self.destroyed_nodes.pop_front();
        }
        if self.stacks.len() > MAX_IDLE_THREADS {
            self.stacks.retain(|_, stack| !stack.is_empty());
        }
        let waiting = self.launches.len();
        if waiting > MAX_LAUNCHES {
            let mut times: Vec<_> = self.launches.values().map(|one| one.expires).collect();
            let median = *times.select_nth_unstable(waiting / 2).1;
            self.launches.retain(|_, launch| launch.expires > median);
        }
        self.launches.shrink_to((4 * self.launches.len()).max(MAX_LAUNCHES / 8));
        (waiting - self.launches.len()) as u64
    }

    /// Sets `zones` to the ranges of a launch.
    pub fn zones_of_launch(&self, number: u64, zones: &mut Zones) {
        zones.truncate(0);
        let scope = self.launches.get(&number).into_iter().flat_map(|launch| launch.scope.iter());
        scope.for_each(|range| _ = zones.push(&range.label.1));
    }

    /// Forgets all launches and their work. The ranges that are open stay so.
    pub fn forget_work(&mut self) {
        self.launches.clear();
        self.stacks.values().flatten().for_each(|(.., range)| range.extents.borrow_mut().clear());
        self.finished.take();
    }

    /// The extents that have become final.
    pub fn take_finished(&mut self) -> Vec<Extent> {
        self.finished.take()
    }
}

/// A kernel, copy or fill that has run.
pub struct Executed {
    /// The number of its launch.
    pub launch: u64,
    /// The node of a graph that it is an execution of.
    pub node: Option<u64>,
    /// Whether its launch can have no other work.
    pub is_alone: bool,
    /// Where it ran.
    pub queue: QueueId,
    /// When it ran.
    pub time: Result<Interval<Ticks>, Missing>,
}

fn new_range(label: Label, finished: &Finished) -> Rc<Range> {
    let (extents, missing, has_own_work) = Default::default();
    Rc::new(Range { label, extents, missing, has_own_work, finished: Rc::clone(finished) })
}

impl Range {
    /// Enters this range in `zones`, and stretches it over `work`. Work without a time leaves the
    /// range without one too, since it would otherwise look shorter than it was.
    fn cover(&self, work: &Executed, zones: &mut Zones) {
        if !zones.push(&self.label.1) {
            return;
        }
        let mut extents = self.extents.borrow_mut();
        match extents.iter_mut().find(|extent| extent.queue == work.queue) {
            Some(extent) => {
                extent.time = extent.time.and_then(|so_far| {
                    let time = work.time?;
                    Ok(Interval::new(so_far.start.min(time.start), so_far.end.max(time.end)))
                });
            }
            None => {
                extents.push(Extent { queue: work.queue, zones: zones.clone(), time: work.time });
            }
        }
    }
}
