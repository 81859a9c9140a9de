//! Handing records from the program's threads to the collector.

use std::sync::Mutex;
use warpglass_runtime::{Session, lock};
use warpglass_trace::Stream;

/// Only a stalled collector lets a program fill a list of this length.
const MAX_ITEMS: usize = 1 << 20;
/// A list keeps room for this many items, however few the last round had.
const KEPT_ITEMS: usize = 1 << 14;

/// The records that gather between two rounds of the collector. Usually a `Vec`.
pub trait Batch: Default {
    /// How many records it holds.
    fn count(&self) -> usize;

    /// Whether further records must be dropped.
    #[inline]
    fn is_full(&self) -> bool {
        self.count() >= MAX_ITEMS
    }

    /// Empties it for reuse, and gives back the memory that only a stall needed.
    fn recycle(&mut self);
}

impl<T> Batch for Vec<T> {
    #[inline]
    fn count(&self) -> usize {
        self.len()
    }

    fn recycle(&mut self) {
        self.shrink_to((2 * self.len()).max(KEPT_ITEMS));
        self.clear();
    }
}

/// A bounded buffer that any thread adds to, and the collector empties by swapping.
#[derive(Debug)]
pub struct Inbox<B> {
    /// The batch, and how many records found no room in it.
    state: Mutex<(B, u64)>,
    wake_at: usize,
}

impl<B: Batch> Inbox<B> {
    /// An inbox that wakes the collector early once it holds `wake_at` records.
    pub fn new(wake_at: usize) -> Self {
        Self { state: Mutex::default(), wake_at }
    }

    /// Has `add` put one record in the batch. Gives false, and counts a loss, if that is full.
    #[inline]
    pub fn add(&self, add: impl FnOnce(&mut B)) -> bool {
        let (batch, dropped) = &mut *lock(&self.state);
        if batch.is_full() {
            *dropped += 1;
            return false;
        }
        let before = batch.count();
        add(batch);
        if before < self.wake_at && batch.count() >= self.wake_at {
            wake_collector();
        }
        true
    }

    /// Looks at or edits the records that wait.
    pub fn with<R>(&self, work: impl FnOnce(&mut B) -> R) -> R {
        work(&mut lock(&self.state).0)
    }

    /// Replaces `batch` with all that was added since the last call, reusing its memory. Records in
    /// `stream` how many records after these were dropped, and gives that number.
    ///
    /// A batch keeps the memory that it needed last, so read it in place and do not drain it.
    pub fn take(&self, batch: &mut B, stream: &Stream) -> u64 {
        batch.recycle();
        let dropped = {
            let (waiting, dropped) = &mut *lock(&self.state);
            std::mem::swap(waiting, batch);
            std::mem::take(dropped)
        };
        stream.loss(dropped, "the program's calls came faster than they could be stored");
        dropped
    }
}

impl<T> Inbox<Vec<T>> {
    /// Adds `item`. Gives false, and counts a loss, if the inbox is full.
    #[inline]
    pub fn push(&self, item: T) -> bool {
        self.add(|items| items.push(item))
    }
}

#[cold]
fn wake_collector() {
    Session::current().inspect(|session| session.wake());
}

#[cfg(test)]
mod tests {
    use super::*;
    use warpglass_trace::Process;

    #[test]
    fn a_full_inbox_keeps_its_oldest_records_and_counts_the_others() {
        let folder = tempfile::tempdir().unwrap();
        let stream = Stream::create(folder.path(), Process::default()).unwrap();
        let (inbox, mut batch) = (Inbox::<Vec<usize>>::new(8), Vec::new());
        let kept = (0..MAX_ITEMS + 3).filter(|&item| inbox.push(item)).count();
        assert_eq!((kept, inbox.take(&mut batch, &stream)), (MAX_ITEMS, 3));
        assert!(batch.iter().copied().eq(0..MAX_ITEMS));
        assert!(inbox.push(7));
        assert_eq!((inbox.take(&mut batch, &stream), batch), (0, vec![7]));
    }
}
