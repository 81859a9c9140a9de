//! An event as the search for steps sees it, and what the names of calls and kernels tell.

use crate::stacks::PlaceId;
use warpglass_trace::{HostKind, Kind};

/// Stands for no row.
pub const NO_ROW: u32 = u32::MAX;

/// A stretch of time on a GPU or on a thread.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    pub start: u64,
    pub end: u64,
    /// Its row of the summary, or of the host's table.
    pub row: u32,
    /// The executions that it stands for.
    pub calls: u32,
    /// The device of a command, the queue of a zone, or the thread of a host call.
    pub place: u32,
    /// The place that launched or called it, and the thread of that.
    pub caller: (PlaceId, u32),
    pub class: Class,
    /// Whether `--step` names it.
    pub is_named: bool,
}

impl Activity {
    #[inline]
    pub fn ns(&self) -> u64 {
        self.end - self.start
    }
}

/// What an activity means for the time of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Kernel,
    /// A kernel or a host zone that exchanges data with other ranks.
    Collective,
    Copy,
    Upload,
    ReadBack,
    /// A submission round commands that have their own intervals.
    Submission,
    InsidePass,
    Zone,
    /// wgpu opens one round each pass without a label, so those that follow each other are not alike.
    NamelessZone,
    Wait,
    /// Presenting an image, or waiting for the next one to draw to.
    Present,
    Compile,
    /// A compilation during which the compiler times kernels of its own, on any thread.
    Tuning,
    Submit,
    Call,
    Mark,
}

impl Class {
    pub fn of_command(kind: Kind, name: &str) -> Self {
        match kind {
            Kind::Copy | Kind::Map if name.contains("device to host") => Self::ReadBack,
            Kind::Copy | Kind::Map if name.contains("host to device") => Self::Upload,
            Kind::Copy if name.starts_with("read ") => Self::ReadBack,
            Kind::Copy if name.starts_with("write ") => Self::Upload,
            Kind::Copy | Kind::Map => Self::Copy,
            _ if is_collective(name) => Self::Collective,
            _ => Self::Kernel,
        }
    }

    pub fn of_host(kind: HostKind, name: &str) -> Self {
        let presents = || {
            ["QueuePresent", "AcquireNextImage", "WaitForPresent", "nextDrawable", "SwapBuffers"]
                .iter()
                .any(|part| name.contains(part))
        };
        match kind {
            // Other libraries' zones of that form only enqueue a collective, which a kernel then runs.
            HostKind::Zone if name.starts_with("gloo:") || name.starts_with("MPI_") => {
                Self::Collective
            }
            HostKind::Zone if name.starts_with("XlaCompile ") => Self::Tuning,
            HostKind::Zone => Self::Zone,
            HostKind::Mark => Self::Mark,
            HostKind::Compile => Self::Compile,
            _ if presents() => Self::Present,
            HostKind::Wait => Self::Wait,
            HostKind::Submit => Self::Submit,
            _ => Self::Call,
        }
    }

    #[inline]
    pub fn is_zone(self) -> bool {
        matches!(self, Self::Zone | Self::NamelessZone)
    }

    #[inline]
    pub fn is_copy(self) -> bool {
        matches!(self, Self::Copy | Self::Upload | Self::ReadBack)
    }
}

/// The time of the commands before each position, and at the end that of all.
pub fn running_totals(commands: &[Activity]) -> Vec<u64> {
    let mut sums = vec![0_u64];
    sums.extend(commands.iter().scan(0_u64, |sum, command| {
        *sum = sum.saturating_add(command.ns());
        Some(*sum)
    }));
    sums
}

/// Whether a kernel belongs to one of the libraries of collectives.
pub fn is_collective(name: &str) -> bool {
    let name = name.strip_prefix("void ").unwrap_or(name);
    ["nccl", "rccl", "msccl", "nvshmem", "oneccl"].iter().any(|library| name.starts_with(library))
}

/// Whether a copy goes through memory that the driver must first pin or stage.
pub fn is_pageable(name: &str) -> bool {
    name.ends_with("(pageable)")
}
