//! What a context hands to the collector: its work in order, and the timestamps that have been read.

use std::sync::Arc;
use warpglass_recorder::clock::{Reading, Schedule};
use warpglass_recorder::ranges::python::InZones;
use warpglass_runtime::Settings;
use warpglass_trace::{Caller, HostNs, Interval, KernelId, Kind, Launch, Member, Missing};

/// One entry of a context's log.
pub enum Op {
    /// A timestamp, which is the next of [`Times::stamps`].
    Stamp,
    NoStamp(Missing),
    /// A pass, a command or a run of small uploads starts at the last timestamp.
    Begin(Begin),
    Command(Kind, Member),
    /// So many of the context's [`Draw`]s.
    Draws(u32),
    /// The commands since the last timestamp but one get a span of their own, inside their pass.
    Split,
    /// Draws of one program that were chosen to be timed start at the last timestamp.
    RunStart(KernelId),
    /// They end there, and had this chance.
    RunEnd(f32),
    /// So many runs of draws have come since the last such entry.
    Batch(u32),
    /// The GPU was idle from the last timestamp until this time.
    NotBefore(HostNs),
    /// What began ends at the last timestamp.
    End,
    /// A zone starts with the next work.
    OpenZone(Box<str>, Origin),
    CloseZone,
}

/// A draw whose arguments give its size.
#[derive(Clone, Copy)]
pub struct Draw {
    pub kernel: KernelId,
    pub vertices: u32,
    pub instances: u32,
}

impl Draw {
    #[inline]
    pub fn launch(self) -> Launch {
        let work = Some(u64::from(self.vertices) * u64::from(self.instances));
        Launch { grid: Some([self.vertices, self.instances, 1]), work, ..Launch::default() }
    }

    #[inline]
    pub fn member(self) -> Member {
        Member { kernel: self.kernel, count: 1, launch: self.launch() }
    }
}

/// What is known of some work as it begins.
pub struct Begin {
    pub pass: Option<Pass>,
    pub origin: Origin,
    pub submission: u64,
    pub frame: Option<u64>,
    pub caller: Option<Caller>,
}

/// How and when some work or a zone began.
#[derive(Clone, Copy)]
pub struct Origin {
    pub timing: Timing,
    pub at: HostNs,
    /// The Python zones round it.
    pub zones: Option<InZones>,
}

impl Origin {
    /// Whether it belongs in the trace that is being written.
    pub fn is_wanted(&self, settings: &Settings) -> bool {
        self.timing != Timing::Ignored && !settings.stood_by_at(self.at)
    }
}

/// What a pass can be named by.
pub struct Pass {
    pub framebuffer: u32,
    pub label: Option<Arc<str>>,
    pub size: [u32; 2],
    pub first_program: KernelId,
}

/// What becomes of some work, or of a zone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    /// It lies outside the part of the run that is recorded.
    Ignored,
    Counted(Missing),
    /// With the chance that it had.
    Timed(f32),
}

impl Timing {
    pub fn is_timed(self) -> bool {
        matches!(self, Self::Timed(_))
    }
}

/// A timestamp as the driver gave it, and when the GPU must have written it.
pub struct Stamp {
    pub raw: Result<u64, Missing>,
    pub when: Interval<HostNs>,
}

#[derive(Default)]
pub struct Times {
    pub stamps: Vec<Stamp>,
    pub readings: Vec<Reading>,
    pub schedule: Schedule,
}
