//! Each thread's part of the frame that is being recorded.
//!
//! A thread has a lane to itself, so its lock is contended only by the end of a frame.

use crate::backend::{Backend, Handle, Timestamps, Used};
use crate::sheet::{Entry, NO_INDEX, Sheet};
use crate::{Label, Missing, Profiler};
use spin::mutex::{SpinMutex, SpinMutexGuard};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use warpglass_runtime::lock;
use warpglass_trace::HostNs;

/// Threads beyond this many at once share lanes.
pub(crate) const LANES: usize = 256;

/// One more than the highest lane that any thread has had.
static LANES_IN_USE: AtomicUsize = AtomicUsize::new(0);
static VACANT_LANES: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// Gives a thread's lane to a later thread, so that short-lived threads do not use them all up.
struct Tenancy(Cell<Option<usize>>);

impl Drop for Tenancy {
    fn drop(&mut self) {
        lock(&VACANT_LANES).extend(self.0.get());
    }
}

#[derive(Clone, Copy)]
struct Thread {
    lane: u8,
    id: u32,
}

thread_local! {
    static THIS_THREAD: Cell<Option<Thread>> = const { Cell::new(None) };
    static TENANCY: Tenancy = const { Tenancy(Cell::new(None)) };
}

#[inline]
fn this_thread() -> Thread {
    #[cold]
    fn move_in() -> Thread {
        let vacant = lock(&VACANT_LANES).pop();
        let lane = vacant.unwrap_or_else(|| LANES_IN_USE.fetch_add(1, Ordering::Relaxed) % LANES);
        let _ = TENANCY.try_with(|tenancy| tenancy.0.set(Some(lane)));
        let thread = Thread { lane: lane as u8, id: warpglass_runtime::thread_id() };
        THIS_THREAD.set(Some(thread));
        thread
    }
    THIS_THREAD.get().unwrap_or_else(move_in)
}

pub(crate) fn lanes_in_use() -> usize {
    LANES_IN_USE.load(Ordering::Relaxed).min(LANES)
}

/// Names a record: which lane, which of its sheets, and where on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub lane: u32,
    /// Zero for something that was not recorded.
    pub epoch: u32,
    pub index: u32,
}

/// A zone that has been begun, to be given back to the profiler's `end`.
///
/// One that is still open when its frame ends is reported as [`Missing::Unclosed`].
#[derive(Debug, Default)]
#[must_use = "a zone that is not ended has no time"]
pub struct OpenZone {
    pub(crate) place: Place,
    /// How many debug labels were opened with it. A `bool` would leave padding, which is copied
    /// piece by piece even when zones are off.
    pub(crate) labels: u32,
}

impl OpenZone {
    /// Whether ending it has anything to do.
    #[doc(hidden)]
    #[inline]
    pub fn is_live(&self) -> bool {
        crate::COMPILED && (self.place.epoch != 0 || self.labels != 0)
    }
}

impl Handle for OpenZone {
    #[inline]
    fn into_words(self) -> [u32; 4] {
        [self.place.lane, self.place.epoch, self.place.index, self.labels]
    }

    #[inline]
    fn from_words([lane, epoch, index, labels]: [u32; 4]) -> Self {
        Self { place: Place { lane, epoch, index }, labels }
    }
}

/// Waits by sleeping, so that a holder of lower priority gets to run.
pub(crate) struct Nap;

impl spin::RelaxStrategy for Nap {
    #[cold]
    fn relax() {
        std::thread::sleep(Duration::from_micros(1));
    }
}

/// Aligned so that two threads never share a cache line. This lock takes one atomic operation where
/// the standard one takes two, and each zone takes it twice.
#[repr(align(128))]
pub(crate) struct Lane<Block>(pub SpinMutex<Recording<Block>, Nap>);

pub(crate) struct Recording<Block> {
    pub sheet: Sheet,
    pub blocks: Vec<Used<Block>>,
    /// The latest zone that is still open.
    pub innermost: u32,
    /// How many records the sheet may take; zero until the first is offered.
    pub room: usize,
    pub dropped: u64,
    /// Zones that found no block.
    pub starved: usize,
}

impl<Block> Lane<Block> {
    pub fn new(lane: usize) -> Self {
        Self(SpinMutex::new(Recording {
            sheet: Sheet { lane: lane as u32, epoch: 1, ..Sheet::default() },
            blocks: Vec::new(),
            innermost: NO_INDEX,
            room: 0,
            dropped: 0,
            starved: 0,
        }))
    }
}

impl<Block> Recording<Block> {
    /// Exchanges the sheet for an empty one.
    pub fn turn_page(&mut self, mut next: Sheet) -> Sheet {
        (next.lane, next.epoch) = (self.sheet.lane, self.sheet.epoch.wrapping_add(1).max(1));
        (self.innermost, self.room) = (NO_INDEX, 0);
        std::mem::replace(&mut self.sheet, next)
    }
}

impl<B: Backend> Profiler<B> {
    /// The thread's lane, if it has room for another record.
    #[inline]
    fn lane_with_room(&self, thread: Thread) -> Option<SpinMutexGuard<'_, Recording<B::Block>>> {
        let mut lane = self.lanes.get(usize::from(thread.lane))?.0.lock();
        if lane.sheet.records.len() < lane.room && lane.sheet.has_room_for_a_name()
            || self.start_sheet(&mut lane)
        {
            return Some(lane);
        }
        lane.dropped += 1;
        None
    }

    #[cold]
    fn start_sheet(&self, lane: &mut Recording<B::Block>) -> bool {
        // Once a zone is dropped its children are too, or they would pass for outer zones.
        let starts = lane.room == 0 && lane.dropped == 0 && self.accepting.load(Ordering::Relaxed);
        if starts {
            lane.room = self.options.max_zones;
            lane.sheet.began = HostNs::now();
        }
        starts && lane.room > 0
    }

    /// Records a GPU zone or a timestamp.
    #[inline]
    pub(crate) fn open(
        &self,
        entry: Entry,
        label: &Label<'_>,
        needs: Timestamps,
        write: impl FnOnce(&B::Block, u32, u32) -> Result<(), Missing>,
    ) -> OpenZone {
        let thread = this_thread();
        let Some(mut lane) = self.lane_with_room(thread) else {
            return OpenZone::default();
        };
        let lane = &mut *lane;
        let is_zone = entry == Entry::GpuZone;
        let width = label.views << u32::from(is_zone);
        let has_slots = if self.capabilities.timestamps < needs {
            Err(Missing::Unsupported)
        } else if lane.blocks.last().is_some_and(|used| used.slots + width <= B::SLOTS) {
            Ok(())
        } else {
            self.add_block(lane)
        };

        let place = Place {
            lane: lane.sheet.lane,
            epoch: lane.sheet.epoch,
            index: lane.sheet.records.len() as u32,
        };
        let (first_value, block) = (lane.sheet.slots, lane.blocks.len().wrapping_sub(1));
        let to_last = width - label.views;
        let mut last_slot = 0;
        let written = has_slots.and_then(|()| {
            let used = &mut lane.blocks[block];
            last_slot = used.slots + to_last;
            write(&used.block, used.slots, last_slot)?;
            used.slots += width;
            lane.sheet.slots += width;
            Ok(())
        });
        let record = lane.sheet.push(entry, label, thread.id);
        (record.start, record.end) = (first_value.into(), (first_value + to_last).into());
        (record.block, record.last_slot) = (block as u32, last_slot);
        (record.missing, record.is_open) = (written.err(), is_zone);
        if is_zone {
            record.opened_in = std::mem::replace(&mut lane.innermost, place.index);
        }
        OpenZone { place, labels: 0 }
    }

    #[cold]
    fn add_block(&self, lane: &mut Recording<B::Block>) -> Result<(), Missing> {
        let mut block = lock(&self.spare_blocks).pop();
        // After one refusal, the driver is left alone until the next frame.
        if block.is_none() && self.reserve.is_none() && lane.starved == 0 {
            block = self.new_block();
        }
        lane.starved += usize::from(block.is_none());
        lane.blocks.push(block.ok_or(Missing::NoResources)?);
        Ok(())
    }

    pub(crate) fn new_block(&self) -> Option<Used<B::Block>> {
        let block = self.backend.create_block()?;
        Some(Used { block, slots: 0, previous: vec![0; B::SLOTS as usize] })
    }

    #[inline]
    pub(crate) fn close(
        &self,
        OpenZone { place, .. }: OpenZone,
        write: impl FnOnce(&B::Block, u32) -> Result<(), Missing>,
    ) {
        let Some(lane) = self.lanes.get(place.lane as usize) else { return };
        let Recording { sheet, blocks, innermost, .. } = &mut *lane.0.lock();
        let (is_current, count) = (sheet.epoch == place.epoch, sheet.records.len() as u32);
        let record = sheet.records.get_mut(place.index as usize);
        let Some(record) = record.filter(|record| is_current && record.is_open) else { return };
        (record.is_open, record.closed_at) = (false, count);
        if record.missing.is_none() {
            record.missing = write(&blocks[record.block as usize].block, record.last_slot).err();
        }
        while let Some(closed) = sheet.records.get(*innermost as usize).filter(|it| !it.is_open) {
            *innermost = closed.opened_in;
        }
    }

    /// Records something whose time the host already knows.
    pub(crate) fn note(&self, entry: Entry, label: &Label<'_>, start: u64, end: u64) {
        let thread = this_thread();
        if let Some(mut lane) = self.lane_with_room(thread) {
            let record = lane.sheet.push(entry, label, thread.id);
            (record.start, record.end) = (start, end.max(start));
        }
    }
}
