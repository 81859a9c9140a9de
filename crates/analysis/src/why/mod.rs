//! What limits a kernel, judged from the counters of the set `why`, and what wastes its time.

mod causes;
mod judge;
mod model;

pub(crate) use judge::explain;
pub use model::{Limit, Why};

use crate::summary::Summary;
use causes::Clues;
use std::collections::BTreeSet;
use std::sync::Arc;
use warpglass_trace::code::InstructionClass;
use warpglass_trace::{Api, Kind};

/// From this compute capability on, a thread can load 32 bytes at once instead of 16.
const BLACKWELL: f64 = 10.0;

/// Gives the verdicts and the profiles of CUDA's kernels their causes. `requested` names the
/// counters that the recording meant to measure.
pub(crate) fn name_causes(summary: &mut Summary, requested: &BTreeSet<&str>) {
    let most = |key: &str| {
        let all = summary.devices.iter().filter_map(|it| it.attributes.get(key)?.parse().ok());
        all.reduce(f64::max)
    };
    let bandwidth = most("peak-dram-bytes-per-second");
    let is_new = most("compute-capability").is_some_and(|it| it >= BLACKWELL);
    for row in
        summary.rows.iter_mut().filter(|row| row.api == Api::Cuda && row.kind == Kind::Dispatch)
    {
        if row.why.is_none() && row.inside.is_none() {
            continue;
        }
        let is_typical =
            |name: &str| row.unrepresented.get(name).is_none_or(|&it| it < judge::WITHHELD_FROM);
        let clues = Clues {
            name: &row.short_name,
            counter: &|name| row.counter_over_time(name).filter(|_| is_typical(name)),
            limit: row.why.as_ref().map(|why| why.limit),
            busiest_unit: row.why.as_ref().and_then(|why| why.percent_of_peak),
            // Code that could not be read has no instruction of any class.
            profile: row.inside.as_deref().filter(|it| it.has(InstructionClass::Arithmetic)),
            block: row.block.map(|block| block.map(f64::from).iter().product()),
            bandwidth,
            widest_access: if is_new { 32.0 } else { 16.0 },
        };
        let (causes, unchecked) =
            (clues.causes(), clues.unchecked(|name| requested.contains(name)));
        if let Some(why) = &mut row.why {
            (why.causes, why.unchecked) = (causes.clone(), unchecked);
        }
        row.inside.iter_mut().for_each(|it| Arc::make_mut(it).causes.clone_from(&causes));
    }
}
