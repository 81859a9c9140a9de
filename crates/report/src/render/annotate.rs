//! A kernel's source or disassembly, with its figures beside each line.

use super::Terminal;
use super::grid::{Page, Tone};
use super::table::labelled;
use std::io::{self, Write};
use warpglass_analysis::Row;
use warpglass_analysis::lines::{AnnotatedLine, Basis, Cause, Figures, Listing, Profile, Shader};
use warpglass_analysis::stacks::Place;
use warpglass_analysis::text::{count, counted, duration, quantity};
use warpglass_analysis::why::Limit;
use warpglass_trace::code::InstructionClass as Class;

/// A listing of more lines shows only those near one that has [`NOTABLE`] of the time.
const SHORT_LINES: usize = 60;
const NOTABLE: f64 = 0.005;
const CONTEXT_LINES: usize = 3;
/// A line stands out from this share.
const HOT: f64 = 0.1;
const MOST_REGIONS: usize = 5;
const MOST_STALLS: usize = 4;

const HOW_TO_GET_SOURCE: &str = "Compile it with debug information to see its source: -g for glslang, \
    glslc and slangc, -Zi for DXC, or InstanceFlags::DEBUG for wgpu.";
const HOW_TO_GET_LINES: &str = "It has no line table. Compile it with -lineinfo for nvcc, NVRTC and CuPy, or \
    lineinfo=True for Numba; for Triton, unset TRITON_DISABLE_LINE_INFO. NVIDIA's own libraries have none.";
const SOURCE_IS_GONE: &str = "Its source was gone or had changed when it ran, so only the numbers of its lines are \
    known. CuPy keeps its source under CUPY_CACHE_SAVE_CUDA_SOURCE=1.";
const ABOUT_COUNTS: &str =
    "The mix and `runs` are those of one thread; `active` is how much of its subgroup ran with it.";

/// What to show of each kernel.
#[derive(Clone, Copy, Debug, Default)]
pub struct Annotation {
    /// The instructions, even where there is source.
    pub disassembly: bool,
    /// Every line, even of a long listing.
    pub is_whole: bool,
}

/// Writes each of `rows` with its profile, or with the reason why it has none.
pub fn annotate(
    rows: &[&Row],
    annotation: Annotation,
    terminal: Terminal,
    out: impl Write,
) -> io::Result<()> {
    let (mut page, mut notes) = (Page::new(out, terminal), Vec::new());
    for row in rows {
        page.paragraph("", Tone::Heading, &heading(row))?;
        if let Some(reason) = &row.no_lines {
            page.paragraph("", Tone::Warning, &format!("It has no lines. Why: {reason}."))?;
        }
        for code in &row.sources {
            page.blank()?;
            page.line(
                Tone::Heading,
                &format!("{:>5}  {} shader {:08x}", "line", code.stage, code.hash >> 32),
            )?;
            for (number, text) in (1..).zip(String::from_utf8_lossy(&code.bytes).lines()) {
                page.line(Tone::Plain, &format!("{number:>5}  {}", text.replace('\t', "    ")))?;
            }
        }
        if let Some(profile) = &row.inside {
            for (topic, texts) in facts(row, profile) {
                labelled(&mut page, topic, &texts)?;
            }
            left_out(profile).try_for_each(|text| page.paragraph("", Tone::Warning, &text))?;
            notes.push(profile.basis.explanation());
            for shader in &profile.shaders {
                if let Some(text) = shader_heading(profile, shader) {
                    page.blank()?;
                    page.paragraph("", Tone::Heading, &text)?;
                }
                let all = excerpts(shader, annotation, &mut notes);
                all.iter().try_for_each(|excerpt| write_excerpt(&mut page, excerpt))?;
            }
        }
        page.blank()?;
    }
    closing_notes(notes).iter().try_for_each(|note| page.paragraph("", Tone::Faint, note))?;
    page.flush()
}

/// Each of `notes` once, and after any those that every listing needs.
pub fn closing_notes(notes: Vec<&'static str>) -> Vec<&'static str> {
    let has_counts =
        [Basis::Cycles, Basis::Instructions].iter().any(|it| notes.contains(&it.explanation()));
    let firsts = notes.iter().enumerate().filter(|&(index, note)| !notes[..index].contains(note));
    let mut all = Vec::from_iter(firsts.map(|(_, note)| *note));
    if !all.is_empty() {
        all.extend(has_counts.then_some(ABOUT_COUNTS));
        all.push(Profile::CAUTION);
    }
    all
}

pub fn heading(row: &Row) -> String {
    let time = match &row.in_passes {
        Some(own) => Some(format!(", about {}", duration(own.estimate.ns))),
        None => (row.timed() > 0).then(|| format!(", {}", duration(row.whole_ns()))),
    };
    format!("{}: {}{}", row.short_name, counted(row.calls, "call"), time.unwrap_or_default())
}

/// What is known of a kernel as a whole, by topic.
pub fn facts(row: &Row, profile: &Profile) -> [(&'static str, Vec<String>); 6] {
    let at = |place: &Option<Place>| place.as_ref().map(Place::brief);
    let mut verdict = Vec::from_iter(profile.causes.iter().map(Cause::with_line));
    let caution = row.why.as_ref().and_then(|why| why.caution());
    if verdict.is_empty() {
        let none = match (profile.basis, &row.why) {
            (Basis::Samples, None) => {
                "none from samples alone; --counters why can name more causes"
            }
            (_, Some(why)) if why.limit == Limit::TooSmall => "it is too small to fill the GPU",
            _ if caution.is_some() => "No cause was found.",
            _ => "none: the counts show no cause",
        };
        verdict.push(none.to_owned());
    }
    verdict.extend(caution);
    let stalls = profile.stalls.iter().take(MOST_STALLS).filter(|it| it.share >= NOTABLE);
    let stalls = stalls.map(|it| format!("{} {}", it.reason, share(it.share)));
    let regions = profile.regions.iter().take(MOST_REGIONS).map(|region| {
        let name = match (region.kind, at(&region.at)) {
            ("loop", Some(place)) => format!("loop at {place}"),
            ("loop", None) => format!("loop {}", region.name),
            _ => match region.name.trim_start_matches('%') {
                id if id.parse::<u32>().is_ok() => format!("function %{id} outside its loops"),
                name => format!("{name} outside its loops"),
            },
        };
        format!("{name} {}", share(region.share))
    });
    let mut mix = Vec::from_iter(&profile.mix);
    mix.sort_by(|a, b| b.1.total_cmp(a.1));
    let mix = mix.into_iter().map(|(&class, &each)| format!("{} {}", noun(class), runs(each)));
    let compiled = row.attributes.iter();
    let compiled = compiled
        .filter_map(|(key, value)| Some(format!("{} {value}", key.strip_prefix("compiler-")?)));
    let threads = profile.sampled_threads.zip(profile.active).map(|(threads, active)| {
        format!(
            "{}, with {:.0}% of each subgroup active",
            counted(threads, "thread"),
            100.0 * active
        )
    });
    let sample = threads.or(profile.samples.map(|samples| counted(samples, "sample")));
    [
        ("verdict", verdict),
        ("a warp", Vec::from_iter(stalls.reduce(|all, more| format!("{all}; {more}")))),
        ("clocked", joined(regions)),
        ("mix", joined(mix)),
        ("compiled", joined(compiled)),
        ("sample", Vec::from_iter(sample)),
    ]
}

pub fn left_out(profile: &Profile) -> impl Iterator<Item = String> {
    let reasons = profile.left_out.iter();
    let reasons =
        reasons.map(|reason| format!("Other pipelines of this name are left out. Why: {reason}."));
    let faults = profile.shaders.iter().filter_map(|shader| shader.code.fault.as_ref());
    reasons.chain(faults.map(|fault| format!("Some of its code cannot be read. Why: {fault}.")))
}

fn joined(entries: impl Iterator<Item = String>) -> Vec<String> {
    Vec::from_iter(entries.reduce(|all, more| format!("{all}, {more}")))
}

fn noun(class: Class) -> &'static str {
    match class {
        Class::Arithmetic => "arithmetic",
        Class::Special => "special functions",
        Class::Double => "double precision",
        Class::DoubleConversion => "conversions of double precision",
        Class::Local => "local memory",
        Class::Load => "loads",
        Class::Store => "stores",
        Class::Shared => "shared memory",
        Class::Texture => "image reads",
        Class::Atomic => "atomics",
        Class::Barrier => "barriers",
        Class::Subgroup => "subgroup operations",
        Class::Matrix => "matrix products",
        Class::Ray => "ray steps",
        Class::Branch => "branches",
        Class::Other => "other",
    }
}

/// What tells a shader from the others of its kernel, if there are any.
pub fn shader_heading(profile: &Profile, shader: &Shader) -> Option<String> {
    let (stage, hash) = (&shader.code.stage, shader.code.hash >> 32);
    let noun = if shader.is_sampled() { "code" } else { "shader" };
    (profile.shaders.len() > 1)
        .then(|| format!("{stage} {noun} {hash:08x}: {}", share(shader.share)))
}

/// What is shown of a [`Listing`].
pub struct Excerpt {
    pub name: String,
    /// Its lines have a reason instead of counts.
    pub is_sampled: bool,
    /// `None` stands for a run of lines that is left out.
    pub lines: Vec<Option<AnnotatedLine>>,
}

/// What to show of a shader. It adds to `notes` what a reader needs to know of that.
pub fn excerpts(
    shader: &Shader,
    annotation: Annotation,
    notes: &mut Vec<&'static str>,
) -> Vec<Excerpt> {
    let is_sampled = shader.is_sampled();
    let advice = match (is_sampled, shader.has_lines()) {
        (false, _) => HOW_TO_GET_SOURCE,
        (true, false) => HOW_TO_GET_LINES,
        (true, true) => SOURCE_IS_GONE,
    };
    notes.extend((!shader.has_source() && shader.code.fault.is_none()).then_some(advice));
    let shows_source = shader.has_source() && !annotation.disassembly;
    let all = if shows_source { shader.source() } else { shader.disassembly() };
    let is_long = all.iter().map(|listing| listing.lines.len()).sum::<usize>() > SHORT_LINES;
    let figures = || all.iter().flat_map(|listing| &listing.lines).filter_map(|line| line.figures);
    // Where the time is spread thinly, the largest lines are still shown.
    let least = NOTABLE.min(figures().map(|it| it.share).fold(0.0, f64::max) / 2.0);
    if figures().any(|figures| figures.share_in_callers > 0.0) {
        notes.push("A share in brackets belongs to a small function, and is also part of the line that calls it.");
    }
    let excerpt = |listing: Listing| {
        let shown = chosen_lines(&listing, (is_long && !annotation.is_whole).then_some(least));
        if shown.contains(&false) {
            notes.push(
                "Lines far from any that takes time are left out; `annotate --all` shows them.",
            );
        }
        let lines = listing.lines.into_iter().zip(&shown);
        let mut lines = Vec::from_iter(lines.map(|(line, is_shown)| is_shown.then_some(line)));
        lines.dedup_by(|a, b| a.is_none() && b.is_none());
        shown.contains(&true).then_some(Excerpt { name: listing.name, is_sampled, lines })
    };
    all.into_iter().filter_map(excerpt).collect()
}

/// Which lines are near one whose share is at least `least`, if that is given.
fn chosen_lines(listing: &Listing, least: Option<f64>) -> Vec<bool> {
    let lines = &listing.lines;
    let is_notable = |line: &AnnotatedLine| {
        least.is_none_or(|least| {
            line.figures.is_some_and(|it| it.share + it.share_in_callers >= least)
        })
    };
    let near =
        |at: usize| at.saturating_sub(CONTEXT_LINES)..lines.len().min(at + CONTEXT_LINES + 1);
    (0..lines.len()).map(|at| lines[near(at)].iter().any(is_notable)).collect()
}

impl Excerpt {
    /// The headings of the columns before a line's number.
    pub fn headings(&self) -> &'static [&'static str] {
        if self.is_sampled { &["share", "mostly"] } else { &["share", "runs", "active"] }
    }

    /// A line's figures under those.
    pub fn cells(&self, figures: Figures) -> Vec<String> {
        let share = match (figures.share > 0.0, figures.share_in_callers > 0.0) {
            (true, _) => share(figures.share),
            (_, true) => format!("({})", share(figures.share_in_callers)),
            _ => String::new(),
        };
        if self.is_sampled {
            let reason = figures.reason.filter(|_| figures.share >= NOTABLE);
            return vec![share, reason.unwrap_or_default().to_owned()];
        }
        let active = figures.active.map(|active| format!("{:.0}%", 100.0 * active));
        vec![share, figures.runs.map_or("-".to_owned(), runs), active.unwrap_or_default()]
    }
}

fn write_excerpt(page: &mut Page<impl Write>, excerpt: &Excerpt) -> io::Result<()> {
    let cells = |line: &AnnotatedLine| line.figures.map(|it| excerpt.cells(it)).unwrap_or_default();
    let reasons = excerpt.lines.iter().flatten().filter_map(|line| Some(cells(line).get(1)?.len()));
    let width = reasons.fold(excerpt.headings()[1].len(), usize::max);
    let row = |cells: &[String], number: &str, text: &str| {
        let [share, second, third] = [0, 1, 2].map(|at| cells.get(at).map_or("", String::as_str));
        let figures = match excerpt.is_sampled {
            true => format!(" {second:<width$}"),
            false => format!("{second:>9} {third:>6}"),
        };
        format!("{share:>8} {figures} {number:>5}  {}", text.replace('\t', "    "))
    };
    let headings = Vec::from_iter(excerpt.headings().iter().map(|&it| it.to_owned()));
    page.blank()?;
    page.line(Tone::Heading, &row(&headings, "line", &excerpt.name))?;
    for line in &excerpt.lines {
        if let Some(line) = line {
            let number = line.number.map(|number| number.to_string()).unwrap_or_default();
            let tone = match line.figures {
                Some(figures) if figures.share >= HOT => Tone::Warning,
                Some(_) => Tone::Plain,
                None => Tone::Faint,
            };
            page.line(tone, &row(&cells(line), &number, &line.text))?;
        } else {
            page.line(Tone::Faint, &row(&[], "", "..."))?;
        }
    }
    Ok(())
}

pub fn share(fraction: f64) -> String {
    if fraction < 0.0005 { "<0.1%".to_owned() } else { format!("{:.1}%", 100.0 * fraction) }
}

/// A mean count, which is exact where it is whole.
fn runs(mean: f64) -> String {
    match mean < 1e7 && (mean - mean.round()).abs() < 1e-9 {
        true => count(mean.round() as u64),
        false => quantity(mean),
    }
}
