//! A queue, and what the program's thread hands to the collector.

use crate::batch::Scratches;
use crate::counters::Reading;
use crate::gpu::Family;
use crate::names::{PassOrder, PassScope};
use crate::recording::Recording;
use crate::results::{Cell, Copier, Transfer};
use ash::vk;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use warpglass_recorder::ranges::python::InZones;
use warpglass_trace::{HostNs, Missing};

pub struct Queue {
    pub handle: vk::Queue,
    /// Its position among the device's queues, in the order that the program asked for them.
    pub index: usize,
    pub family_index: u32,
    pub family: Family,
    pub name: Mutex<String>,
    /// Used only inside the program's calls on this queue.
    pub submitter: Mutex<Submitter>,
    /// Held only for moving things in or out.
    pub handoff: Mutex<Handoff>,
}

/// A queue's state for submitting, kept to reuse its memory.
#[derive(Default)]
pub struct Submitter {
    pub copier: Copier,
    pub scratches: Scratches,
    pub runs: Vec<Run>,
    /// Used only while a capture is awaited.
    pub pass_order: PassOrder,
}

/// What passes between the program's threads and the collector.
#[derive(Default)]
pub struct Handoff {
    /// In the order of submission.
    pub submitted: VecDeque<Item>,
    /// How many ops those hold, and when the first came.
    pub backlog: usize,
    pub waiting_since: HostNs,
    /// Transfers and label names that the collector has finished with, for reuse.
    pub transfers: Vec<Transfer>,
    pub texts: Vec<String>,
}

pub enum Item {
    Run(Run),
    /// Follows the runs whose results it carries.
    Transfer(Transfer),
    OpenLabel(String),
    CloseLabel,
}

/// One execution of a command buffer.
pub struct Run {
    pub recording: Arc<Recording>,
    pub number: u64,
    pub submission: u64,
    pub submitted: HostNs,
    pub caller: Option<warpglass_trace::Caller>,
    pub frame: Option<u64>,
    pub results: Results,
    /// The first of the next transfer's record cells that hold what its shaders recorded.
    pub records: Option<usize>,
    pub reading: Option<Box<Reading>>,
    pub zones: Option<InZones>,
}

/// Where an execution's timestamps will be.
#[derive(Clone, Copy)]
pub enum Results {
    /// In their slots.
    Host,
    /// In the cells of the next transfer, from this one on.
    Copied(usize),
    Lost(Missing),
}

impl Run {
    pub fn pass_scope(&self) -> PassScope {
        self.frame.map_or(PassScope::Submission(self.submission), PassScope::Frame)
    }

    pub fn cells<'a>(&self, transfer: &'a Transfer) -> &'a [Cell] {
        match self.results {
            Results::Copied(first) => &transfer.cells[first..],
            _ => &[],
        }
    }

    pub fn record_cells<'a>(&self, transfer: &'a Transfer) -> Option<&'a [Cell]> {
        transfer.record_cells.get(self.records?..)
    }
}
