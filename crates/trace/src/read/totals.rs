//! Adding events to the totals of a flight recording.

use super::catalog::Catalog;
use crate::totals::add;
use crate::{
    Api, Event, HostNs, Interval, KernelId, Kind, Marks, NameSource, Origin, Span, Total, Totals,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Past these, further names share an [overflow](Total::overflow) row. Zones, whose names may hold a
/// frame number, get half.
const MAX_ROWS: usize = 8192;
const MAX_NAMES_BYTES: usize = 4 << 20;

const OVERFLOW_NAME: &str = "(other names)";

/// Adds the events of one stream after another to [`Totals`].
pub struct TotalsBuilder<'a> {
    totals: &'a mut Totals,
    rows: FxHashMap<(Api, Kind), FxHashMap<String, usize>>,
    names_bytes: usize,
    /// For the current stream.
    kernel_rows: FxHashMap<(Api, KernelId), usize>,
    /// Labels that its process also timed as zones of the library, whose own spans count instead.
    superseded: FxHashSet<&'a str>,
}

impl<'a> TotalsBuilder<'a> {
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
        let libraries = all.iter().filter(|other| {
            (catalog.process().origin, other.process().origin) == (Origin::Agent, Origin::Library)
                && catalog.process_key() == other.process_key()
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
            Event::Host(_) | Event::Sample(_) | Event::Memory(_) | Event::Thread(_) => {}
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
        let (row, calls) = (&mut self.totals.rows[row], span.calls());
        row.count(calls, &span.launch, span.time.err());
        let mut repeated_ns = 0;
        if span.kind == Kind::Zone {
            let queue = catalog.process().started.0.rotate_left(24) ^ u64::from(span.queue.0);
            repeated_ns = row.nested.close(queue, span);
            add(&mut row.recursive_ns, repeated_ns);
        }
        let new_ns = span.time.map_or(0, Interval::duration_ns) - repeated_ns;
        row.sampled.add(span, new_ns, calls);
        if let Ok(ns) = span.time.map(Interval::duration_ns) {
            add(&mut row.total_ns, new_ns);
            if span.marks.contains(Marks::INSIDE_PASS) {
                add(&mut row.inside_pass_ns, ns);
            }
            add(&mut row.estimated_ns, (new_ns as f64 / f64::from(span.chance)).round() as u64);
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
