//! The results, as one Markdown table.

use crate::Meter;
use std::fmt;

pub const HEADING: &str = "| | best ns | to raw | median ns | to raw [95%] | allocations | heap growth, bytes | off, ns |\n\
                           |---|---|---|---|---|---|---|---|";

/// What one subject adds to a command, for each zone.
pub struct Row {
    name: String,
    best_ns: f64,
    best_ratio: f64,
    median_ns: f64,
    /// The median over frames, and the ends of its interval.
    ratio: [f64; 3],
    allocations: f64,
    growth: i64,
    pub off_ns: Option<f64>,
}

/// The median, and the order statistics that hold the true one with 95% confidence.
fn median(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let (middle, reach) = (values.len() / 2, (0.98 * (values.len() as f64).sqrt()).ceil() as usize);
    [middle, middle.saturating_sub(reach), (middle + reach).min(values.len() - 1)]
        .map(|rank| values[rank])
}

impl Row {
    /// `turns` are each frame's figures without zones, with raw timestamps, and for the subject.
    pub fn new(api: &str, subject: &str, turns: [&[Meter]; 3], zones: usize, growth: i64) -> Self {
        let [bare, raw, own] = turns;
        let added = |turns: &[Meter], frame: usize, value: fn(&Meter) -> u64| {
            (value(&turns[frame]) as f64 - value(&bare[frame]) as f64) / zones as f64
        };
        let added_ns = |turns, frame| added(turns, frame, |it| it.cpu_ns);
        let best = |turns: &[Meter]| turns.iter().map(|it| it.cpu_ns).min().unwrap_or(0) as f64;
        let frames = || 0..own.len();
        Self {
            name: format!("{api}, {subject}"),
            best_ns: (best(own) - best(bare)) / zones as f64,
            best_ratio: (best(own) - best(bare)) / (best(raw) - best(bare)),
            median_ns: median(frames().map(|frame| added_ns(own, frame)))[0],
            ratio: median(frames().map(|frame| added_ns(own, frame) / added_ns(raw, frame))),
            allocations: median(frames().map(|frame| added(own, frame, |it| it.allocations)))[0],
            growth,
            off_ns: None,
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, best_ns, best_ratio, median_ns, allocations, growth, .. } = self;
        let [ratio, low, high] = self.ratio;
        let off = self.off_ns.map_or(String::new(), |ns| format!("{ns:.1}"));
        write!(
            out,
            "| {name} | {best_ns:.0} | {best_ratio:.2} | {median_ns:.0} | \
             {ratio:.2} [{low:.2}, {high:.2}] | {allocations:.3} | {growth} | {off} |"
        )
    }
}
