//! The source and the instructions of the kernels that `--lines` measured, as `annotate` has them.

use super::{SizeLimit, label};
use crate::render::annotate::{self, Annotation, Excerpt};
use serde_json::{Value, json};
use warpglass_analysis::lines::Profile;
use warpglass_analysis::text::fitted;
use warpglass_analysis::{Row, Summary};

/// The widths to which a line of code and a sentence are cut.
const LINE_COLUMNS: usize = 300;
const SENTENCE_COLUMNS: usize = 600;

/// How many of a kernel's costliest lines are listed above its source.
const TOP_LINES: usize = 5;

pub fn of(summary: &Summary, mut size_limit: SizeLimit) -> Option<Value> {
    let measured = summary.rows.iter().filter_map(|row| Some((row, row.inside.as_deref()?)));
    let all = Some(measured.clone().count()).filter(|&all| all > 0)?;
    // Every kernel's source comes before any instructions, which take far more room.
    let first = measured.clone().map(|(row, profile)| describe(row, profile));
    let mut kernels = size_limit.take(first);
    for (kernel, (_, profile)) in kernels.iter_mut().zip(measured) {
        if profile.shaders.iter().any(|shader| shader.has_source()) {
            let instructions = view(profile, true);
            if size_limit.admits(&instructions) {
                kernel["disassembly"] = instructions;
            }
        }
    }
    Some(json!({ "omitted": all - kernels.len(), "kernels": kernels }))
}

fn describe(row: &Row, profile: &Profile) -> Value {
    let facts = annotate::facts(row, profile).into_iter().filter(|(_, texts)| !texts.is_empty());
    let facts = facts.map(|(topic, texts)| (topic, fitted(&texts.join(" "), SENTENCE_COLUMNS)));
    let top = profile.lines.iter().take(TOP_LINES).map(|line| {
        json!({
            "place": label(&line.at.brief()),
            "share": annotate::share(line.share),
            "fraction": line.share,
            "reason": line.reason.as_deref().map(label),
        })
    });
    json!({
        "name": label(&row.short_name),
        "heading": label(&annotate::heading(row)),
        "facts": Vec::from_iter(facts),
        "cautions": Vec::from_iter(annotate::left_out(profile).map(|it| fitted(&it, SENTENCE_COLUMNS))),
        "top": Vec::from_iter(top),
        "source": view(profile, false),
    })
}

fn view(profile: &Profile, disassembly: bool) -> Value {
    let annotation = Annotation { disassembly, is_whole: false };
    let (mut notes, mut listings) = (vec![profile.basis.explanation()], Vec::new());
    for shader in &profile.shaders {
        let title = annotate::shader_heading(profile, shader);
        let excerpts = annotate::excerpts(shader, annotation, &mut notes);
        listings.extend(excerpts.iter().map(|excerpt| listing(title.as_deref(), excerpt)));
    }
    json!({ "listings": listings, "notes": annotate::closing_notes(notes) })
}

/// A line is its number, its text, its fraction of the time and its cells. `null` stands for those left out.
fn listing(shader: Option<&str>, excerpt: &Excerpt) -> Value {
    let lines = excerpt.lines.iter().map(|line| {
        let line = line.as_ref()?;
        let text = fitted(&line.text.replace('\t', "    "), LINE_COLUMNS);
        let fraction = line.figures.map_or(0.0, |figures| (figures.share * 1e4).round() / 1e4);
        Some((line.number, text, fraction, line.figures.map(|it| excerpt.cells(it))))
    });
    json!({
        "name": label(&excerpt.name),
        "shader": shader.map(label),
        "columns": excerpt.headings(),
        "lines": Vec::from_iter(lines),
    })
}
