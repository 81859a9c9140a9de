//! One page of findings, tables and plots that needs nothing else.
//!
//! A first visit makes the [`Summary`](warpglass_analysis::Summary) that `report` prints, and a second
//! draws what needs the whole time range or the steps. A trace with stacks is also summed by caller,
//! and one with operators by those. Every part has a `SizeLimit`; together they stay under 20 MB. Figures are formatted here, by the code
//! that formats those of `report`.

mod callers;
mod comparison;
mod document;
mod evidence;
mod filter;
mod findings;
mod flame;
mod kernels;
mod longest_calls;
mod memory;
mod operators;
mod overview;
mod pass_names;
mod roofline;
mod size_limit;
mod source;
mod stacks;
mod steps;
mod stretch;
mod timeline;
mod tracks;

pub use comparison::comparison;

use document::{modules, write_data, write_head, write_script};
use serde_json::json;
use size_limit::SizeLimit;
use std::io::Write;
use warpglass_analysis::text::fitted;
use warpglass_analysis::{Collector, Error, Input, Visited};
use warpglass_trace::Event;

const SCRIPTS: &[&str] = modules![
    "dom",
    "format",
    "address",
    "tip",
    "plot",
    "frame",
    "table",
    "shares",
    "findings",
    "stacks",
    "kernels",
    "lanes",
    "viewport",
    "lane-painter",
    "selection",
    "meanwhile",
    "inspector",
    "track-list",
    "timeline-search",
    "timeline-input",
    "timeline",
    "steps",
    "flame",
    "callers",
    "operators",
    "source",
    "memory",
    "counters",
    "main",
];

/// The width to which a name is cut, anywhere but in the details of its row.
const NAME_COLUMNS: usize = 200;

/// Writes the page for `input`.
pub fn page(input: &Input, mut out: impl Write) -> Result<(), Error> {
    let mut collector = Collector::with_step_sample(input)?;
    let (mut flame, mut extent) = (flame::Flame::default(), timeline::Extent::default());
    let (mut longest, mut callers) =
        (longest_calls::LongestCalls::default(), callers::Callers::default());
    let mut passes = pass_names::PassNames::default();
    let damage = input.visit_all(|source, visited| {
        let Visited::Kept(event) = visited else { return collector.add(source, visited) };
        collector.add(source, visited)?;
        extent.add(event);
        if let Event::Span(span) = event {
            passes.add(&mut collector, source, span);
            let pass_name = passes.of(source, span);
            flame.add(source, span, pass_name);
            longest.add(source, span, pass_name);
            callers.add(source, span);
        }
        Ok(())
    })?;
    let mut summary = collector.finish(damage)?;
    let range = extent.range();
    // Where no process said when it started, the first event stands in.
    let origin = if input.start().0 == 0 { range.start.0 } else { input.start().0 };

    // The findings come before all else, so that the browser paints them while it reads on.
    write_head(&mut out, &findings::heading(&summary, input))?;
    write_data(&mut out, "findings", &findings::of(&summary, input, origin))?;
    write_script(&mut out, SCRIPTS)?;
    write_data(&mut out, "flame", &flame.finish(input, SizeLimit::kilobytes(700)))?;
    write_data(&mut out, "roofline", &roofline::of(&summary))?;
    write_data(&mut out, "source", &source::of(&summary, SizeLimit::kilobytes(800)))?;
    let memory = memory::of(&summary, range.end, origin, SizeLimit::kilobytes(600));
    write_data(&mut out, "memory", &memory)?;
    let mut stacks = stacks::Stacks::new(input, SizeLimit::kilobytes(800));
    let callers = callers.finish(input, &summary.rows, &mut stacks, SizeLimit::kilobytes(800))?;
    write_data(&mut out, "callers", &callers)?;
    write_data(&mut out, "operators", &operators::of(input, &summary, SizeLimit::kilobytes(500))?)?;
    let rows = std::mem::take(&mut summary.rows);
    let tables =
        kernels::of(&summary, rows, &longest.finish(input, origin), SizeLimit::megabytes(3));
    write_data(&mut out, "tables", &tables)?;
    drop((tables, longest, callers, memory));

    let mut timeline = timeline::Timeline::new(input, &summary, &extent, &passes);
    let mut tracks = tracks::CounterTracks::new(range);
    input.visit(|source, event| {
        timeline.add(source, event);
        if let Event::Sample(sample) = event {
            tracks.add(source, sample);
        }
        Ok::<(), Error>(())
    })?;
    let edges = |edges: [u64; 2]| edges.map(|ns| since(origin, ns));
    let plots = json!({
        "range": edges([range.start.0, range.end.0]),
        "opening": extent.opening().map(edges),
        "steps": steps::of(&summary, input.filter(), origin),
        "tracks": tracks.finish(origin, SizeLimit::kilobytes(700)),
    });
    write_data(&mut out, "plots", &plots)?;
    write_data(&mut out, "timeline", &timeline.finish(&summary, &mut stacks, origin))?;
    Ok(write_data(&mut out, "stacks", &stacks.data)?)
}

/// A user's text as the page shows it.
fn label(text: &str) -> String {
    fitted(text, NAME_COLUMNS)
}

/// A time as the page counts it, which is how `--from` does.
fn since(origin: u64, ns: u64) -> i64 {
    ns.wrapping_sub(origin).cast_signed()
}
