//! What the program's threads did, in order, for the collector to replay.

use super::operators::Role;
use crate::host_call::HostCall;
use crate::inbox::{Batch, Inbox};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Once, OnceLock};
use warpglass_runtime::{PerProcess, guard, thread_id};
use warpglass_trace::{Caller, HostNs, MAX_NAME_BYTES, StackId, Stream};

/// Limits for the time between two polls, which only a stalled collector lets a program reach.
const MAX_ENTRIES: usize = 1 << 19;
const MAX_TEXT_BYTES: usize = 32 << 20;
/// A process may never use a GPU, so the log keeps only this share of those limits until it does.
const EARLY_SHARE: usize = 16;

static LOG: PerProcess<HostLog> = PerProcess::new();

/// What pairs the end of a range with its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// The newest range that the thread pushed in this domain.
    Pushed(usize),
    /// The one range with this number, which any thread may end.
    Unique(u64),
}

/// A thread of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    /// The system's id.
    pub id: u32,
    /// PyTorch runs a backward pass on such a thread, while the one that asked for it waits.
    pub is_autograd: bool,
}

impl Thread {
    #[inline]
    fn current() -> Self {
        thread_local!(static IS_AUTOGRAD: Cell<Option<bool>> = const { Cell::new(None) });
        let is_autograd = IS_AUTOGRAD.get().unwrap_or_else(has_autograd_name);
        IS_AUTOGRAD.set(Some(is_autograd));
        Self { id: thread_id(), is_autograd }
    }
}

#[cfg(target_os = "linux")]
fn has_autograd_name() -> bool {
    let mut name = [0u8; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name.starts_with(b"pt_autograd")
}

#[cfg(not(target_os = "linux"))]
fn has_autograd_name() -> bool {
    false
}

/// Something that a thread did. Launches and graphs' nodes go by the numbers that the API gives them.
#[derive(Clone, Copy, Debug)]
pub enum Entry {
    /// A range opens.
    Open(Key, HostNs),
    /// The range that opens in the next entry is an operator.
    Operator(Role),
    /// A range closes.
    Close(Key, HostNs),
    /// The program marks an instant.
    Mark(HostNs),
    /// A call that puts work on the GPU begins. Write this before the driver can report that work.
    Launch(u64, HostNs, Option<Caller>),
    /// That call has returned, and is not to be written.
    Launched(u64, HostNs),
    /// A call has returned. If it put work on the GPU, the number is that of its launch.
    Call(HostCall, Option<u64>),
    /// Recording starts (true) or stops.
    Recording(bool, HostNs),
    /// The program begins a graph: work that is recorded once and launched many times.
    GraphCreated,
    /// The program adds a node to a graph.
    NodeCreated(u64, Option<StackId>),
    /// A node is copied.
    NodeCloned {
        /// The copy.
        node: u64,
        /// The node that was copied.
        original: u64,
    },
    /// A node is destroyed.
    NodeDestroyed(u64),
}

/// A run of entries, each with its thread and name.
#[derive(Debug, Default)]
pub struct Entries {
    entries: Vec<(Thread, Entry, u32)>,
    text: Vec<u8>,
    /// How many ranges were removed for lack of room before the log had a reader.
    pub(super) forgotten: u64,
}

impl Batch for Entries {
    #[inline]
    fn count(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.entries.len() >= MAX_ENTRIES || self.text.len() >= MAX_TEXT_BYTES
    }

    fn recycle(&mut self) {
        Batch::recycle(&mut self.entries);
        self.text.shrink_to((2 * self.text.len()).max(MAX_TEXT_BYTES / 32));
        self.text.clear();
        self.forgotten = 0;
    }
}

impl Entries {
    /// Appends an entry, whose name is `parts` joined.
    #[inline]
    pub fn push(&mut self, thread: Thread, entry: Entry, parts: &[&[u8]]) {
        let start = self.text.len();
        for part in parts {
            self.text.extend_from_slice(&part[..part.len().min(MAX_NAME_BYTES)]);
        }
        self.entries.push((thread, entry, (self.text.len() - start) as u32));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Thread, Entry, &[u8])> {
        let mut text = self.text.as_slice();
        self.entries.iter().map(move |&(thread, entry, len)| {
            let name;
            (name, text) = text.split_at(len as usize);
            (thread, entry, name)
        })
    }

    /// As [`Self::push`], while there is no reader. Past a limit, only open ranges are kept.
    #[cold]
    pub(super) fn push_early(&mut self, thread: Thread, entry: Entry, parts: &[&[u8]]) {
        let has_room = self.entries.len() < MAX_ENTRIES / EARLY_SHARE
            && self.text.len() < MAX_TEXT_BYTES / EARLY_SHARE;
        match entry {
            _ if has_room => self.push(thread, entry, parts),
            Entry::Open(..) => self.push(thread, entry, parts),
            Entry::Close(key, _) => self.forgotten += u64::from(self.forget(thread, key)),
            _ => self.forgotten += 1,
        }
    }

    /// Removes the entry that opened a range, and says whether there was one.
    fn forget(&mut self, closer: Thread, closed: Key) -> bool {
        let (mut end, mut inner) = (self.text.len(), 0);
        for (index, &(thread, entry, len)) in self.entries.iter().enumerate().rev() {
            let start = end - len as usize;
            match entry {
                _ if thread.id != closer.id && matches!(closed, Key::Pushed(_)) => {}
                Entry::Close(key, _) if key == closed => inner += 1,
                Entry::Open(key, _) if key == closed && inner > 0 => inner -= 1,
                Entry::Open(key, _) if key == closed => {
                    self.text.drain(start..end);
                    self.entries.remove(index);
                    return true;
                }
                _ => {}
            }
            end = start;
        }
        false
    }
}

/// The process's log of ranges, launches and calls.
pub struct HostLog {
    inbox: Inbox<Entries>,
    /// The back end's function that switches on its driver's launch callbacks, once it has given one.
    follow_launches: OnceLock<fn()>,
    followed: Once,
    has_ranges: AtomicBool,
    is_closed: AtomicBool,
}

impl HostLog {
    /// This process's log. Ranges may open before any GPU API has started.
    #[inline]
    pub fn get() -> &'static Self {
        LOG.get_or_init(|| Self {
            inbox: Inbox::new(MAX_ENTRIES / 4),
            follow_launches: OnceLock::new(),
            followed: Once::new(),
            has_ranges: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
        })
    }

    /// Appends an entry for the calling thread, whose name is the parts of `name` joined.
    #[inline]
    pub fn write(&self, entry: Entry, name: &[&[u8]]) {
        if self.is_closed.load(Ordering::Relaxed) {
            return;
        }
        let thread = Thread::current();
        self.inbox.add(|entries| match self.follow_launches.get() {
            Some(_) => entries.push(thread, entry, name),
            None => entries.push_early(thread, entry, name),
        });
    }

    /// Opens a range now.
    #[inline]
    pub fn open(&self, key: Key, name: &[&[u8]]) {
        self.follow();
        self.write(Entry::Open(key, HostNs::now()), name);
    }

    /// Opens the range of an operator now. `role` says what `details` holds.
    pub fn open_operator(&self, key: Key, name: &[&[u8]], role: Role, details: &[u8]) {
        if !self.is_read() {
            return self.open(key, name);
        }
        self.follow();
        let (thread, now) = (Thread::current(), HostNs::now());
        self.inbox.add(|entries| {
            entries.push(thread, Entry::Operator(role), &[details]);
            entries.push(thread, Entry::Open(key, now), name);
        });
    }

    /// Whether a back end reads the log now. None does in a forked worker that only loads data.
    pub(super) fn is_read(&self) -> bool {
        self.follow_launches.get().is_some() && !self.is_closed.load(Ordering::Relaxed)
    }

    #[inline]
    fn follow(&self) {
        if !self.followed.is_completed() {
            self.has_ranges.store(true, Ordering::SeqCst);
            self.follow_launches.get().inspect(|follow| self.followed.call_once(follow));
        }
    }

    /// Closes a range now.
    #[inline]
    pub fn close(&self, key: Key) {
        self.write(Entry::Close(key, HostNs::now()), &[]);
    }

    /// Removes an open range, unless the log has a reader. Says whether it has none.
    pub(super) fn take_back(&self, key: Key) -> bool {
        self.inbox.with(|entries| {
            let has_no_reader = self.follow_launches.get().is_none();
            has_no_reader.then(|| entries.forget(Thread::current(), key)).is_some()
        })
    }

    /// Keeps every entry from now on, for a [`ZoneWriter`](super::ZoneWriter) to read.
    ///
    /// Launches need to be logged only in a program that has ranges. So `follow_launches` is called
    /// before the first range opens, or now if one has opened already.
    pub fn start(&self, follow_launches: fn()) {
        self.inbox.with(|_| self.follow_launches.get_or_init(|| follow_launches));
        if self.has_ranges.load(Ordering::SeqCst) {
            self.followed.call_once(follow_launches);
        }
    }

    /// Keeps nothing from now on.
    pub fn stop(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    /// As [`Inbox::take`].
    pub(super) fn take(&self, entries: &mut Entries, stream: &Stream) -> u64 {
        self.inbox.take(entries, stream)
    }
}

/// Opens a range that any thread may end, and returns its number. Its name is `name` joined.
pub fn start_range(name: &[&[u8]]) -> u64 {
    // Odd numbers, because PyTorch's operators go by their addresses.
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let id = NEXT.fetch_add(2, Ordering::Relaxed);
    guard(|| HostLog::get().open(Key::Unique(id), name));
    id
}

/// Ends a range that [`start_range`] opened.
pub fn end_range(id: u64) {
    guard(|| HostLog::get().close(Key::Unique(id)));
}
