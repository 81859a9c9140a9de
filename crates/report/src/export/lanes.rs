//! Spreading overlapping intervals over lanes, because viewers drop those that cross on one track.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use warpglass_trace::{HostNs, Interval};

/// These are tried in order, which keeps most intervals at the top. Any more are found by a heap.
const NEAR_LANES: usize = 16;

/// How many intervals a lane remembers, for a later one to enclose.
const REMEMBERED: usize = 1024;

/// The lanes of one track. Intervals may come in any order, but take fewest lanes in order of end.
#[derive(Default)]
pub struct Lanes {
    near: Vec<Lane>,
    /// The end of each further lane, and its number.
    far: BinaryHeap<Reverse<(HostNs, usize)>>,
}

#[derive(Default)]
struct Lane {
    /// The latest intervals that no other encloses, in order.
    outermost: VecDeque<Interval<HostNs>>,
    /// The end of those before them.
    forgotten_end: HostNs,
}

impl Lanes {
    /// A lane in which `time` overlaps nothing, except what it `may_enclose` and starts before.
    pub fn place(&mut self, time: Interval<HostNs>, may_enclose: bool) -> usize {
        for lane in 0..NEAR_LANES {
            if lane == self.near.len() {
                self.near.push(Lane::default());
            }
            if self.near[lane].take(time, may_enclose) {
                return lane;
            }
        }
        let is_free = self.far.peek().is_some_and(|Reverse((end, _))| *end <= time.start);
        let reused = if is_free { self.far.pop() } else { None };
        let lane = reused.map_or(NEAR_LANES + self.far.len(), |Reverse((_, lane))| lane);
        self.far.push(Reverse((time.end, lane)));
        lane
    }
}

impl Lane {
    fn take(&mut self, time: Interval<HostNs>, may_enclose: bool) -> bool {
        let before = self.outermost.partition_point(|known| known.end <= time.start);
        let fits = match self.outermost.get(before).zip(self.outermost.back()) {
            None => true,
            Some((first, last)) => may_enclose && time.start < first.start && last.end <= time.end,
        };
        if !fits || time.start < self.forgotten_end {
            return false;
        }
        self.outermost.truncate(before);
        self.outermost.push_back(time);
        if self.outermost.len() > if may_enclose { REMEMBERED } else { 1 } {
            self.forgotten_end =
                self.outermost.pop_front().map_or(self.forgotten_end, |oldest| oldest.end);
        }
        true
    }
}
