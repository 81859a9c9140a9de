//! One page of findings, tables and plots that needs nothing else.
//!
//! A first visit makes the [`Summary`](warpglass_analysis::Summary) that `report` prints, and a second draws what needs the whole
//! time range or the slowest frames. Every part has a `SizeLimit`; together they stay
//! under 20 MB. Figures are formatted here, by the code that formats those of `report`.

mod findings;
mod flame;
mod frames;
mod kernels;
mod overview;
mod roofline;
mod size_limit;
mod stretch;
mod timeline;
mod tracks;

use serde::Serialize;
use serde_json::json;
use size_limit::SizeLimit;
use std::io::{self, Write};
use warpglass_analysis::text::{fitted, printable};
use warpglass_analysis::{Collector, Error, GroupBy, Input, Visited};
use warpglass_trace::Event;

const STYLE: &str = include_str!("assets/page.css");

/// ES modules, each after those that it imports. The page holds them as one script.
const SCRIPTS: [&str; 10] = [
    include_str!("assets/dom.js"),
    include_str!("assets/plot.js"),
    include_str!("assets/findings.js"),
    include_str!("assets/kernels.js"),
    include_str!("assets/lanes.js"),
    include_str!("assets/timeline.js"),
    include_str!("assets/flame.js"),
    include_str!("assets/frames.js"),
    include_str!("assets/counters.js"),
    include_str!("assets/main.js"),
];

/// Forbids every request, and every way of turning a string into markup or code.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; \
    img-src data:; require-trusted-types-for 'script'; base-uri 'none'; form-action 'none'";

/// The width to which a name is cut, anywhere but in the details of its row.
const NAME_COLUMNS: usize = 200;

/// Writes the page for `input`.
pub fn page(input: &Input, mut out: impl Write) -> Result<(), Error> {
    let mut collector = Collector::new(input, GroupBy::Name)?;
    let (mut flame, mut extent) = (flame::Flame::default(), timeline::Extent::default());
    let mut frame_count = 0;
    let damage = input.visit_all(|source, visited| {
        let Visited::Kept(event) = visited else { return collector.add(source, visited) };
        extent.add(event);
        match event {
            Event::Span(span) => flame.add(source, span),
            Event::Frame(_) => frame_count += 1,
            Event::Host(_) | Event::Sample(_) | Event::Memory(_) | Event::Thread(_) => {}
        }
        collector.add(source, visited)
    })?;
    let mut summary = collector.finish(damage)?;
    let range = extent.range();
    // Where no process said when it started, the first event stands in.
    let origin = if input.start().0 == 0 { range.start.0 } else { input.start().0 };

    // The findings come before all else, so that the browser paints them while it reads on.
    let heading = findings::heading(&summary);
    write_head(&mut out, &heading)?;
    writeln!(out, "<noscript>This page needs JavaScript.</noscript>")?;
    write_data(&mut out, "findings", &findings::of(&summary, &heading))?;
    write_script(&mut out)?;
    write_data(&mut out, "flame", &flame.finish(input, SizeLimit::megabytes(1)))?;
    write_data(&mut out, "roofline", &roofline::of(&summary))?;
    let rows = std::mem::take(&mut summary.rows);
    write_data(&mut out, "tables", &kernels::of(&summary, rows, SizeLimit::megabytes(3)))?;

    let mut frames = frames::FramePlot::new(frame_count, range);
    let mut timeline = timeline::Timeline::new(input, &summary, &extent);
    let mut tracks = tracks::CounterTracks::new(range);
    input.visit(|source, event| {
        timeline.add(source, event);
        match event {
            Event::Frame(frame) => frames.add(frame),
            Event::Sample(sample) => tracks.add(source, sample),
            Event::Span(_) | Event::Host(_) | Event::Memory(_) | Event::Thread(_) => {}
        }
        Ok::<(), Error>(())
    })?;
    let edges = |edges: [u64; 2]| edges.map(|ns| since(origin, ns));
    let plots = json!({
        "range": edges([range.start.0, range.end.0]),
        "opening": extent.opening().map(edges),
        "frames": frames.finish(&summary, origin),
        "tracks": tracks.finish(origin, SizeLimit::megabytes(1)),
    });
    write_data(&mut out, "plots", &plots)?;
    Ok(write_data(&mut out, "timeline", &timeline.finish(origin))?)
}

/// Writes everything up to the start of the body.
pub(crate) fn write_head(out: &mut impl Write, title: &str) -> io::Result<()> {
    writeln!(
        out,
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta http-equiv=Content-Security-Policy content=\"{POLICY}\">\n\
         <meta name=viewport content='width=device-width, initial-scale=1'>\n\
         <link rel=icon href=data:,>\n<title>{} · warpglass</title>\n<style>\n{STYLE}</style>\n<body>",
        escaped(title)
    )
}

/// `text` as it may stand in an element, or in an attribute in double quotes.
pub(crate) fn escaped(text: &str) -> String {
    let text = printable(text);
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn write_script(out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "<script>\n\"use strict\";")?;
    let lines = SCRIPTS.iter().flat_map(|module| module.lines());
    for line in lines.filter(|line| !line.starts_with("import ")) {
        writeln!(out, "{}", line.strip_prefix("export ").unwrap_or(line))?;
    }
    writeln!(out, "</script>")
}

fn write_data(out: &mut impl Write, id: &str, data: &impl Serialize) -> io::Result<()> {
    write!(out, "<script type=application/json id={id}-data>")?;
    serde_json::to_writer(size_limit::Embedded(&mut *out), data)?;
    writeln!(out, "</script>")
}

/// A user's text as the page shows it.
fn label(text: &str) -> String {
    fitted(text, NAME_COLUMNS)
}

/// A time as the page counts it, which is how `--from` does.
fn since(origin: u64, ns: u64) -> i64 {
    ns.wrapping_sub(origin).cast_signed()
}
