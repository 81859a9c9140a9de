//! The tables of a summary.

use super::grid::{Column, EXTRA, Page, Tone};
use crate::summary::weight;
use crate::text::{bytes, count, counted, duration, percent, quantity};
use crate::{GroupBy, Row, Summary};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::io::{self, Write};
use warpglass_trace::Kind;

/// Writes every table, each with its `top` longest rows.
pub fn write(page: &mut Page<impl Write>, summary: &Summary, top: usize) -> io::Result<()> {
    let mut rows: Vec<_> = summary.rows.iter().collect();
    rows.sort_by_key(|row| Reverse(weight(row)));
    let (zones, others): (Vec<_>, Vec<_>) =
        rows.into_iter().partition(|row| row.kind == Kind::Zone);
    for rows in [others, zones].iter().filter(|rows| !rows.is_empty()) {
        let (shown, rest) = rows.split_at(top.min(rows.len()));
        let is_zones = rows[0].kind == Kind::Zone;
        let mut shown = shown.to_vec();
        if summary.by == GroupBy::Zone {
            order_as_tree(&mut shown);
        }
        let paths = shown.iter().map(|row| &row.zones[..]).collect();
        let section = Section {
            summary,
            names: shown.iter().map(|row| name(row, &paths)).collect(),
            rows: shown,
        };
        let (heading, columns) = match summary.by {
            _ if is_zones => ("zone", section.zones()),
            GroupBy::Queue => ("queue", section.places()),
            GroupBy::Process => ("process", section.places()),
            GroupBy::Frame => ("frame", section.places()),
            _ => ("kernel or pass", section.kernels()),
        };
        page.blank()?;
        page.grid(heading, &section.names, columns.into_iter().flatten().collect())?;
        if !rest.is_empty() {
            let own_ns = |row: &&Row| row.self_ns.unwrap_or(row.total_ns - row.inside_pass_ns);
            let rest_ns = rest.iter().map(own_ns).fold(0, u64::saturating_add);
            let (rest, time) = (counted(rest.len() as u64, "more row"), duration(rest_ns));
            page.paragraph(
                "",
                Tone::Faint,
                &format!("and {rest} with {time}; --top {} shows all", rows.len()),
            )?;
        }
        section.write_counters(page)?;
    }
    Ok(())
}

struct Section<'a> {
    summary: &'a Summary,
    rows: Vec<&'a Row>,
    names: Vec<String>,
}

impl Section<'_> {
    fn figures(
        &self,
        heading: &str,
        expendable: u8,
        cell: impl Fn(&Row) -> Option<String>,
    ) -> Option<Column> {
        Column::figures(heading, expendable, self.rows.iter().map(|row| cell(row)))
    }

    fn times(
        &self,
        heading: &str,
        expendable: u8,
        ns: impl Fn(&Row) -> Option<u64>,
    ) -> Option<Column> {
        self.figures(heading, expendable, |row| ns(row).map(duration))
    }

    /// A count that is left out where it is zero.
    fn counts(&self, heading: &str, expendable: u8, value: impl Fn(&Row) -> u64) -> Option<Column> {
        self.figures(heading, expendable, |row| {
            Some(value(row)).filter(|&value| value > 0).map(count)
        })
    }

    /// Words that are left out if every row has the same.
    fn differences(
        &self,
        heading: &str,
        expendable: u8,
        cell: impl Fn(&Row) -> Option<String>,
    ) -> Option<Column> {
        let differ = self.rows.windows(2).any(|pair| cell(pair[0]) != cell(pair[1]));
        Column::words(heading, expendable, self.rows.iter().map(|row| cell(row))).filter(|_| differ)
    }

    fn work(&self) -> Option<Column> {
        self.figures("work", 7, |row| {
            row.work.map(|work| if moves_bytes(row) { bytes(work) } else { quantity(work as f64) })
        })
    }

    fn work_per_second(&self) -> Option<Column> {
        // Mapping often moves nothing, and would show petabytes a second.
        self.figures("work/s", 5, |row| {
            row.work_per_second
                .filter(|_| row.kind != Kind::Map)
                .map(|per_second| rate(row, per_second))
        })
    }

    fn kernels(&self) -> Vec<Option<Column>> {
        let is_by_shape = self.summary.by == GroupBy::Shape;
        vec![
            self.differences("kind", EXTRA + 1, |row| Some(row.kind.as_str().to_owned())),
            self.differences("api", EXTRA, |row| Some(row.api.to_string())),
            self.figures("grid", 2, |row| row.grid.filter(|_| is_by_shape).map(size)),
            self.figures("block", 3, |row| row.block.filter(|_| is_by_shape).map(size)),
            self.figures("share", 0, |row| {
                let share = percent(total(row)?, self.summary.total_ns);
                Some(if row.inside_pass_ns > 0 { format!("({share})") } else { share })
            }),
            self.times("total", 0, total),
            self.figures("calls", 0, |row| Some(count(row.calls))),
            self.counts("grouped", 3, |row| row.grouped),
            self.counts("missing", 1, |row| row.missing),
            self.times("mean", 1, |row| row.mean_ns),
            self.times("p50", 6, |row| row.p50_ns),
            self.times("p99", 4, |row| row.p99_ns),
            self.times("first", EXTRA + 2, |row| row.first_ns.filter(|_| row.timed() > 1)),
            self.work(),
            self.work_per_second(),
            self.figures("straggler", 4, |row| {
                let straggler = row.straggler?;
                let excess =
                    percent(straggler.total_ns - straggler.mean_total_ns, straggler.mean_total_ns);
                Some(format!("rank {} +{excess}", straggler.rank))
            }),
        ]
    }

    fn zones(&self) -> Vec<Option<Column>> {
        vec![
            self.differences("api", EXTRA, |row| Some(row.api.to_string())),
            self.times("total", 0, total),
            self.times("self", 2, |row| total(row).and(row.self_ns)),
            self.times("busy", 3, |row| total(row).and(Some(row.busy_ns))),
            self.figures("calls", 0, |row| Some(count(row.calls))),
            self.counts("missing", 1, |row| row.missing),
            self.times("mean", 1, |row| row.mean_ns),
            self.times("p50", 6, |row| row.p50_ns),
            self.times("p99", 4, |row| row.p99_ns),
            self.work(),
            self.work_per_second(),
        ]
    }

    fn places(&self) -> Vec<Option<Column>> {
        let by = self.summary.by;
        vec![
            self.differences("process", 2, |row| {
                row.process
                    .as_ref()
                    .filter(|_| by != GroupBy::Process)
                    .map(|process| process.label())
            }),
            self.differences("device", 5, |row| row.attributes.get("device").cloned()),
            self.differences("api", 4, |row| Some(row.api.to_string())),
            self.times("frame time", 0, |row| row.frame_ns),
            self.times("busy", 0, |row| Some(row.busy_ns)),
            self.figures("of wall", 3, |row| {
                (by != GroupBy::Frame).then(|| percent(row.busy_ns, self.summary.wall_ns))
            }),
            self.times("total", 1, |row| Some(row.total_ns)),
            self.figures("calls", 0, |row| Some(count(row.calls))),
            self.counts("missing", 1, |row| row.missing),
        ]
    }

    /// Writes the counters in as many tables as the width calls for.
    fn write_counters(&self, page: &mut Page<impl Write>) -> io::Result<()> {
        let measured =
            self.rows.iter().zip(&self.names).filter(|(row, _)| !row.counters.is_empty());
        let (rows, names): (Vec<&Row>, Vec<_>) =
            measured.map(|(row, name)| (*row, name.clone())).unzip();
        let mut tables: Vec<Vec<Column>> = Vec::new();
        let mut room = 0;
        for counter in &self.summary.counters {
            let cell = |row: &&Row| {
                row.counters.get(&counter.name).map(|&value| measurement(value, &counter.unit))
            };
            let Some(column) = Column::figures(&counter.name, 0, rows.iter().map(cell)) else {
                continue;
            };
            if column.width() > room {
                room = page.room_beside("counters", &names);
                tables.push(Vec::new());
            }
            room = room.saturating_sub(column.width());
            tables
                .last_mut()
                .into_iter()
                .zip([column])
                .for_each(|(table, column)| table.push(column));
        }
        tables.into_iter().try_for_each(|columns| {
            page.blank().and_then(|()| page.grid("counters", &names, columns))
        })
    }
}

/// A counter's value with its unit.
pub fn measurement(value: f64, unit: &str) -> String {
    match unit {
        "bytes" if value >= 0.0 => bytes(value as u64),
        "percent" => format!("{value:.1}%"),
        "nanoseconds" | "ns" if value >= 0.0 => duration(value as u64),
        "watts" => format!("{value:.0} W"),
        "" => quantity(value),
        _ if value.abs() < 1e4 && value.abs() >= 100.0 => format!("{value:.0} {unit}"),
        _ => format!("{} {unit}", quantity(value)),
    }
}

pub fn total(row: &Row) -> Option<u64> {
    (row.timed() > 0).then_some(row.total_ns)
}

pub fn moves_bytes(row: &Row) -> bool {
    [Kind::Copy, Kind::Fill, Kind::Map].iter().any(|kind| row.kind == *kind)
}

pub fn rate(row: &Row, per_second: f64) -> String {
    let mut text = quantity(per_second);
    if moves_bytes(row) {
        text.push_str(if text.contains(' ') { "B" } else { " B" });
    }
    text + "/s"
}

/// Such as `64×64`, without the ones at its end.
pub fn size(size: [u32; 3]) -> String {
    let used = size.iter().rposition(|&side| side != 1).map_or(1, |last| last + 1);
    size[..used].iter().map(u32::to_string).collect::<Vec<_>>().join("×")
}

/// `paths` are those of the zones that are shown.
fn name(row: &Row, paths: &FxHashSet<&[String]>) -> String {
    let name = if row.short_name.is_empty() { "\"\"" } else { &row.short_name };
    match (row.zones.split_last(), row.variant.as_deref()) {
        (Some((_, outer @ [_, ..])), _) => {
            if paths.contains(outer) {
                format!("{}{name}", "  ".repeat(outer.len().min(10)))
            } else {
                row.zones.join(" / ")
            }
        }
        // An unnamed shader has the hash of its code as both.
        (_, Some(variant)) if !variant.is_empty() && !name.ends_with(&format!(" {variant}")) => {
            format!("{name} [{variant}]")
        }
        _ => name.to_owned(),
    }
}

/// Puts each zone under the one round it; `rows` come longest first.
fn order_as_tree(rows: &mut [&Row]) {
    let places: FxHashMap<_, _> =
        rows.iter().enumerate().map(|(place, &row)| ((row.api, &row.zones[..]), place)).collect();
    rows.sort_by_cached_key(|row| {
        let path = (row.zones.len().min(1)..=row.zones.len())
            .filter_map(|depth| places.get(&(row.api, &row.zones[..depth])));
        path.copied().collect::<Vec<_>>()
    });
}
