//! One pass over all intervals in order of time, for every union and gap.

use super::overlap::Overlaps;
use super::rows::NO_ROW;
use super::runs::Piece;
use super::{Gaps, Idle};
use crate::QueueInfo;
use std::hint::select_unpredictable;
use warpglass_trace::{HostNs, Kind, Span};

/// How many of the longest gaps are kept.
const LONGEST_GAPS: usize = 5;

/// The most zones that are followed at once on a queue; real ones nest at most 255 deep.
const MAX_OPEN_ZONES: usize = 1024;

/// The part that an interval plays.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Kernel,
    Copy,
    /// A submission round commands that have their own intervals.
    Submission,
    Zone,
}

impl Role {
    #[inline]
    pub fn of(span: &Span<'_, HostNs>) -> Self {
        match span.kind {
            Kind::Zone => Self::Zone,
            Kind::Submit if span.members.is_empty() => Self::Submission,
            Kind::Copy | Kind::Map => Self::Copy,
            _ => Self::Kernel,
        }
    }

    /// The [`Piece::queue_role`] of this role on a queue.
    #[inline]
    pub fn on(self, queue: usize) -> u32 {
        (queue as u32) << 2 | self as u32
    }
}

/// The length of the union of intervals that come in order of their starts.
#[derive(Clone, Copy, Default)]
pub struct Union {
    pub ns: u64,
    end: u64,
}

impl Union {
    #[inline]
    fn add(&mut self, start: u64, end: u64) {
        self.ns += end.saturating_sub(start.max(self.end));
        self.end = self.end.max(end);
    }
}

/// A gap between two rows.
#[derive(Clone, Copy)]
pub struct RowGap {
    pub start: u64,
    pub ns: u64,
    pub after: u32,
    pub before: u32,
}

#[derive(Clone, Default)]
struct QueueState {
    process: usize,
    device: usize,
    has_only_zones: bool,
    /// The queue whose work its zones hold.
    zones_of: usize,
    busy: Union,
    open_zones: Vec<Piece>,
    /// None of them ends before this.
    first_zone_end: u64,
}

impl QueueState {
    #[inline(never)]
    fn close_zones(&mut self, now: u64) {
        self.open_zones.retain(|zone| zone.end > now);
        self.first_zone_end = self.open_zones.iter().map(|zone| zone.end).fold(u64::MAX, u64::min);
    }
}

/// The state of the pass, and then its results.
#[derive(Default)]
pub struct Sweep {
    pub first_start: Option<u64>,
    pub busy: Union,
    pub rows: Vec<Union>,
    pub processes: Vec<Union>,
    /// Followed only where there are several.
    pub devices: Vec<Union>,
    /// The times of which the trace says nothing, last first, and the gaps that touched them.
    pub unobserved: Vec<(u64, u64)>,
    pub unobserved_ns: u64,
    pub longest: Vec<RowGap>,
    /// Followed only where shaders timed themselves, since it would double the cost of this pass.
    pub overlaps: Option<Overlaps>,
    idle: Idle,
    queues: Vec<QueueState>,
    commands: Union,
    kernels: Union,
    /// The end and the row of the work with a row that ends last so far.
    latest: (u64, u32),
    /// A gap that no work with a row has followed yet, by its start.
    unnamed_gap: Option<u64>,
}

impl Sweep {
    /// `has_work` says of each queue whether it has a timed span other than zones.
    pub fn new(queues: &[QueueInfo], has_work: impl Iterator<Item = bool>, rows: usize) -> Self {
        // The library has its own track for a queue whose commands may be recorded on another.
        let place = |queue: &QueueInfo| (queue.process, queue.device, queue.api);
        let mut working = rustc_hash::FxHashMap::<_, Vec<usize>>::default();
        for (index, _) in has_work.take(queues.len()).enumerate().filter(|(_, has_work)| *has_work)
        {
            working.entry(place(&queues[index])).or_default().push(index);
        }
        let processes = queues.iter().map(|queue| queue.process + 1).max().unwrap_or(0);
        let devices = queues.iter().map(|queue| queue.device + 1).max().unwrap_or(0);
        let queues = queues.iter().enumerate().map(|(index, queue)| QueueState {
            process: queue.process,
            device: queue.device,
            has_only_zones: !working.contains_key(&place(queue)),
            zones_of: match working.get(&place(queue)).map(Vec::as_slice) {
                Some(&[only]) => only,
                _ => index,
            },
            ..QueueState::default()
        });
        Self {
            queues: queues.collect(),
            latest: (0, NO_ROW),
            rows: vec![Union::default(); rows],
            devices: vec![Union::default(); if devices > 1 { devices } else { 0 }],
            processes: vec![Union::default(); processes],
            ..Self::default()
        }
    }

    #[inline(always)]
    pub fn add(&mut self, piece: Piece) {
        let Piece { start, end, row, queue_role } = piece;
        let plays = |role: Role| queue_role & 3 == role as u32;
        let own = queue_role as usize >> 2;
        let index = if plays(Role::Zone) { self.queues[own].zones_of } else { own };
        let queue = &mut self.queues[index];
        if start >= queue.first_zone_end {
            queue.close_zones(start);
        }
        if plays(Role::Zone) && !queue.has_only_zones {
            if let Some(union) = self.rows.get_mut(row as usize) {
                // Work that began earlier may reach into the zone.
                union.add(start, end.min(queue.busy.end));
                if queue.open_zones.len() < MAX_OPEN_ZONES {
                    queue.open_zones.push(piece);
                    queue.first_zone_end = queue.first_zone_end.min(end);
                }
            }
            return;
        }
        for zone in &queue.open_zones {
            self.rows[zone.row as usize].add(start, end.min(zone.end));
        }
        queue.busy.add(start, end);
        self.processes[queue.process].add(start, end);
        if let Some(device) = self.devices.get_mut(queue.device) {
            device.add(start, end);
        }
        if !plays(Role::Submission) {
            self.commands.add(start, end);
            if !plays(Role::Copy) {
                self.kernels.add(start, end);
            }
            if let Some(overlaps) = self.overlaps.as_mut().filter(|_| !plays(Role::Zone)) {
                overlaps.add(queue.device, piece);
            }
        }
        match self.first_start {
            None => self.first_start = Some(start),
            Some(_) if start > self.busy.end => self.gap(self.busy.end, start - self.busy.end),
            Some(_) => {}
        }
        self.busy.add(start, end);
        if let Some(union) = self.rows.get_mut(row as usize) {
            union.add(start, end);
            // Without a branch, since queues take turns in no order that can be predicted.
            self.latest = select_unpredictable(end >= self.latest.0, (end, row), self.latest);
            if let Some(start) = self.unnamed_gap {
                self.unnamed_gap = None;
                let unnamed = self.longest.iter_mut().filter(|gap| gap.start >= start);
                unnamed.for_each(|gap| gap.before = row);
            }
        }
    }

    #[inline]
    fn gap(&mut self, start: u64, ns: u64) {
        while let Some(&(_, end)) = self.unobserved.last().filter(|time| time.0 < start + ns) {
            if end > start {
                self.unobserved_ns += ns;
                return;
            }
            self.unobserved.pop();
        }
        let Gaps { count, total_ns } = match ns {
            ..10_000 => &mut self.idle.under_10us,
            10_000..1_000_000 => &mut self.idle.under_1ms,
            _ => &mut self.idle.from_1ms,
        };
        (*count, *total_ns) = (*count + 1, *total_ns + ns);
        if self.longest.get(LONGEST_GAPS - 1).is_none_or(|shortest| ns > shortest.ns) {
            let after = self.latest.1;
            let place = self.longest.partition_point(|gap| gap.ns >= ns);
            self.longest.insert(place, RowGap { start, ns, after, before: NO_ROW });
            self.longest.truncate(LONGEST_GAPS);
            self.unnamed_gap.get_or_insert(start);
        }
    }

    pub fn wall_ns(&self) -> u64 {
        self.first_start.map_or(0, |start| self.busy.end - start - self.unobserved_ns)
    }

    /// The idle time, without its longest gaps.
    pub fn idle(&self) -> Idle {
        Idle { copy_only_ns: self.commands.ns - self.kernels.ns, ..self.idle.clone() }
    }
}
