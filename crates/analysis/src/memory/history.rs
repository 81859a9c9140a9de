//! What one owner held over time, in bounded memory.

const MOST_POINTS: usize = 512;

/// Times, each with the bytes from then on. Past the limit, the last change of each period is kept.
#[derive(Default)]
pub struct History {
    pub points: Vec<(u64, u64)>,
    /// The length of a period is 2 to this power.
    level: u32,
}

impl History {
    pub fn push(&mut self, time: u64, bytes: u64) {
        let level = self.level;
        // The first point stays, since it tells when the owner began.
        let is_replaced = |last: &(u64, u64)| last.0 >> level == time >> level;
        if self.points.len() > 1 && self.points.last().is_some_and(is_replaced) {
            self.points.pop();
        }
        self.points.push((time, bytes));
        while self.points.len() > MOST_POINTS {
            self.level += 1;
            let (all, level) = (std::mem::take(&mut self.points), self.level.min(u64::BITS - 1));
            let periods = all[1..].chunk_by(|a, b| a.0 >> level >= b.0 >> level);
            self.points.extend(all.first().into_iter().chain(periods.filter_map(<[_]>::last)));
        }
    }

    /// What the owner held at `time`, as far as that is known.
    pub fn at(&self, time: u64) -> u64 {
        let after = self.points.partition_point(|point| point.0 <= time);
        after.checked_sub(1).map_or(0, |last| self.points[last].1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::growth;

    #[test]
    fn a_long_history_stays_short_and_keeps_its_rate() {
        let mut history = History::default();
        (1..=100_000).for_each(|step| history.push(step * 1_000 - 300, step * 4096));
        assert!(history.points.len() <= MOST_POINTS);
        let samples = Vec::from_iter((1..=100_000).map(|step| (step, history.at(step * 1_000))));
        assert_eq!(growth(&samples).map(|it| it.per_step), Some(4096));
    }
}
