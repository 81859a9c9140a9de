//! Where the GPU's time went: totals, rows, gaps and whatever is missing.

mod background;
mod barriers;
pub(crate) mod callers;
pub(crate) mod counts;
#[cfg(test)]
mod coverage;
pub(crate) mod host;
mod live;
mod model;
mod overlap;
pub(crate) mod pipelines;
mod ranges;
mod ratio;
pub(crate) mod recording;
mod row_model;
mod rows;
mod runs;
mod sampling;
mod sorter;
mod sweep;
mod tally;
mod time_profile;
mod whole_run;

pub use barriers::LoneKernel;
pub use counts::calls_by_place;
pub use live::Live;
pub use model::*;
pub use overlap::Overlap;
pub use pipelines::InPasses;
pub(crate) use ratio::critical;
pub use ratio::{Estimate, Estimates};
pub use row_model::*;
pub use whole_run::WholeRun;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use warpglass_trace::{Kind, NameSource, names};

impl Summary {
    /// Keeps the `limit` longest rows of zones, and the `limit` longest of the others.
    pub fn keep_top(&mut self, limit: usize) {
        let mut longest: Vec<_> = (0..self.rows.len()).collect();
        longest.sort_by_key(|&index| Reverse(weight(&self.rows[index])));
        let (mut is_kept, mut taken) = (vec![false; self.rows.len()], [0, 0]);
        for index in longest {
            let taken = &mut taken[usize::from(self.rows[index].kind == Kind::Zone)];
            is_kept[index] = *taken < limit;
            *taken += 1;
        }
        self.omitted_rows += is_kept.iter().filter(|is_kept| !**is_kept).count() as u64;
        let mut is_kept = is_kept.into_iter();
        self.rows.retain(|_| is_kept.next() == Some(true));
    }
}

/// Gives each of `rows` a short name that tells it from the others.
pub fn shorten_rows(rows: &mut [Row]) {
    let symbols = rows.iter().filter(|row| row.name_source == Some(NameSource::Symbol));
    let full = Vec::from_iter(BTreeSet::from_iter(symbols.map(|row| row.name.as_str())));
    let short =
        BTreeMap::from_iter(full.iter().map(|&name| name.to_owned()).zip(names::shorten(&full)));
    for row in rows {
        row.short_name = short.get(&row.name).unwrap_or(&row.name).clone();
    }
}

/// What makes a row more important than another.
pub fn weight(row: &Row) -> (u64, u64, u64) {
    let ns = row.in_passes.as_ref().map_or(row.whole_ns(), |own| own.estimate.ns);
    (row.frame_ns.or(row.step.map(|step| step.duration_ns)).unwrap_or(ns), row.busy_ns, row.calls)
}

pub(crate) fn order_rows(rows: &mut Vec<Row>, by: GroupBy) {
    let is_zone = |row: &Row| row.kind == Kind::Zone;
    match by {
        // They come in order.
        GroupBy::Step => return,
        GroupBy::Zone => rows.retain(is_zone),
        GroupBy::Caller => rows.retain(|row| row.calls > 0),
        // A zone is known by name from the zones inside it, even if none of its own spans is here.
        // A submission that a budget left out only carries the counts of its commands.
        GroupBy::Name | GroupBy::Shape => {
            rows.retain(|row| row.calls > if row.kind == Kind::Submit { row.unsampled } else { 0 })
        }
        _ => {}
    }
    rows.sort_unstable_by(|a, b| {
        let key = |row: &Row| {
            (is_zone(row), row.frame.is_none(), row.frame, Reverse(weight(row)), row.kind, row.api)
        };
        let shape = |row: &Row| {
            (row.grid, row.block, row.process.as_ref().map(|process| (process.rank, process.pid)))
        };
        (key(a), &a.name, &a.zones, &a.variant, shape(a)).cmp(&(
            key(b),
            &b.name,
            &b.zones,
            &b.variant,
            shape(b),
        ))
    });
}
