//! The tables of a summary.

use super::Extent;
use super::columns::{self, Table};
use super::cut::fit;
use super::figures::{self, marked, whole};
use super::grid::{Column, Page, Tone};
use super::remarks::NAME_COLUMNS;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};
use warpglass_analysis::summary::weight;
use warpglass_analysis::text::{count, counted, duration};
use warpglass_analysis::why::Limit;
use warpglass_analysis::{GroupBy, Row, Summary};
use warpglass_trace::{Counter, Kind};

/// The attributes of a kernel that its compiler gave begin with this.
const COMPILER: &str = "compiler-";

/// These come free with every CUDA kernel, so they are shown only beside counters.
const LAUNCH_FACTS: [&str; 4] =
    ["registers", "local-bytes", "theoretical-occupancy", "occupancy-limit"];

/// The width that one frame of a stack may take.
const FRAME_COLUMNS: usize = 120;

/// The rows of a table in the short form of the plain summary, of zones there, and of any other table.
const BRIEF_ROWS: usize = 10;
const BRIEF_ZONES: usize = 5;
const ROWS: usize = 20;

/// Writes every table, each with its longest rows. Where there are steps, the steady ones rank them.
pub fn write(page: &mut Page<impl Write>, summary: &Summary, extent: Extent) -> io::Result<()> {
    let mut rows: Vec<_> = summary.rows.iter().collect();
    let per_step = |row: &Row| super::figures::per_step_ns(row).max(row.host_per_step_ns);
    rows.sort_by_key(|row| {
        Reverse((per_step(row), weight(row).0.max(row.host_ns.unwrap_or(0)), weight(row)))
    });
    let (zones, others): (Vec<_>, Vec<_>) =
        rows.into_iter().partition(|row| row.kind == Kind::Zone);
    let (warm_up, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|row| row.warm_up_only);
    let is_brief = summary.by == GroupBy::Name && !extent.has_details;
    // Counters and verdicts are shown with their rows, and were asked for.
    let lists_warm_up =
        !is_brief || extent.top.is_some() || !summary.counters.is_empty() || others.is_empty();
    for rows in [others, warm_up, zones].iter().filter(|rows| !rows.is_empty()) {
        let is_zones = rows[0].kind == Kind::Zone;
        let is_warm_up = rows[0].warm_up_only && !is_zones;
        if is_warm_up && !lists_warm_up {
            let ns = rows.iter().map(|row| row.own_ns()).fold(0, u64::saturating_add);
            let (all, longest) = (counted(rows.len() as u64, "row"), fit(&rows[0].short_name, 40));
            page.paragraph(
                "",
                Tone::Faint,
                &format!(
                    "only in warm-up: {all} with {}, such as {longest}; --details lists them",
                    duration(ns)
                ),
            )?;
            continue;
        }
        let usual = if !is_brief {
            ROWS
        } else if is_zones {
            BRIEF_ZONES
        } else {
            BRIEF_ROWS
        };
        let (shown, rest) = rows.split_at(extent.top.unwrap_or(usual).min(rows.len()));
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
        let (heading, table) = match summary.by {
            _ if is_zones => ("zone", Table::Zones),
            _ if is_warm_up => ("only in warm-up", Table::Kernels),
            GroupBy::Step => ("step", Table::Steps),
            GroupBy::Host => ("host call, zone or function", Table::Host),
            GroupBy::Caller => ("caller", Table::Callers),
            GroupBy::Operator => ("operator", Table::Operators),
            GroupBy::Module => ("module", Table::Modules),
            GroupBy::Queue => ("queue", Table::Places),
            GroupBy::Process => ("process", Table::Places),
            GroupBy::Frame => ("frame", Table::Places),
            _ => ("kernel or pass", Table::Kernels),
        };
        page.blank()?;
        page.grid(heading, &section.names, section.columns(table))?;
        if !rest.is_empty() {
            let (count, time) =
                (counted(rest.len() as u64, "more row"), time_of_rest(summary, rest, table));
            let text =
                format!("and {count}{}; --top {} shows all", time.unwrap_or_default(), rows.len());
            page.paragraph("", Tone::Faint, &text)?;
        }
        if extent.has_details {
            section.write_stacks(page)?;
        }
        section.write_verdicts(page)?;
        section.write_counters(page)?;
        section.write_compiler_statistics(page)?;
    }
    Ok(())
}

/// Such as ` with 3.20 ms a step`, for the rows that a table leaves out.
fn time_of_rest(summary: &Summary, rest: &[&Row], table: Table) -> Option<String> {
    let sum =
        |ns: &dyn Fn(&Row) -> u64| rest.iter().map(|row| ns(row)).fold(0, u64::saturating_add);
    let per_step =
        sum(&|row| row.per_step.filter(|_| row.inside_pass_ns == 0).map_or(0, |own| own.ns));
    let own_ns = |row: &Row| match row.self_ns {
        Some(ns) => whole(row, ns).map_or(0, |(ns, _)| ns),
        None => row.own_ns(),
    };
    match table {
        // These nest or overlap, so their sum would mean nothing.
        Table::Host | Table::Steps | Table::Modules => None,
        Table::Zones if rest.iter().any(|row| row.host_ns.is_some()) => None,
        Table::Kernels | Table::Callers | Table::Operators if per_step > 0 => Some(format!(
            " with {} a {}",
            duration(per_step),
            summary.steps.as_ref()?.source.noun()
        )),
        _ if sum(&own_ns) == 0 => None,
        _ => Some(format!(
            " with {}",
            marked(rest.iter().any(|row| row.estimate.is_some()), duration(sum(&own_ns)))
        )),
    }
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

    /// The columns of `table` that have something to say of these rows.
    fn columns(&self, table: Table) -> Vec<Column> {
        let column = |(declared, heading, cell): (&columns::Column, _, columns::CellOf)| {
            let &(_, expendable) = declared.tables.iter().find(|(within, _)| *within == table)?;
            let texts = self.rows.iter().map(|row| Some(cell(self.summary, row)?.1));
            let (texts, heading) =
                (Vec::from_iter(texts), &columns::heading(self.summary, heading));
            if !declared.is_words {
                return Column::figures(heading, expendable, texts.into_iter());
            }
            let differ = texts.windows(2).any(|pair| pair[0] != pair[1]);
            Column::words(heading, expendable, texts.into_iter())
                .filter(|_| differ || !declared.is_label)
        };
        columns::shown().filter_map(column).collect()
    }

    /// Those of its rows that `has` holds for.
    fn only(&self, has: impl Fn(&Row) -> bool) -> Self {
        let kept = self.rows.iter().zip(&self.names).filter(|(row, _)| has(row));
        let (rows, names) = kept.map(|(row, name)| (*row, name.clone())).unzip();
        Self { summary: self.summary, rows, names }
    }

    fn write_stacks(&self, page: &mut Page<impl Write>) -> io::Result<()> {
        for (row, stack) in self.rows.iter().filter_map(|row| Some((row, row.stack.as_ref()?))) {
            page.blank()?;
            page.paragraph("", Tone::Heading, &format!("the main stack of {}", row.name))?;
            for entry in &stack.frames {
                let tone = if entry.is_own { Tone::Plain } else { Tone::Faint };
                page.paragraph("  ", tone, &fit(&entry.to_string(), FRAME_COLUMNS))?;
            }
            if let Some(cut) = stack.cut {
                page.paragraph("  ", Tone::Faint, &format!("(cut: {cut})"))?;
            }
        }
        Ok(())
    }

    fn write_verdicts(&self, page: &mut Page<impl Write>) -> io::Result<()> {
        let judged = self.rows.iter().zip(&self.names);
        let judged = judged.filter_map(|(row, name)| Some((row.why.as_ref()?, name)));
        for (place, (why, name)) in judged.enumerate() {
            if place == 0 {
                page.blank()?;
                page.paragraph("", Tone::Heading, "what limits each kernel")?;
            }
            let name = fit(name, NAME_COLUMNS);
            page.paragraph("", Tone::Plain, &format!("{name}: {}", figures::limit(why)))?;
            page.paragraph("  ", Tone::Faint, &why.evidence())?;
            let caution =
                why.caution().filter(|_| !matches!(why.limit, Limit::TooSmall | Limit::Unmeasured));
            caution.iter().try_for_each(|text| page.paragraph("  ", Tone::Faint, text))?;
            why.causes
                .iter()
                .try_for_each(|it| page.paragraph("  ", Tone::Warning, &it.with_line()))?;
        }
        Ok(())
    }

    fn write_counters(&self, page: &mut Page<impl Write>) -> io::Result<()> {
        let (section, counters) =
            (self.only(|row| !row.measured.is_empty()), &self.summary.counters);
        let values = |counter: &Counter| {
            section.figures(&counter.name, 0, |row| Some(figures::counter(row, counter)?.1))
        };
        let cautions = [
            section.figures("measured", 0, |row| figures::measured(row, counters.iter())),
            section.figures("serialised", 0, |row| {
                (row.serialised > 0).then(|| count(row.serialised))
            }),
        ];
        page.grids("counters", &section.names, counters.iter().map(values).chain(cautions))
    }

    fn write_compiler_statistics(&self, page: &mut Page<impl Write>) -> io::Result<()> {
        let is_shown = |key: &String| {
            key.starts_with(COMPILER)
                || (!self.summary.counters.is_empty() && LAUNCH_FACTS.contains(&key.as_str()))
        };
        let section = self.only(|row| row.attributes.keys().any(is_shown));
        let keys = section.rows.iter().flat_map(|row| row.attributes.keys());
        let columns =
            BTreeSet::from_iter(keys.filter(|key| is_shown(key))).into_iter().map(|key| {
                let heading = key.strip_prefix(COMPILER).unwrap_or(key);
                section.figures(heading, 0, |row| row.attributes.get(key).cloned())
            });
        page.grids("compiled", &section.names, columns)
    }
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
        _ => figures::with_inputs(name, row),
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
