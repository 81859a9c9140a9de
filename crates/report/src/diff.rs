//! Writing a comparison for a terminal, a program or a pull request. The page for it is in `html`.

use crate::render::Terminal;
use crate::render::figures::{marked, measurement};
use crate::render::grid::{Column, Page, Tone};
use std::io::{self, Write};
use warpglass_analysis::diff::{Change, Diff, Metric, Status, Verdict};
use warpglass_analysis::text::{bytes, count, counted, duration, fitted, printable};

/// The most objections that are spelt out.
const OBJECTIONS: usize = 12;

/// The width that a name may take outside a terminal's table.
const NAME_COLUMNS: usize = 120;

/// Writes all of `diff` as one JSON object.
pub fn json(diff: &Diff, mut out: impl Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut out, diff)?;
    writeln!(out)
}

/// Writes the `top` largest changes for a terminal.
pub fn table(diff: &Diff, top: usize, terminal: Terminal, out: impl Write) -> io::Result<()> {
    let (mut page, view) = (Page::new(out, terminal), View::of(diff, top));
    page.paragraph("", Tone::Heading, &view.headline)?;
    page.paragraph("", Tone::Plain, &view.scope)?;
    page.blank()?;
    let names: Vec<_> = view.rows.iter().map(|row| row.short_name.clone()).collect();
    let columns = view.fields.iter().filter_map(|field| {
        let column = if field.is_text { Column::words } else { Column::figures };
        column(field.heading, field.expendable, view.rows.iter().copied().map(field.cell))
    });
    page.grid("name", &names, columns.collect())?;
    view.rest.iter().try_for_each(|rest| page.paragraph("", Tone::Faint, rest))?;
    if !(view.objections.is_empty() && view.remarks.is_empty()) {
        page.blank()?;
    }
    view.objections.iter().try_for_each(|text| page.paragraph("! ", Tone::Warning, text))?;
    view.remarks.iter().try_for_each(|text| page.paragraph("- ", Tone::Plain, text))?;
    page.flush()
}

/// Writes the `top` largest changes as GitHub's Markdown.
pub fn markdown(diff: &Diff, top: usize, mut out: impl Write) -> io::Result<()> {
    let view = View::of(diff, top);
    writeln!(out, "### {}\n", inert(&view.headline))?;
    view.objections.iter().try_for_each(|text| writeln!(out, "- {}", inert(text)))?;
    let gap = if view.objections.is_empty() { "" } else { "\n" };
    write!(out, "{gap}{}\n\n| name |", view.scope)?;
    view.fields.iter().try_for_each(|field| write!(out, " {} |", field.heading))?;
    write!(out, "\n|---|")?;
    let alignment = |field: &Field| if field.is_text { "---|" } else { "--:|" };
    writeln!(out, "{}", String::from_iter(view.fields.iter().map(|field| alignment(field))))?;
    for &row in &view.rows {
        write!(out, "| {} |", inert(&fitted(&row.short_name, NAME_COLUMNS)))?;
        let mut cells =
            view.fields.iter().map(|field| (field, (field.cell)(row).unwrap_or_default()));
        cells.try_for_each(|(field, cell)| write!(out, " {} |", inert_cell(field, &cell)))?;
        writeln!(out)?;
    }
    view.rest.iter().chain(&view.remarks).try_for_each(|text| writeln!(out, "\n{}", inert(text)))
}

/// Words may be the user's. Figures are ours, and only their `~` means something in Markdown.
fn inert_cell(field: &Field, cell: &str) -> String {
    if field.is_text { inert(cell) } else { cell.replace('~', "\\~") }
}

/// `text` with everything that Markdown, or GitHub's links and mentions, would act on defused.
fn inert(text: &str) -> String {
    let mut safe = String::new();
    for (index, c) in printable(text).char_indices() {
        match c {
            // These act after escapes are undone, but not across a comment.
            '@' | '#' | ':' => safe.extend([c.to_string().replace('#', "\\#"), "<!---->".into()]),
            '-' | '+' | '=' if index == 0 => safe.extend(['\\', c]),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' | '!' => {
                safe.extend(['\\', c]);
            }
            _ => safe.push(c),
        }
    }
    safe.replace("<!----> ", " ")
}

/// What every form for people shows.
pub(crate) struct View<'a> {
    pub headline: String,
    pub scope: String,
    pub objections: Vec<String>,
    pub remarks: Vec<String>,
    pub fields: Vec<&'static Field>,
    /// The steps and all GPU work, and then the kernels, passes and zones.
    pub rows: Vec<&'a Change>,
    pub rest: Option<String>,
}

impl<'a> View<'a> {
    pub fn of(diff: &'a Diff, top: usize) -> Self {
        let objects = |row: &Change| !row.reasons.is_empty();
        let is_listed =
            |row: &&Change| objects(row) || !(row.outside_steps || row.family.is_some());
        let listed = Vec::from_iter(diff.rows.iter().filter(is_listed));
        let shown = (0..).zip(&listed).filter(|(index, row)| *index < top || objects(row));
        let shown = Vec::from_iter(shown.map(|(_, &row)| row));
        let rest = Some(listed.len() - shown.len()).filter(|&rest| rest > 0).map(|rest| {
            let (rest, all) = (counted(rest as u64, "more row"), listed.len());
            format!("and {rest} with smaller effects; --top {all} shows all")
        });
        let overall = diff.step.iter().chain(&diff.other_steps).chain([&diff.busy]);
        let rows = Vec::from_iter(overall.chain(shown));
        let mut objecting: Vec<_> = rows.iter().filter(|row| objects(row)).collect();
        objecting.sort_by_key(|row| std::cmp::Reverse(row.verdict));
        let sentences = objecting.iter().map(|row| {
            format!("{}: {}.", fitted(&row.short_name, NAME_COLUMNS), row.reasons.join("; "))
        });
        let memory = diff.memory.iter().flat_map(|memory| &memory.reasons);
        let memory = memory.map(|reason| format!("peak memory: {reason}."));
        let mut objections: Vec<_> =
            diff.doubts.iter().cloned().chain(memory).chain(sentences).collect();
        if let more @ 1.. = objections.len().saturating_sub(OBJECTIONS) {
            objections.truncate(OBJECTIONS);
            objections.push(format!("And {more} more; --format json lists them."));
        }
        let [base, new] = [diff.base_runs, diff.new_runs].map(|runs| counted(runs as u64, "run"));
        let times = match diff.metric {
            Metric::Step => format!("those of one steady {}", noun(diff)),
            Metric::Total => "totals for a run".to_owned(),
            metric => format!("the {} of single calls, and a total for all work", metric.as_str()),
        };
        let has_cells = |field: &&Field| rows.iter().any(|row| (field.cell)(row).is_some());
        Self {
            headline: headline(diff),
            scope: format!("{base} before and {new} after. Times are {times}."),
            objections,
            remarks: (rows.iter().copied().filter_map(counters).take(OBJECTIONS))
                .chain(memory_change(diff))
                .chain(diff.remarks.iter().cloned())
                .collect(),
            fields: FIELDS.iter().filter(has_cells).collect(),
            rows,
            rest,
        }
    }
}

/// A sentence on the counters of a row that changed.
fn counters(row: &Change) -> Option<String> {
    let changed = row.counters.iter().filter(|counter| counter.changed).map(|counter| {
        let [base, new] =
            [counter.base, counter.new].map(|value| measurement(value, &counter.unit));
        format!("{} {base} → {new}", fitted(&counter.name, NAME_COLUMNS))
    });
    let list = changed.take(OBJECTIONS).reduce(|list, next| format!("{list}, {next}"))?;
    Some(format!("In a call of {}: {list}.", fitted(&row.short_name, NAME_COLUMNS)))
}

fn memory_change(diff: &Diff) -> Option<String> {
    let memory = diff.memory.as_ref()?;
    let [base, new] = [memory.base_bytes?, memory.new_bytes?].map(bytes);
    (base != new).then(|| format!("Peak memory went from {base} to {new}."))
}

/// What the runs' steps are called.
fn noun(diff: &Diff) -> &str {
    diff.step.as_ref().and_then(|step| step.name.split(' ').next()).unwrap_or("step")
}

/// The verdict, and what got faster or slower by how much.
fn headline(diff: &Diff) -> String {
    let verdict = match diff.verdict {
        Some(Verdict::CannotTell) if !diff.doubts.is_empty() => return "Cannot tell".to_owned(),
        Some(Verdict::Regression) => "Regression: ",
        Some(Verdict::CannotTell) => "Cannot tell: ",
        Some(Verdict::Pass) => "No regression: ",
        None => "",
    };
    let (main, subject) = match &diff.step {
        Some(step) => (step, format!("a {}", noun(diff))),
        None => (&diff.busy, diff.busy.name.clone()),
    };
    let compared = diff.rows.iter().filter(|row| !row.outside_steps && row.family.is_none());
    let moved = compared.clone().find(|row| !matches!(row.status, Status::Same | Status::Untimed));
    let failed = diff.other_steps.iter().chain(&diff.rows).chain([&diff.busy]);
    let failed = failed
        .filter(|row| !std::ptr::eq(*row, main))
        .find(|row| row.verdict == Some(Verdict::Regression));
    // Where the step's own time moved, a row that moved the other way is no part of the answer.
    let agrees =
        |row: &&Change| main.status == Status::Same || (row.effect_ns > 0) == (main.effect_ns > 0);
    let row = failed.or(moved.filter(agrees)).and_then(|row| {
        let name = fitted(&row.short_name, 60);
        // A row may be over its budget though it has not grown.
        match row.reasons.first().filter(|_| !matches!(row.status, Status::Grew | Status::Appeared))
        {
            Some(reason) => Some(format!("{name}: {reason}")),
            None => movement(&name, row),
        }
    });
    let memory = diff.memory.as_ref().filter(|memory| memory.verdict == Some(Verdict::Regression));
    let mut parts = [movement(&subject, main), row, memory.map(|_| "peak memory grew".to_owned())];
    // What failed comes before what did not change.
    if main.status == Status::Same
        && main.verdict != diff.verdict
        && diff.verdict == Some(Verdict::Regression)
    {
        parts.rotate_left(1);
    }
    let text = Vec::from_iter(parts.into_iter().flatten()).join("; ");
    let mut headline =
        format!("{verdict}{}", if text.is_empty() { "no work has a time" } else { &text });
    if let Some(first) = headline.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    headline
}

/// Such as `a step is 20.0% slower (40.0 ms → 48.0 ms)`.
fn movement(subject: &str, row: &Change) -> Option<String> {
    let [base, new] =
        [row.base_ns, row.new_ns].map(|ns| Some(marked(row.estimated, duration(ns?))));
    let by = |direction| match row.change_percent {
        Some(percent) => format!("is {:.1}% {direction}", percent.abs()),
        None => format!("is {direction}"),
    };
    let words = match row.status {
        Status::Grew => by("slower"),
        Status::Shrank => by("faster"),
        Status::Same => "shows no clear change".to_owned(),
        Status::Appeared => return Some(format!("{subject} is new ({})", new?)),
        Status::Vanished => return Some(format!("{subject} is gone ({})", base?)),
        Status::Untimed => return None,
    };
    Some(format!("{subject} {words} ({} → {})", base?, new?))
}

/// A column beside the names.
pub(crate) struct Field {
    pub heading: &'static str,
    pub is_text: bool,
    /// As for a [`Column`].
    expendable: u8,
    pub cell: fn(&Change) -> Option<String>,
    /// What a figure is sorted by.
    pub value: fn(&Change) -> Option<f64>,
}

impl Field {
    const fn by(self, value: fn(&Change) -> Option<f64>) -> Self {
        Self { value, ..self }
    }
}

const fn figures(heading: &'static str, rank: u8, cell: fn(&Change) -> Option<String>) -> Field {
    Field { heading, is_text: false, expendable: rank, cell, value: |_| None }
}

const fn words(heading: &'static str, rank: u8, cell: fn(&Change) -> Option<String>) -> Field {
    Field { heading, is_text: true, expendable: rank, cell, value: |_| None }
}

static FIELDS: [Field; 10] = [
    words("kind", 5, |row| Some(row.kind.as_str()).filter(|&kind| kind != "other").map(Into::into)),
    figures("base", 2, |row| Some(marked(row.estimated, duration(row.base_ns?))))
        .by(|row| Some(row.base_ns? as f64)),
    figures("new", 1, |row| Some(marked(row.estimated, duration(row.new_ns?))))
        .by(|row| Some(row.new_ns? as f64)),
    figures("change", 0, |row| {
        let sign = |ns| if ns < 0 { '-' } else { '+' };
        row.change_ns.map(|ns| format!("{}{}", sign(ns), duration(ns.unsigned_abs())))
    })
    .by(|row| Some(row.change_ns? as f64)),
    figures("%", 0, |row| row.change_percent.map(|percent| format!("{percent:+.1}%")))
        .by(|row| row.change_percent),
    figures("noise", 3, |row| {
        let base = row.base_ns.filter(|&ns| ns > 0)?;
        Some(format!("±{:.1}%", 100.0 * row.noise_ns? as f64 / base as f64))
    })
    .by(|row| Some(row.noise_ns? as f64 / row.base_ns?.max(1) as f64)),
    figures("calls", 4, |row| {
        let in_a_step = |calls: Option<f64>| Some(format!("{}", (calls? * 10.0).round() / 10.0));
        let base = in_a_step(row.base_step_calls).unwrap_or_else(|| count(row.base_calls));
        let new = in_a_step(row.new_step_calls).unwrap_or_else(|| count(row.new_calls));
        // Which steps the calls without a time were in is not known.
        (row.status != Status::Untimed)
            .then(|| if base == new { base } else { format!("{base} → {new}") })
    })
    .by(|row| row.new_step_calls.or(Some(row.new_calls as f64))),
    words("paired with", 1, |row| row.paired_with.as_ref().map(|name| fitted(name, 40))),
    figures("straggler", 6, |row| row.straggler_rank.map(|rank| format!("rank {rank}")))
        .by(|row| row.straggler_rank.map(f64::from)),
    words("outcome", 0, |row| {
        let word = match (row.verdict, row.status) {
            (Some(Verdict::Regression), _) => "REGRESSION",
            (Some(Verdict::CannotTell), _) => "cannot tell",
            (_, Status::Grew) => "grew",
            (_, Status::Shrank) => "shrank",
            (_, Status::Appeared) => "appeared",
            (_, Status::Vanished) => "vanished",
            (_, Status::Same) => "same",
            (_, Status::Untimed) => "no time",
        };
        Some(word.to_owned())
    }),
];
