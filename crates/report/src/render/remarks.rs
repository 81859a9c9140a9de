//! What the reader of a summary should know, as sentences.

use super::cut::fit;
use super::modes;
use warpglass_analysis::summary::{Bound, InFlight};
use warpglass_analysis::text::{counted, duration, fitted, percent};
use warpglass_analysis::{GroupBy, Row, Summary};
use warpglass_trace::{Api, Kind, Missing, NameSource};

/// The most remarks of one sort.
const MOST_OF_A_SORT: usize = 12;

/// The width that a name may take in a sentence.
pub(super) const NAME_COLUMNS: usize = 60;

/// The codes of notes that only name a mode, which the user asked for and need not be warned of.
const MODE_NOTES: [&str; 3] = ["budget", "shader-clock", "lines"];

/// A sentence about a summary. It may hold users' text.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Remark {
    /// Whether it casts doubt on the figures.
    pub is_warning: bool,
    /// Whether the short form of a summary leaves it out.
    pub is_detail: bool,
    /// The sentence.
    pub text: String,
}

/// Everything that is missing, dropped or distorted, and then advice.
pub fn remarks(summary: &Summary) -> Vec<Remark> {
    let damage =
        limited(summary.damage.iter().map(|damage| format!("The trace is incomplete: {damage}.")));
    let losses = limited(
        summary
            .losses
            .iter()
            .map(|loss| format!("{} dropped: {}.", counted(loss.count, "event"), loss.reason)),
    );
    let is_intended = |reason| matches!(reason, Missing::Empty | Missing::NotSampled);
    let missing = summary.missing.iter().filter(|missing| !is_intended(missing.reason));
    let missing = missing.map(|missing| {
        let noun = if missing.reason == Missing::Unclosed { "zone" } else { "call" };
        format!("No time for {}: {}.", counted(missing.count, noun), missing.reason)
    });
    let notes = |names_mode: bool| {
        let notes =
            summary.notes.iter().filter(|note| MODE_NOTES.contains(&&*note.code) == names_mode);
        limited(Vec::from_iter(notes.map(|note| note.message.clone())).into_iter())
    };
    let warnings = (nothing(summary).into_iter())
        .chain(damage)
        .chain(losses)
        .chain(missing)
        .chain(in_flight(summary))
        .chain(modes::trimmed(summary))
        .chain(modes::never_timed(summary))
        .chain(modes::serialised(summary))
        .chain(limited(modes::fallbacks(summary).into_iter()))
        .chain(limited(modes::without_lines(summary).into_iter()))
        .chain(notes(false));
    let advice = [
        modes::budget,
        modes::sampled_draws,
        modes::partial_percentiles,
        modes::partial_counters,
        modes::lone_kernels,
        modes::between_commands,
        operators,
        without_rates,
        filtered,
        overflow,
        one_long_gap,
        grouped,
        inside_passes,
        approximate,
        unnamed,
        without_debug_information,
        alignment,
    ];
    let details = [slow_first_calls, empty, clock].into_iter().filter_map(|remark| remark(summary));
    let advice = notes(true).chain(advice.into_iter().filter_map(|remark| remark(summary)));
    let remark = |is_warning, is_detail| move |text| Remark { is_warning, is_detail, text };
    let advice = advice.map(remark(false, false)).chain(details.map(remark(false, true)));
    warnings.map(remark(true, false)).chain(advice).collect()
}

fn limited(sentences: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let rest = sentences.len().saturating_sub(MOST_OF_A_SORT);
    let more = (rest > 0).then(|| format!("And {rest} more like these; --format json lists them."));
    sentences.take(MOST_OF_A_SORT).chain(more)
}

pub(super) fn sum(summary: &Summary, part: impl Fn(&Row) -> u64) -> u64 {
    summary.rows.iter().map(part).fold(0, u64::saturating_add)
}

fn operators(summary: &Summary) -> Option<String> {
    let text = match summary.has_operators {
        _ if summary.by != GroupBy::Name => return None,
        [true, _] => {
            "report --by operator and --by module give the time of each operator and of each part of the model."
        }
        [_, true] => "report --by operator gives each collective's size and bus bandwidth.",
        _ => return None,
    };
    Some(text.to_owned())
}

/// Why some collectives have no bandwidth.
fn without_rates(summary: &Summary) -> Option<String> {
    let mut collectives =
        summary.rows.iter().filter_map(|row| row.operator.as_ref()?.collective.as_ref());
    collectives.any(|collective| collective.ranks.is_none()).then(|| {
        "Some collectives have no bus bandwidth, because NCCL did not say how many ranks they have. For a communicator that was split from another, it says so only when the program destroys it.".to_owned()
    })
}

fn nothing(summary: &Summary) -> Option<String> {
    let is_explained = summary.notes.iter().any(|note| note.code == "nothing-recorded");
    let text = match summary.by {
        _ if is_explained || (summary.trimmed_events > 0 && !summary.filtered) => return None,
        _ if summary.devices.is_empty() && summary.filtered => {
            "No GPU work matches the filters. Times count from the trace's start, and a name must \
             match as a whole: try '*part*'."
        }
        _ if summary.devices.is_empty()
            && summary.notes.is_empty()
            && summary.complete
            && summary.dropped == 0 =>
        {
            "No GPU work was recorded: the program submitted none while it was being recorded."
        }
        _ if summary.devices.is_empty() => "No GPU work was recorded.",
        GroupBy::Zone if summary.rows.is_empty() => {
            "There are no zones. Debug labels, NVTX ranges and the zones library make them."
        }
        GroupBy::Frame if summary.frames.is_none() => {
            "There are no frames: the program presented none."
        }
        GroupBy::Step if summary.rows.is_empty() => {
            "There are no steps. --step names the zone, mark or kernel that begins one."
        }
        GroupBy::Host if summary.rows.is_empty() => {
            "No host calls or zones were recorded. For CUDA, record --host-calls adds the calls."
        }
        GroupBy::Caller if summary.rows.iter().all(|row| row.stack.is_none()) => {
            "The work has no stacks: it was recorded with --no-stacks, by the zones library, or where stacks cannot be taken."
        }
        GroupBy::Operator if summary.has_operators == [false; 2] => {
            "The work has no operators. record --torch-ops gives PyTorch's, and those of JAX and NCCL are always recorded."
        }
        GroupBy::Module if !summary.has_operators[0] => {
            "The work has no modules. record --torch-ops gives PyTorch's."
        }
        GroupBy::Name | GroupBy::Shape if summary.rows.is_empty() => {
            "What was submitted held no dispatch, draw or copy."
        }
        _ => return None,
    };
    Some(text.to_owned())
}

fn in_flight(summary: &Summary) -> Vec<String> {
    let mut entries: Vec<_> = summary.in_flight.iter().collect();
    entries.sort_by_key(|entry| (entry.pid, &entry.queue));
    let describe = |entry: &&InFlight| {
        let mut text = fitted(&entry.name, NAME_COLUMNS);
        if entry.count > 1 {
            text += &format!(" ×{}", entry.count);
        }
        if !entry.zones.is_empty() {
            text += &format!(" (in {})", fitted(&entry.zones.join(" / "), NAME_COLUMNS));
        }
        text
    };
    let queues = entries.chunk_by(|a, b| (a.pid, &a.queue) == (b.pid, &b.queue)).map(|entries| {
        let names: Vec<_> = entries.iter().map(describe).collect();
        format!(
            "In flight on {} of process {}, oldest first: {}.",
            entries[0].queue,
            entries[0].pid,
            names.join(", ")
        )
    });
    queues.collect()
}

fn filtered(summary: &Summary) -> Option<String> {
    (summary.filtered && !summary.devices.is_empty())
        .then(|| "All figures cover only what the filters keep.".to_owned())
}

fn overflow(summary: &Summary) -> Option<String> {
    let calls = sum(summary, |row| if row.overflow { row.calls } else { 0 });
    (calls > 0).then(|| format!("There are too many different rows to keep: (other) gathers {}. Filters can pick from them.", counted(calls, "call")))
}

fn one_long_gap(summary: &Summary) -> Option<String> {
    let gap = summary
        .idle
        .longest
        .first()
        .filter(|_| summary.steps.is_none() && summary.idle.bound_by == Some(Bound::Host))?;
    (gap.duration_ns > summary.wall_ns / 3 && gap.duration_ns > 100_000_000).then(|| {
        let start_ns = gap.start_ns.saturating_sub(summary.start_ns);
        let (to, from) = (start_ns.div_ceil(1_000_000), start_ns.saturating_add(gap.duration_ns) / 1_000_000);
        let share = percent(gap.duration_ns, summary.wall_ns);
        format!("One gap is {share} of the wall time. --to {to}ms shows the work before it, and --from {from}ms the work after.")
    })
}

fn grouped(summary: &Summary) -> Option<String> {
    let time_of = |kind| sum(summary, |row| if row.kind == kind { row.whole_ns() } else { 0 });
    // A budget may also time whole submissions, and its note says so.
    let is_chosen = summary.runs.iter().all(|run| run.detail == "submit");
    let (groups, submissions) =
        (time_of(Kind::Group), if is_chosen { time_of(Kind::Submit) } else { 0 });
    let has_grouped_draws =
        summary.rows.iter().any(|row| row.kind == Kind::Draw && row.grouped > 0);
    let has_estimates = summary.rows.iter().any(|row| row.in_passes.is_some());
    let passes = if has_grouped_draws && !has_estimates { time_of(Kind::Pass) } else { 0 };
    let holders = [
        (
            submissions,
            "whole submissions. --detail auto or --detail command times the commands inside",
        ),
        (
            groups,
            if modes::shaders_could_tell(summary) {
                "groups of different commands that overlap. --detail shader times each dispatch and keeps the overlap; --detail command times each command alone"
            } else {
                "groups of different commands that overlap. --detail command times each alone, at the cost of the overlap"
            },
        ),
        (
            passes,
            if summary
                .rows
                .iter()
                .any(|row| row.attributes.contains_key(warpglass_trace::Kernel::INDIVISIBLE))
            {
                "passes, whose draws this GPU cannot time one by one"
            } else {
                "passes, whose draws have no time of their own. --detail command times each draw"
            },
        ),
    ];
    let (ns, holder) = holders.into_iter().max_by_key(|(ns, _)| *ns)?;
    (ns > summary.whole_ns() / 5)
        .then(|| format!("{} of the time is in {holder}.", percent(ns, summary.whole_ns())))
}

fn inside_passes(summary: &Summary) -> Option<String> {
    (sum(summary, |row| row.inside_pass_ns) > 0)
        .then(|| "A share in brackets is also part of a pass's share.".to_owned())
}

fn slow_first_calls(summary: &Summary) -> Option<String> {
    let is_slow = |row: &&Row| {
        let excess =
            |(first, steady): (u64, u64)| first / 3 > steady && first - steady > row.total_ns / 10;
        row.kind != Kind::Zone
            && row.name_source.is_some()
            && row.timed() > 2
            && row.unsampled == 0
            && summary.trimmed_events == 0
            && row.total_ns > summary.total_ns / 50
            && row.first_ns.zip(row.steady_mean_ns).is_some_and(excess)
    };
    let described = summary.rows.iter().filter(is_slow).take(3).filter_map(|row| {
        let (first, steady) = (duration(row.first_ns?), duration(row.steady_mean_ns?));
        Some(format!("{} took {first}, then {steady} a call", fit(&row.short_name, NAME_COLUMNS)))
    });
    let list = described.reduce(|list, one| format!("{list}; {one}"))?;
    Some(format!("Slow first calls: {list}."))
}

fn approximate(summary: &Summary) -> Option<String> {
    let calls = sum(summary, |row| row.approximate);
    (calls > 0).then(|| {
        format!(
            "Approximate: {} began or ended inside overlapping work, whose time cannot be divided.",
            counted(calls, "call")
        )
    })
}

fn empty(summary: &Summary) -> Option<String> {
    let empty = summary.missing.iter().find(|missing| missing.reason == Missing::Empty)?;
    Some(format!("{} held no GPU work.", counted(empty.count, "zone")))
}

fn without_debug_information(summary: &Summary) -> Option<String> {
    let mut places =
        summary.rows.iter().filter_map(|row| row.callers.first()?.at.as_ref()).peekable();
    (places.peek().is_some() && places.all(|place| place.file.is_none())).then(|| {
        "The program's host code has no debug information, so its lines are not known. Build it with -g."
            .to_owned()
    })
}

fn unnamed(summary: &Summary) -> Option<String> {
    let of_api = |(api, function)| {
        let is_unnamed = |row: &&Row| row.api == api && row.name_source == Some(NameSource::Hash);
        let rows = summary.rows.iter().filter(is_unnamed).count() as u64;
        (rows > 0).then(|| {
            format!(
                "A hash of the code stands for the name of {}; {function} gives a better one.",
                counted(rows, "row")
            )
        })
    };
    [(Api::Vulkan, "vkSetDebugUtilsObjectNameEXT"), (Api::OpenGl, "glObjectLabel")]
        .into_iter()
        .find_map(of_api)
}

fn alignment(summary: &Summary) -> Option<String> {
    let alignment = summary.alignment.as_ref()?;
    Some(format!("{alignment}. Durations do not depend on that; busy and idle time do."))
}

fn clock(summary: &Summary) -> Option<String> {
    let ns = summary.clock_error_ns.filter(|_| summary.wall_ns > 0)?;
    Some(format!("GPU times lie within {} of the host's clock.", duration(ns)))
}
