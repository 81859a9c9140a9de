//! What the program's threads and the collector share about a command queue.

use crate::ffi::{Object, Table};
use crate::sampling::{Counts, KernelState};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use warpglass_recorder::{HostCall, Inbox};
use warpglass_trace::{DeviceId, Launch, QueueId};

/// The collector is woken early when a queue has this many new commands.
const BACKLOG: usize = 16_384;

/// A command that has an event, of which we hold a reference until it is read.
#[derive(Clone, Copy)]
pub struct Command {
    pub event: Object,
    pub kernel: &'static KernelState,
    pub launch: Launch,
    pub call: HostCall,
    pub submission: u64,
    pub chance: f32,
    pub zones: Option<warpglass_recorder::ranges::python::InZones>,
}

/// Queues that agree in these can take each other's place in the trace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Properties {
    pub device: DeviceId,
    pub in_order: bool,
    pub profiled: bool,
}

/// A queue of the trace. It serves one of the program's queues at a time, and lasts as long as the
/// process.
pub struct QueueState {
    pub id: QueueId,
    pub table: &'static Table,
    pub properties: Properties,
    /// Commands that the collector has not seen yet: those with events, and those without.
    pub commands: Inbox<Vec<Command>>,
    pub counts: Mutex<Counts>,
    /// The program has let go of its queue. Once its commands have been read, another may have this.
    pub is_released: AtomicBool,
}

impl QueueState {
    pub fn new(id: QueueId, table: &'static Table, properties: Properties) -> Self {
        let (counts, is_released) = Default::default();
        Self { id, table, properties, commands: Inbox::new(BACKLOG), counts, is_released }
    }
}
