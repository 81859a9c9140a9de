//! One screen of `warpglass top`.

use super::Terminal;
use super::answer;
use super::figures::{margin, marked, of_a_call, share, whole};
use super::grid::{Column, Page, Tone};
use super::table::{frames, gathered, labelled};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io;
use warpglass_analysis::steps::StepSource;
use warpglass_analysis::summary::Live;
use warpglass_analysis::summary::shorten_rows;
use warpglass_analysis::text::{count, counted, duration, fitted};
use warpglass_analysis::{ProcessInfo, Row, Summary};
use warpglass_trace::{Catalog, Kind, Missing, Origin};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// The room that a plot leaves for its label and its scale.
const PLOT_MARGIN: usize = 26;

/// The most cautions at the foot of the screen.
const CAUTIONS: usize = 3;

/// The most findings, and the room for kernels that steps and findings must leave.
const FINDINGS: usize = 3;
const LEAST_KERNELS: usize = 3;

/// The lines of the screen: at most `height`, and none wider than the terminal or 40 columns.
/// `catalogs` are those of the recording that `title` names, and `analysis` is of its latest work.
pub fn screen<'a>(
    live: &Live,
    analysis: Option<&Summary>,
    title: &str,
    catalogs: impl Iterator<Item = &'a Catalog>,
    terminal: Terminal,
    height: usize,
) -> io::Result<Vec<String>> {
    let catalogs = Vec::from_iter(catalogs);
    let lines = |write: &dyn Fn(&mut Page<&mut Vec<u8>>) -> io::Result<()>| {
        let mut bytes = Vec::new();
        write(&mut Page::new(&mut bytes, terminal))?;
        io::Result::Ok(Vec::from_iter(String::from_utf8_lossy(&bytes).lines().map(str::to_owned)))
    };
    let columns = terminal.columns.max(40);
    let mut screen = lines(&|page| head(page, live, title, &catalogs, columns))?;
    let foot = lines(&|page| {
        let mut texts = cautions(live, &catalogs).take(CAUTIONS);
        texts.try_for_each(|text| page.paragraph("! ", Tone::Warning, &fitted(&text, columns - 3)))
    })?;
    for (label, text) in analysis.into_iter().flat_map(answers) {
        let entry = lines(&|page| labelled(page, label, &[fitted(&text, 2 * (columns - 20))]))?;
        if screen.len() + entry.len() + foot.len() + 2 + LEAST_KERNELS > height {
            break;
        }
        screen.extend(entry);
    }
    let room = height.saturating_sub(screen.len() + foot.len() + 2);
    screen.extend(lines(&|page| kernels(page, live, room))?);
    screen.extend(foot);
    screen.truncate(height);
    Ok(screen)
}

fn head(
    page: &mut Page<impl io::Write>,
    live: &Live,
    title: &str,
    catalogs: &[&Catalog],
    columns: usize,
) -> io::Result<()> {
    let running = || {
        let running = catalogs.iter().filter(|catalog| catalog.is_running());
        running.filter(|catalog| catalog.process().origin != Origin::Recorder)
    };
    let processes =
        BTreeSet::from_iter(running().map(|own| ProcessInfo::of(own.process()).label()));
    let devices = running().flat_map(|catalog| catalog.devices()).map(|device| device.name.clone());
    let one_line = |entries: BTreeSet<String>| {
        let line = fitted(&gathered(entries.into_iter()).join(", "), columns - 10);
        Vec::from_iter(Some(line).filter(|line| !line.is_empty()))
    };
    page.paragraph("", Tone::Heading, &fitted(title, columns))?;
    labelled(page, "Program", &one_line(processes))?;
    labelled(page, "Device", &one_line(devices.collect()))?;

    let width = columns - PLOT_MARGIN;
    let loads = plot(live.loads.iter().rev().take(width).rev().copied());
    labelled(page, "GPU", &[busy(live), format!("{loads} 0 to 100%")])?;
    let times = live.frame_times.iter().rev().take(width).rev();
    if let Some(&longest) = times.clone().max() {
        let bars = plot(times.map(|&ns| Some(ns as f64 / longest.max(1) as f64)));
        let figures = frames(&live.recent).unwrap_or_else(|| "none in that time".to_owned());
        labelled(page, "Frames", &[figures, format!("{bars} 0 to {}", duration(longest))])?;
    }
    let mut run = counted(live.run_calls, "command");
    if live.run_frames > 0 {
        run += &format!(", {}", counted(live.run_frames, "frame"));
    }
    labelled(page, "Run", &[run])
}

/// The step, the verdict and the findings, each with its label.
fn answers(summary: &Summary) -> impl Iterator<Item = (&'static str, String)> {
    let step = summary.steps.as_ref().map(|steps| {
        (
            if steps.source == StepSource::Frames { "Frame" } else { "Step" },
            answer::step_time(steps),
        )
    });
    let findings = summary.findings.iter().take(FINDINGS).map(|it| ("Finding", it.text.clone()));
    step.into_iter().chain(answer::verdict(summary).map(|text| ("Verdict", text))).chain(findings)
}

fn busy(live: &Live) -> String {
    let stretch = duration(live.recent_ns);
    match (live.loads.back().copied().flatten(), live.recent.estimate) {
        _ if live.recent.rows.is_empty() => format!("nothing finished in the last {stretch}"),
        (None, _) => format!("nothing was timed in the last {stretch}"),
        (Some(load), None) => format!("busy {:.1}% of the last {stretch}", 100.0 * load),
        (Some(load), Some(estimate)) => format!(
            "busy ~{:.1}% ({}) of the last {stretch}, estimated under a budget",
            100.0 * load,
            margin(estimate.busy)
        ),
    }
}

/// A bar for each part of a whole.
fn plot(parts: impl Iterator<Item = Option<f64>>) -> String {
    let bar =
        |part: f64| BARS[((part * BARS.len() as f64).ceil() as usize).clamp(1, BARS.len()) - 1];
    parts.map(|part| part.map_or('?', |part| if part > 0.0 { bar(part) } else { '_' })).collect()
}

/// The longest rows of the last stretch, and then those of the run that did not run in it.
fn kernels(page: &mut Page<impl io::Write>, live: &Live, room: usize) -> io::Result<()> {
    let mut rows = Vec::from_iter(live.recent.rows.iter().take(room).cloned());
    let has_work = live.run.keys().any(|(_, kind, _)| *kind != Kind::Zone);
    let shown = BTreeSet::from_iter(rows.iter().map(|row| (row.name.clone(), row.kind, row.api)));
    let mut idle = Vec::from_iter(live.run.iter().filter(|(key, _)| !shown.contains(key)));
    idle.retain(|((_, kind, _), _)| *kind != Kind::Zone || !has_work);
    idle.sort_by_key(|(_, total)| Reverse(total.ns()));
    let idle = idle.into_iter().take(room - rows.len()).map(|((name, kind, api), total)| {
        let (name, name_source) = (name.clone(), total.name_source);
        Row { name, kind: *kind, api: *api, name_source, ..Row::default() }
    });
    rows.extend(idle);
    if rows.is_empty() {
        return Ok(());
    }
    shorten_rows(&mut rows);

    let run = |row: &Row| live.run.get(&(row.name.clone(), row.kind, row.api));
    let column = |heading, expendable, cell: &dyn Fn(&Row) -> Option<String>| {
        Column::figures(heading, expendable, rows.iter().map(cell))
    };
    let columns = [
        column("share", 0, &|row| {
            Some(share(&live.recent, row).filter(|_| row.kind != Kind::Zone)?.1)
        }),
        column("time", 0, &|row| Some(whole(row, row.total_ns)?.1)),
        column("calls", 0, &|row| (row.calls > 0).then(|| count(row.calls))),
        column("mean", 2, &|row| Some(of_a_call(row, row.mean_ns)?.1)),
        column("max", 4, &|row| row.max_ns.map(duration)),
        column("run time", 1, &|row| {
            Some(marked(run(row)?.is_estimate, duration(run(row)?.ns()?)))
        }),
        column("run calls", 3, &|row| Some(count(run(row)?.calls))),
    ];
    let heading = if has_work { "kernel or pass" } else { "zone" };
    let names = Vec::from_iter(rows.iter().map(|row| row.short_name.clone()));
    page.blank()?;
    page.grid(heading, &names, columns.into_iter().flatten().collect())
}

/// The newest first.
fn cautions(live: &Live, catalogs: &[&Catalog]) -> impl Iterator<Item = String> {
    let missing = live.recent.missing.iter();
    let missing = missing.filter(|why| !matches!(why.reason, Missing::Empty | Missing::NotSampled));
    let missing =
        missing.map(|why| format!("No time for {}: {}.", counted(why.count, "call"), why.reason));
    let losses = catalogs.iter().flat_map(|catalog| catalog.losses());
    let dropped = losses.map(|loss| loss.count).fold(0, u64::saturating_add);
    let dropped = (dropped > 0).then(|| format!("{} dropped.", counted(dropped, "event")));
    let mut seen = BTreeSet::new();
    let notes = catalogs.iter().flat_map(|catalog| catalog.notes()).rev();
    let notes = notes.filter(move |note| seen.insert(&note.message));
    missing.chain(dropped).chain(notes.map(|note| note.message.clone()))
}
