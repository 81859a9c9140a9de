//! Sums that stand in for events.

use crate::*;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// Past these, further names share an [overflow](Total::overflow) row. Zones, whose names may hold a
/// frame number, get half.
const MAX_ROWS: usize = 8192;
const MAX_NAMES_BYTES: usize = 4 << 20;

const OVERFLOW_NAME: &str = "(other names)";

/// What a run adds up to, including events that [trimming](crate::Trimmer) has taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Totals {
    /// Longest total first, with zones after all others.
    pub rows: Vec<Total>,
    /// When the first GPU work started.
    pub first_ns: Option<u64>,
    /// From then to the last end.
    pub wall_ns: u64,
    /// Events that are in these totals and no longer in the trace.
    pub trimmed_events: u64,
    /// How many frames were presented.
    pub frames: u64,
    /// The sum of their times.
    pub frames_ns: u64,
    /// The longest.
    pub slowest_frame_ns: u64,
}

/// The executions of the kernels, passes or zones of one API, kind and name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Total {
    /// Their API.
    pub api: Api,
    /// What they are.
    pub kind: Kind,
    /// Their name as it was stored.
    pub name: String,
    /// Where the name came from.
    pub name_source: NameSource,
    /// The executions.
    pub calls: u64,
    /// Those that got no time.
    pub missing: u64,
    /// Those of the missing that a budget left out.
    pub not_sampled: u64,
    /// Those that were timed only inside a group, pass or submission, whose row holds the time.
    pub grouped: u64,
    /// The sum of the times of the rest.
    pub total_ns: u64,
    /// The same with each time divided by its [chance](Span::chance).
    pub estimated_ns: u64,
    /// What bounds the error of an estimate.
    pub sampled: Sampled,
    /// The longest interval that covers one execution.
    pub max_ns: Option<u64>,
    /// Threads launched, vertices drawn or bytes copied, if known of all executions.
    pub work: Option<u64>,
    /// Whether it gathers all names past the limit on rows.
    pub overflow: bool,
}

/// Sums over the submissions that were timed by chance. With the chance p, a submission stands for
/// w = (1 - p) / p others; y is a row's time in it, and n its calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sampled {
    /// How many held the row.
    pub submissions: u64,
    /// The sum of wy.
    pub ns: f64,
    /// The sum of wn.
    pub calls: f64,
    /// The sums of y², yn and n², each times w² + w.
    pub squares: [f64; 3],
    /// The last submission, with its y and n so far.
    last: (Option<u64>, f64, f64),
}

impl Sampled {
    fn add(&mut self, span: &Span<'_, HostNs>, ns: u64, calls: u64) {
        if span.chance >= 1.0 || span.time == Err(Missing::NotSampled) {
            return;
        }
        if span.submission.is_none() || span.submission != self.last.0 {
            (self.submissions, self.last) =
                (self.submissions.saturating_add(1), (span.submission, 0.0, 0.0));
        }
        let (weight, ns, calls) = (1.0 / f64::from(span.chance) - 1.0, ns as f64, calls as f64);
        let products = |(_, y, n): (_, f64, f64)| [y * y, y * n, n * n];
        let before = products(self.last);
        self.last = (span.submission, self.last.1 + ns, self.last.2 + calls);
        (self.ns, self.calls) = (self.ns + weight * ns, self.calls + weight * calls);
        for ((sum, now), before) in self.squares.iter_mut().zip(products(self.last)).zip(before) {
            *sum += weight * (weight + 1.0) * (now - before);
        }
    }
}

impl Total {
    fn count(&mut self, calls: u64, launch: &Launch, missing: Option<Missing>) {
        add(&mut self.calls, calls);
        add(&mut self.missing, if missing.is_some() { calls } else { 0 });
        add(&mut self.not_sampled, if missing == Some(Missing::NotSampled) { calls } else { 0 });
        self.work = self.work.zip(launch.work).map(|(sum, work)| sum.saturating_add(work));
    }
}

fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

/// Adds the events of one stream after another to [`Totals`].
pub struct Adder<'a> {
    totals: &'a mut Totals,
    rows: FxHashMap<(Api, Kind), FxHashMap<String, usize>>,
    names_bytes: usize,
    /// For the current stream.
    kernel_rows: FxHashMap<(Api, KernelId), usize>,
    /// Labels that its process also timed as zones of the library, whose own spans count instead.
    superseded: FxHashSet<&'a str>,
}

impl<'a> Adder<'a> {
    pub fn new(totals: &'a mut Totals) -> Self {
        let mut rows = FxHashMap::<_, FxHashMap<_, _>>::default();
        for (index, row) in totals.rows.iter().enumerate() {
            rows.entry((row.api, row.kind)).or_default().insert(row.name.clone(), index);
        }
        let names_bytes = totals.rows.iter().map(|row| row.name.len()).sum();
        let (kernel_rows, superseded) = Default::default();
        Self { totals, rows, names_bytes, kernel_rows, superseded }
    }

    /// Says which of a trace's streams the next events are from.
    pub fn begin(&mut self, catalog: &Catalog, all: &'a [Catalog]) {
        let own = catalog.process();
        let libraries = all.iter().filter(|other| {
            let other = other.process();
            (own.origin, other.origin) == (Origin::Agent, Origin::Library)
                && (own.pid, &own.host) == (other.pid, &other.host)
        });
        let zones = libraries.flat_map(Catalog::kernels).filter(|zone| zone.kind == Kind::Zone);
        self.superseded = zones.map(|zone| zone.name.as_str()).collect();
        self.kernel_rows.clear();
    }

    pub fn add(&mut self, catalog: &Catalog, event: Event<'_>) {
        match event {
            Event::Span(span) => self.span(catalog, span),
            Event::Frame(frame) => {
                let (totals, ns) = (&mut *self.totals, frame.time.duration_ns());
                add(&mut totals.frames, 1);
                add(&mut totals.frames_ns, ns);
                totals.slowest_frame_ns = totals.slowest_frame_ns.max(ns);
            }
            Event::Host(_) | Event::Sample(_) => {}
        }
    }

    /// Puts the rows in order.
    pub fn finish(self) {
        let rank = |row: &Total| (row.kind == Kind::Zone, !row.estimated_ns, !row.calls);
        self.totals.rows.sort_by(|a, b| (rank(a), &a.name).cmp(&(rank(b), &b.name)));
    }

    fn span(&mut self, catalog: &Catalog, span: &Span<'_, HostNs>) {
        if let Ok(time) = span.time {
            let totals = &mut *self.totals;
            let last = totals.first_ns.map_or(0, |first| first.saturating_add(totals.wall_ns));
            let first = totals.first_ns.unwrap_or(u64::MAX).min(time.start.0);
            (totals.first_ns, totals.wall_ns) =
                (Some(first), last.max(time.end.0).saturating_sub(first));
        }
        let api = catalog.queue(span.queue).api;
        let row = match (span.kind, span.kernel) {
            (Kind::Submit, _) if span.members.is_empty() => return,
            (Kind::Zone, _) | (_, None) => match catalog.name_of(span) {
                name if self.superseded.contains(name) => return,
                name => self.row(api, Kind::Zone, name, NameSource::Label),
            },
            (_, Some(kernel)) => self.kernel_row(catalog, api, kernel),
        };
        let is_container =
            matches!(span.kind, Kind::Group | Kind::Pass | Kind::Zone | Kind::Submit);
        let is_one = is_container && span.time != Err(Missing::InFlight);
        let (row, calls) = (&mut self.totals.rows[row], if is_one { 1 } else { span.count.into() });
        row.count(calls, &span.launch, span.time.err());
        row.sampled.add(span, span.time.map_or(0, Interval::duration_ns), calls);
        if let Ok(ns) = span.time.map(Interval::duration_ns) {
            add(&mut row.total_ns, ns);
            add(&mut row.estimated_ns, (ns as f64 / f64::from(span.chance)).round() as u64);
            row.max_ns = row.max_ns.max((calls == 1).then_some(ns));
        }
        for member in span.members {
            let row = self.kernel_row(catalog, api, member.kernel);
            let row = &mut self.totals.rows[row];
            row.count(member.count.into(), &member.launch, span.time.err());
            row.sampled.add(span, 0, member.count.into());
            add(&mut row.grouped, if span.time.is_ok() { member.count.into() } else { 0 });
        }
    }

    fn kernel_row(&mut self, catalog: &Catalog, api: Api, id: KernelId) -> usize {
        if let Some(&row) = self.kernel_rows.get(&(api, id)) {
            return row;
        }
        let kernel = catalog.kernel(id);
        let row = self.row(api, kernel.kind, &kernel.name, kernel.name_source);
        if (id.0 as usize) < catalog.kernels().len() {
            self.kernel_rows.insert((api, id), row);
        }
        row
    }

    fn row(&mut self, api: Api, kind: Kind, name: &str, name_source: NameSource) -> usize {
        let (by_name, rows) = (self.rows.entry((api, kind)).or_default(), &mut self.totals.rows);
        if let Some(&row) = by_name.get(name) {
            return row;
        }
        let share = if kind == Kind::Zone { 2 } else { 1 };
        let overflow =
            rows.len() >= MAX_ROWS / share || self.names_bytes >= MAX_NAMES_BYTES / share;
        let (name, name_source) =
            if overflow { (OVERFLOW_NAME, NameSource::Other) } else { (name, name_source) };
        *by_name.entry(name.to_owned()).or_insert_with(|| {
            self.names_bytes += name.len();
            let (name, work) = (name.to_owned(), Some(0));
            rows.push(Total { api, kind, name, name_source, work, overflow, ..Total::default() });
            rows.len() - 1
        })
    }
}
