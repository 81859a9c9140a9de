//! The table that a rewritten shader adds to. Each entry is two 64-bit words.

use super::flow::{Flow, Timer};
use warpglass_trace::code::CodeTotals;

pub const ENTRY_BYTES: u64 = 16;

/// The least ticks that one reading of the clock and one whole timer took, with their bits inverted.
pub const CALIBRATION: u32 = 0;
/// The timer that measures that.
pub const SCRATCH: u32 = 1;
/// The threads and subgroups that were counted.
pub const SAMPLE: u32 = 2;
/// Its first 32 bits say for how many other dispatches the one that is running stands.
pub const OTHERS: u32 = 3;
/// Counters follow, with their threads and subgroups, and then timers, with their ticks and uses.
pub const FIRST_COUNTER: u32 = 4;

/// The layout of one shader's table.
#[derive(Clone)]
pub struct Table {
    counters: usize,
    regions: usize,
    timers: Vec<Timer>,
}

impl Table {
    pub(super) fn of(flow: &Flow) -> Self {
        let (counters, regions) = (flow.counters as usize, flow.regions.len());
        Self { counters, regions, timers: flow.timers.clone() }
    }

    /// Its length in 64-bit words.
    pub fn words(&self) -> usize {
        2 * (FIRST_COUNTER as usize + self.counters + self.timers.len())
    }

    /// The word that is 0 until some thread has been counted.
    pub const FIRST_SIGN: usize = 2 * SAMPLE as usize;

    /// The byte at which to put, in 32 bits, for how many other dispatches the next one stands.
    pub const OTHERS_OFFSET: u64 = OTHERS as u64 * ENTRY_BYTES;

    /// What was added between two copies of the table, without the ids. An earlier copy that is empty
    /// stands for the start.
    pub fn read(&self, earlier: &[u64], words: &[u64]) -> CodeTotals {
        let word = |words: &[u64], index: usize| words.get(index).copied().unwrap_or(0);
        let added = |index| word(words, index).saturating_sub(word(earlier, index));
        let entry = |entry: usize| [added(2 * entry), added(2 * entry + 1)];
        let first_timer = FIRST_COUNTER as usize + self.counters;
        let [reading, whole] =
            [0, 1].map(|index| match word(words, CALIBRATION as usize + index) {
                0 => 0,
                inverted => i128::from(!inverted as u32),
            });

        let (mut cycles, mut is_clocked) = (vec![0i128; self.regions], false);
        for (index, timer) in self.timers.iter().enumerate() {
            let [ticks, uses] = entry(first_timer + index).map(i128::from);
            is_clocked |= uses > 0;
            let ticks = (ticks - uses * reading).max(0);
            cycles[timer.measures as usize] += ticks;
            timer.inside.inspect(|&region| cycles[region as usize] -= ticks + uses * whole);
        }
        let cycles = cycles.into_iter().filter(|_| is_clocked);
        CodeTotals {
            sampled_threads: entry(SAMPLE as usize)[0],
            counts: (FIRST_COUNTER as usize..first_timer).map(entry).collect(),
            cycles: cycles.map(|ticks| ticks.clamp(0, u64::MAX.into()) as u64).collect(),
            ..CodeTotals::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_keeps_neither_the_time_of_those_inside_nor_that_of_their_timers() {
        let timers =
            vec![Timer { measures: 1, inside: Some(0) }, Timer { measures: 0, inside: None }];
        let table = Table { counters: 1, regions: 2, timers };
        // A reading takes 2 ticks and a timer 10. The loop ran 4 times for 100, and its function for 50.
        let words = [!2, !10, 0, 0, 8, 1, 0, 0, 16, 2, 4 * 102, 4, 2 + 50 + 4 * 110, 1];
        assert_eq!(words.len(), table.words());
        let totals = table.read(&[], &words);
        assert_eq!((totals.cycles, totals.counts), (vec![50, 400], vec![[16, 2]]));
        let nothing = table.read(&words, &words);
        assert_eq!((nothing.cycles, nothing.sampled_threads), (vec![], 0));
    }
}
