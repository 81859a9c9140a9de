//! What a command buffer holds: its commands, and the timestamps between them.

mod registry;
mod state;

pub use registry::{CommandBuffer, Registry};
pub use state::{BindPoint, DrawRun, OpenPass, State, running};

use crate::counters::Queries;
use crate::names::Program;
use crate::results::{Block, Cell, RecordBlock, SlotRange};
use crate::shader_clocks::Pushes;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use warpglass_runtime::{Detail, lock};
use warpglass_trace::{KernelId, Kind, Launch, Missing};

/// A timestamp's index (its slot range times the block size, plus its slot), or why there is none.
pub type Stamp = Result<u32, Missing>;

/// One step of a recording.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Command(Command),
    /// The next command times itself, in this record: its block times the block size, plus its place.
    Clock(u32),
    /// The next command or pass is this probe of [`Recording::queries`].
    Measured(u32),
    /// The program waits for dispatches that all time themselves, so no timestamp is needed.
    Barrier,
    /// An interval starts here.
    Start(Stamp),
    /// The interval ends here, and the next one starts.
    End(Stamp),
    /// Whether the next interval's work may start before the last timestamp was written.
    Overlaps(bool),
    /// When the work so far ended, in a recording that is timed only for zones that began earlier.
    ZoneEnd(Stamp),
    /// Draws of one pipeline are timed from here, and up to here; they had this chance.
    RunStart(Stamp),
    RunEnd(Stamp, f32),
    /// The range of the label's name in [`Recording::text`].
    OpenLabel(u32, u32),
    CloseLabel,
    /// An inserted label, which is kept only for triggers.
    Mark(u32, u32),
    OpenPass(Pass),
    ClosePass,
}

const _: () = assert!(size_of::<Op>() <= 32);

/// An action command.
#[derive(Clone, Copy, Debug)]
pub struct Command {
    pub kernel: KernelId,
    pub kind: Kind,
    grid: [u32; 3],
    workgroup: [u16; 3],
    work: u64,
    flags: u8,
}

impl Command {
    const HAS_GRID: u8 = 1;
    const HAS_WORK: u8 = 2;
    const IS_ANONYMOUS: u8 = 4;
    /// The work is the grid times the workgroup, which the collector has time to multiply.
    const WORK_IS_THREADS: u8 = 8;

    #[inline(always)]
    pub fn new(kind: Kind, program: Program, work: Work) -> Self {
        let (grid, work, flags) = match work {
            Work::Unknown => ([0; 3], 0, 0),
            Work::Groups(grid) => (grid, 0, Self::HAS_GRID | Self::WORK_IS_THREADS),
            Work::Grid(grid, total) => (grid, total, Self::HAS_GRID | Self::HAS_WORK),
            Work::Bytes(bytes) => ([0; 3], bytes, Self::HAS_WORK),
        };
        let flags = flags | (u8::from(program.is_anonymous) * Self::IS_ANONYMOUS);
        Self { kernel: program.kernel, kind, grid, workgroup: program.workgroup, work, flags }
    }

    #[inline]
    pub fn launch(&self) -> Launch {
        let has = |flag| self.flags & flag != 0;
        let block = (!self.workgroup.contains(&0)).then(|| self.workgroup.map(u32::from));
        let threads = block.filter(|_| has(Self::WORK_IS_THREADS)).and_then(|block| {
            self.grid.into_iter().chain(block).map(u64::from).try_fold(1, u64::checked_mul)
        });
        Launch {
            grid: has(Self::HAS_GRID).then_some(self.grid),
            block,
            shared_bytes: None,
            work: threads.or(has(Self::HAS_WORK).then_some(self.work)),
        }
    }
}

/// The size of a command.
#[derive(Clone, Copy)]
pub enum Work {
    Unknown,
    /// Workgroups of the bound shader.
    Groups([u32; 3]),
    /// A grid and its total.
    Grid([u32; 3], u64),
    Bytes(u64),
}

/// How a recording is timed under a budget.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Choice {
    /// In detail; it had this chance.
    Chosen(f32),
    Passed,
    /// Passed, but it has timestamps at which zones of a chosen recording may end.
    ZoneEnds,
    /// Always, at `--detail submit`, or as asked if there is no budget.
    #[default]
    Always,
}

/// A recording's place among those that a budget chooses from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reach {
    /// It counts from 1, and is 0 for a recording that was not up for choice.
    pub number: u64,
    /// The recordings up to this one are sure to have timestamps for zones that begin in this one.
    pub last: u64,
}

impl Choice {
    pub fn chance(self) -> f32 {
        if let Self::Chosen(chance) = self { chance } else { 1.0 }
    }

    pub fn forbids_stamps(self) -> Option<Missing> {
        matches!(self, Self::Passed | Self::ZoneEnds).then_some(Missing::NotSampled)
    }
}

/// A render pass.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    /// The program's name for the render pass object.
    pub named: Option<KernelId>,
    pub extent: [u32; 2],
    /// A hash of what it draws to, which is the same in every run.
    pub attachments: u32,
}

/// The contents of a command buffer, with those of its secondaries written in.
#[derive(Default)]
pub struct Recording {
    pub ops: Vec<Op>,
    pub text: String,
    pub slot_ranges: Vec<SlotRange>,
    pub records: Vec<RecordBlock>,
    /// Whether they must be zeroed before its next execution.
    pub has_dirty_records: AtomicBool,
    pub queries: Queries,
    pub detail: Detail,
    pub choice: Choice,
    pub reach: Reach,
    /// This is kept only under a budget.
    pub is_one_time: bool,
    pub executions: AtomicU32,
    /// Whether it may be pending more than once.
    pub is_simultaneous: bool,
    /// Whether its last render pass, if it has any, is left suspended.
    pub leaves_suspended: Option<bool>,
    /// Set once the program has reset or freed it, which proves that it has finished.
    pub is_discarded: AtomicBool,
    pub opens_by_resuming: bool,
    /// Whether it leaves a label open, or closes one that it did not open.
    pub shares_labels: bool,
    /// Whether its two timestamps are written by command buffers of ours, round the program's.
    pub is_wrapped: bool,
    /// Whether it is expected to run once.
    pub is_expected_once: bool,
    /// The work that follows its last timestamp.
    pub trailing: u8,
    pub blocks: Vec<Arc<Block>>,
    pub stash: Vec<Cell>,
    pub own_records: Vec<RecordBlock>,
    pub pushes: Pushes,
    pub secondaries: Vec<Arc<Recording>>,
    pub runs: Mutex<Runs>,
}

/// The uncollected executions of a recording for simultaneous use.
#[derive(Default)]
pub struct Runs {
    count: u32,
    queue: u64,
    /// Where the latest one's timestamps are copied to, and how many each cell gets.
    latest: Vec<(Cell, u32)>,
    has_changed_queue: bool,
    is_contested: bool,
}

impl Recording {
    /// The collector's core has read this memory since we last wrote it. A prefetch hides the cost of
    /// moving its cache lines back.
    #[inline(always)]
    pub fn push(&mut self, op: Op) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch accesses nothing, whatever the address.
        unsafe {
            let ahead = self.ops.as_ptr().wrapping_add(self.ops.len() + 8);
            std::arch::asm!("prefetchw [{}]", in(reg) ahead, options(nostack, readonly, preserves_flags));
        }
        self.ops.push(op);
    }

    pub fn label(&self, start: u32, end: u32) -> &str {
        &self.text[start as usize..end as usize]
    }

    /// The label that holds the ops from `first` to `last` and nothing else.
    pub fn label_around(&self, first: usize, last: usize) -> Option<&str> {
        let matters = |op: &&Op| {
            matches!(
                op,
                Op::Command(_)
                    | Op::OpenLabel(..)
                    | Op::CloseLabel
                    | Op::OpenPass(_)
                    | Op::ClosePass
            )
        };
        match (self.ops[..first].iter().rfind(matters)?, self.ops[last + 1..].iter().find(matters)?)
        {
            (&Op::OpenLabel(start, end), Op::CloseLabel) if start < end => {
                Some(self.label(start, end))
            }
            _ => None,
        }
    }

    /// The label that holds just the pass that opens at `index`.
    pub fn label_of_pass(&self, index: usize) -> Option<&str> {
        let length = self.ops[index..].iter().position(|op| matches!(op, Op::ClosePass))?;
        self.label_around(index, index + length)
    }

    /// The label that names the command at `index`, if that has no better name.
    #[inline]
    pub fn label_of(&self, index: usize, command: &Command) -> Option<&str> {
        (command.flags & Command::IS_ANONYMOUS != 0).then(|| self.label_around(index, index))?
    }

    /// Whether its slots may be written by an execution other than the one at hand.
    pub fn shares_slots(&self) -> bool {
        self.is_simultaneous
            || !self.stash.is_empty()
            || self.secondaries.iter().any(|secondary| secondary.shares_slots())
    }

    /// Notes an execution on `queue`. On two queues at once, the same slots get both their times.
    pub fn enter(&self, queue: u64) {
        self.each_shared(&mut |runs| {
            if runs.count > 0 && runs.queue != queue {
                let has_finished = !runs.latest.is_empty()
                    && runs.latest.iter().all(|&(cell, used)| cell.is_filled(used));
                runs.is_contested |= !has_finished;
                runs.has_changed_queue = true;
            }
            runs.latest.clear();
            (runs.count, runs.queue) = (runs.count + 1, queue);
        });
    }

    /// Notes where the execution that has just entered `queue` will leave its timestamps.
    pub fn expect_in(&self, queue: u64, cells: &[Cell]) {
        self.each_shared(&mut |runs| {
            if runs.queue == queue {
                runs.latest.extend(
                    cells.iter().zip(&self.slot_ranges).map(|(&cell, range)| (cell, range.used)),
                );
            }
        });
    }

    /// Whether results that stay in their queries, as counters do, may be another queue's.
    pub fn has_changed_queue(&self) -> bool {
        let mut has_changed = false;
        self.each_shared(&mut |runs| has_changed |= runs.has_changed_queue);
        has_changed
    }

    pub fn is_contested(&self) -> bool {
        let mut is_contested = false;
        self.each_shared(&mut |runs| is_contested |= runs.is_contested);
        is_contested
    }

    /// Undoes [`Self::enter`].
    pub fn leave(&self) {
        self.each_shared(&mut |runs| {
            runs.count -= 1;
            runs.is_contested &= runs.count > 0;
            runs.has_changed_queue &= runs.count > 0;
        });
    }

    fn each_shared(&self, visit: &mut impl FnMut(&mut Runs)) {
        if self.is_simultaneous && !self.slot_ranges.is_empty() {
            visit(&mut lock(&self.runs));
        }
        self.secondaries.iter().for_each(|secondary| secondary.each_shared(visit));
    }
}
