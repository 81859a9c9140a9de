//! What the rules read: one steady step, or the whole run where it has no steps.

use crate::Input;
use crate::stacks::Place;
use crate::steps::{Found, Part, Steps, Totals};
use crate::summary::{Finding, Row, RowKind, Summary};
use crate::text::{count, duration, fitted, percent};
use warpglass_trace::{HostKind, Kind};

/// The width that a name may take in a sentence.
const NAME_COLUMNS: usize = 48;

/// A summary, and the sums behind its steps. Rows are in the order of their numbers.
pub struct Evidence<'a> {
    pub input: &'a Input,
    pub summary: &'a Summary,
    pub host_rows: &'a [Row],
    pub found: &'a Found,
}

impl Evidence<'_> {
    pub fn steps(&self) -> Option<&Steps> {
        self.summary.steps.as_ref()
    }

    pub fn totals(&self) -> &Totals {
        &self.found.totals
    }

    /// The time of a step, or of the run.
    pub fn whole_ns(&self) -> u64 {
        match (self.steps(), self.summary.estimate) {
            (None, Some(estimate)) => estimate.wall_ns,
            _ => self.totals().mean(self.totals().ns),
        }
    }

    /// The time of some parts in it.
    pub fn ns(&self, parts: &[Part]) -> u64 {
        self.totals().mean(self.totals().split.sum(parts))
    }

    /// Whether `ns` is at least this percentage of it.
    pub fn reaches(&self, ns: u64, percent: u64) -> bool {
        ns > 0 && u128::from(ns) * 100 >= u128::from(self.whole_ns()) * u128::from(percent)
    }

    /// The rows of commands, each with its time and its calls in a step or in the run.
    pub fn commands(&self) -> impl Iterator<Item = (&Row, u64, f64)> {
        let rows = self.summary.rows.iter();
        let rows =
            rows.filter(|row| row.kind != Kind::Zone && row.inside_pass_ns == 0 && !row.overflow);
        rows.filter_map(|row| match self.steps() {
            Some(_) => row.per_step.map(|own| (row, own.ns, own.calls)),
            None => Some((row, row.whole_ns(), row.calls as f64)),
        })
    }

    /// The place that launches most of the time of the rows that `has` holds for.
    pub fn launcher_of(&self, has: impl Fn(&Row) -> bool) -> Option<Place> {
        let has = |row: u32| self.summary.rows.get(row as usize).is_some_and(&has);
        self.input.place(self.totals().callers.heaviest(has, |_, ns| ns)?).cloned()
    }

    /// The place that spends longest in host calls of these kinds.
    pub fn caller_of(&self, kinds: &[HostKind]) -> Option<Place> {
        let is_of_kind = |row: &Row| kinds.iter().any(|&kind| row.kind == RowKind::Host(kind));
        let has = |row: u32| self.host_rows.get(row as usize).is_some_and(is_of_kind);
        self.input.place(self.totals().host_callers.heaviest(has, |_, ns| ns)?).cloned()
    }

    /// Such as `46.2% of a step`.
    pub fn share(&self, ns: u64) -> String {
        let whole =
            self.steps().map_or("the run".to_owned(), |steps| format!("a {}", steps.source.noun()));
        format!("{} of {whole}", percent(ns, self.whole_ns()))
    }

    /// Such as `12.0 ms a step`, with a `~` if it is an estimate.
    pub fn time(&self, ns: u64) -> String {
        let mark = if self.summary.estimate.is_some() { "~" } else { "" };
        format!("{mark}{}{}", duration(ns), self.each())
    }

    /// Such as `161 copies` or `0.5 calls`.
    pub fn times(&self, mean: f64, [one, many]: [&str; 2]) -> String {
        let number = match mean {
            _ if mean >= 10.0 || (mean >= 0.95 && (mean - mean.round()).abs() < 0.05) => {
                count(mean.round() as u64)
            }
            0.095.. => format!("{mean:.1}"),
            _ => format!("{mean:.3}"),
        };
        format!("{number} {}", if number == "1" { one } else { many })
    }

    fn each(&self) -> String {
        self.steps().map(|steps| format!(" a {}", steps.source.noun())).unwrap_or_default()
    }
}

/// A row's name as a sentence holds it.
pub fn name(row: &Row) -> String {
    fitted(&row.short_name, NAME_COLUMNS)
}

pub fn finding(
    code: &'static str,
    cost_ns: u64,
    text: String,
    advice: &'static str,
    at: Option<Place>,
) -> Option<Finding> {
    Some(Finding { code, cost_ns: Some(cost_ns), text, advice, at })
}
