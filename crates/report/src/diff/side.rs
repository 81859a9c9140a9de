//! The runs of one side of a comparison.

use super::Metric;
use super::noise::Estimate;
use crate::summary::RowKind;
use crate::{Error, Row, Summary};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use warpglass_trace::{Api, Kind, Missing, Origin, Trace};

/// Sorts traces into runs. Each is a run of its own, unless it holds ranks of a job: then the first
/// trace of every rank makes the first run, the second ones the second, and so on.
pub fn runs_of(traces: Vec<PathBuf>) -> Result<Vec<Vec<PathBuf>>, Error> {
    let mut runs: Vec<(BTreeSet<u32>, Vec<PathBuf>)> = Vec::new();
    for path in traces {
        let trace = Trace::open(&path)?;
        let processes = trace.catalogs().iter().map(|catalog| catalog.process());
        let ranks: BTreeSet<_> = processes
            .filter(|process| process.origin != Origin::Recorder)
            .filter_map(|process| process.rank)
            .collect();
        let lacks_them = |known: &BTreeSet<u32>| {
            !known.is_empty() && !ranks.is_empty() && known.is_disjoint(&ranks)
        };
        match runs.iter_mut().find(|(known, _)| lacks_them(known)) {
            Some((known, paths)) => {
                known.extend(ranks);
                paths.push(path);
            }
            None => runs.push((ranks, vec![path])),
        }
    }
    Ok(runs.into_iter().map(|(_, paths)| paths).collect())
}

/// What makes a row the same from run to run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub name: String,
    pub kind: RowKind,
    pub api: Api,
}

/// A row in one run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Figures {
    pub calls: u64,
    pub missing: u64,
    pub grouped: u64,
    pub total_ns: u64,
    /// The mean, the median and the 99th percentile.
    call_ns: [Option<u64>; 3],
    straggler: Option<u32>,
}

impl Figures {
    fn of(row: &Row) -> Self {
        let Row { calls, missing, grouped, total_ns, .. } = *row;
        let straggler = row.straggler.map(|straggler| straggler.rank);
        let call_ns = [row.mean_ns, row.p50_ns, row.p99_ns];
        Self { calls, missing, grouped, total_ns, call_ns, straggler }
    }

    pub fn timed(&self) -> u64 {
        self.calls - self.missing - self.grouped
    }

    fn time(&self, metric: Metric) -> Option<u64> {
        match metric {
            Metric::Total => (self.calls == 0 || self.timed() > 0).then_some(self.total_ns),
            Metric::Mean => self.call_ns[0],
            Metric::P50 => self.call_ns[1],
            Metric::P99 => self.call_ns[2],
        }
    }
}

/// A row in every run.
#[derive(Clone, Debug, Default)]
pub(super) struct Series {
    pub short_name: Option<String>,
    pub symbol: Option<String>,
    runs: Vec<Figures>,
}

impl Series {
    pub fn is_absent(&self) -> bool {
        self.short_name.is_none()
    }

    pub fn estimate(&self, metric: Metric) -> Option<Estimate> {
        Estimate::of(self.runs.iter().filter_map(|run| Some(run.time(metric)? as f64)).collect())
    }

    pub fn estimate_of(&self, figure: impl Fn(&Figures) -> u64) -> Option<Estimate> {
        Estimate::of(self.runs.iter().map(|run| figure(run) as f64).collect())
    }

    pub fn typical(&self, figure: impl Fn(&Figures) -> u64) -> f64 {
        self.estimate_of(figure).map_or(0.0, |estimate| estimate.centre)
    }

    /// The part of all its calls that `figure` counts.
    pub fn share(&self, figure: impl Fn(&Figures) -> u64) -> f64 {
        let calls: f64 = self.runs.iter().map(|run| run.calls as f64).sum();
        self.runs.iter().map(|run| figure(run) as f64).sum::<f64>() / calls.max(1.0)
    }

    pub fn straggler(&self) -> Option<u32> {
        let ranks = self.runs.iter().filter_map(|run| run.straggler);
        ranks.clone().max_by_key(|&rank| ranks.clone().filter(|&other| other == rank).count())
    }
}

/// The runs before a change, or those after it.
#[derive(Debug, Default)]
pub struct Side {
    pub(super) runs: usize,
    pub(super) rows: BTreeMap<Key, Series>,
    pub(super) busy: Series,
    /// For each run, all of its summary but the rows.
    pub(super) summaries: Vec<Summary>,
    /// For each run, how many calls it had and how many of them got no time.
    pub(super) calls: Vec<(u64, u64)>,
    pub(super) is_serialised: bool,
}

impl Side {
    /// Adds a run, summarised by name.
    pub fn add(&mut self, mut summary: Summary) {
        let (mut calls, mut missing, mut commands) = (0, 0, 0);
        for row in std::mem::take(&mut summary.rows) {
            let figures = Figures::of(&row);
            if row.kind != Kind::Zone {
                (calls, missing) = (calls + row.calls, missing + row.missing);
                self.is_serialised |= row.serialised > 0;
                commands += row.commands();
            }
            let key = Key { name: row.name, kind: row.kind, api: row.api };
            let series = self.rows.entry(key).or_default();
            (series.short_name, series.symbol) = (Some(row.short_name), row.symbol);
            series.runs.resize(self.runs, Figures::default());
            series.runs.push(figures);
        }
        summary.missing.retain(|missing| missing.reason != Missing::Empty);
        self.busy.short_name = Some("all GPU work".to_owned());
        let total_ns = summary.busy_ns;
        self.busy.runs.push(Figures { calls: commands, total_ns, ..Figures::default() });
        self.calls.push((calls, missing));
        self.summaries.push(summary);
        self.runs += 1;
    }

    /// A row in every run; it has no calls in those that lack it.
    pub(super) fn series(&self, key: &Key) -> Series {
        let mut series = self.rows.get(key).cloned().unwrap_or_default();
        series.runs.resize(self.runs, Figures::default());
        series
    }
}
