//! Inside a kernel: the share of each source line, from what `record --lines` measured.
//!
//! A [`Row`] that was measured has a [`Profile`], whose [`Shader`]s give their annotated
//! [source](Shader::source) and [disassembly](Shader::disassembly). The figures cover the whole
//! recording of the chosen processes, whatever times or steps a filter keeps.

mod causes;
mod costs;
mod model;
mod profile;
mod sampled;
mod shader;
mod stalls;
#[cfg(test)]
mod tests;

pub(crate) use causes::DIVERGED;
pub use model::*;
pub use shader::Shader;
pub use stalls::StallShare;

use crate::summary::{Row, Summary};
use crate::{GroupBy, Input};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use warpglass_trace::code::{Code, CodeTotals};
use warpglass_trace::{Api, KernelId, Kind};

/// What the kernels of one row have.
#[derive(Default)]
struct Found<'a> {
    /// By stream and id, since a pipeline that is renamed has several kernels.
    totals: BTreeMap<(usize, u32), (&'a Arc<Code>, &'a CodeTotals)>,
    refusals: BTreeSet<&'a str>,
    is_rewritten: bool,
    sources: Vec<&'a Arc<Code>>,
}

impl Summary {
    /// Whether it was recorded with `--lines`.
    pub fn asked_for_lines(&self) -> bool {
        self.notes.iter().any(|note| note.code == Code::NOTE)
    }
}

/// Gives each kernel's row its profile, or the reason why it has none.
pub(crate) fn attach(input: &Input, summary: &mut Summary) {
    if !summary.asked_for_lines() || !matches!(summary.by, GroupBy::Name | GroupBy::Shape) {
        return;
    }
    let mut found = FxHashMap::<_, Found>::default();
    for stream in input.streams() {
        let catalog = stream.catalog();
        let mut sampled = FxHashMap::<_, Vec<_>>::default();
        for measured @ (code, _) in catalog.code().sampled() {
            let symbol = code.functions.last().map(|function| function.name.as_str());
            sampled.entry(symbol).or_default().push(measured);
        }
        for (id, kernel) in (0..).map(KernelId).zip(catalog.kernels()) {
            let samples = sampled.get(&Some(kernel.name.as_str()));
            let [totals, refusal, sources] =
                [Code::TOTALS, Code::REFUSAL, Code::SOURCES].map(|it| kernel.attributes.get(it));
            if totals.or(refusal).or(sources).is_some() || samples.is_some() {
                let variant = (summary.by == GroupBy::Shape).then_some(kernel.variant.as_str());
                let own = found.entry((kernel.kind, stream.kernel_name(id), variant)).or_default();
                let id = totals.and_then(|id| id.parse().ok());
                let measured =
                    id.and_then(|id| Some(((stream.index(), id), catalog.code().get(id)?)));
                own.totals.extend(measured);
                let samples = samples.into_iter().flatten();
                own.totals.extend(samples.map(|&it| ((stream.index(), it.1.id), it)));
                own.refusals.extend(refusal.map(String::as_str));
                own.is_rewritten |= totals.is_some();
                let hashes = sources.iter().flat_map(|list| list.split(' '));
                for code in hashes.filter_map(|hash| catalog.code().with_hash(hash.parse().ok()?)) {
                    if own.sources.iter().all(|known| known.hash != code.hash) {
                        own.sources.push(code);
                    }
                }
            }
        }
    }
    let has_failed = summary.notes.iter().any(|note| note.code == Code::UNSAMPLED);
    for row in summary.rows.iter_mut().filter(|row| !row.overflow) {
        let kinds = [Kind::Dispatch, Kind::Draw];
        let Some(kind) = kinds.into_iter().find(|kind| row.kind == *kind) else { continue };
        let own = found.get(&(kind, row.name.as_str(), row.variant.as_deref()));
        let outcome = match row.api {
            Api::Cuda => sampled_profile_of(row, own, has_failed),
            _ => profile_of(row, own.filter(|_| row.api == Api::Vulkan)),
        };
        row.attributes
            .retain(|key, _| ![Code::TOTALS, Code::REFUSAL, Code::SOURCES].contains(&&**key));
        let sources =
            own.filter(|_| row.api == Api::OpenGl).into_iter().flat_map(|own| &own.sources);
        row.sources = sources.map(|&code| Arc::clone(code)).collect();
        match outcome {
            Ok(profile) => row.inside = Some(Arc::new(profile)),
            Err(reason) => row.no_lines = Some(reason),
        }
    }
}

fn sampled_profile_of(
    row: &Row,
    found: Option<&Found>,
    has_failed: bool,
) -> Result<Profile, String> {
    match found.filter(|found| !found.totals.is_empty()) {
        Some(found) => Ok(sampled::of(found.totals.values().copied())?),
        None if row.serialised >= row.calls => {
            Err("counters measured all its launches; record with --lines alone".into())
        }
        None if has_failed => {
            Err("sampling stopped or never began, as the summary's note says".into())
        }
        None => Err("too few samples fell in it".into()),
    }
}

fn profile_of(row: &Row, found: Option<&Found>) -> Result<Profile, String> {
    let Some(found) = found else {
        return Err(match row.api {
            Api::Vulkan => "only the compute and fragment shaders of pipelines are measured".into(),
            Api::OpenGl => {
                "--lines measures only CUDA and Vulkan; of OpenGL's it keeps the GLSL".into()
            }
            _ => "--lines measures only CUDA and Vulkan".into(),
        });
    };
    let refusals = Vec::from_iter(found.refusals.iter().map(|&reason| reason.to_owned()));
    if found.totals.is_empty() {
        return Err(match found.is_rewritten {
            true => "none of its threads fell in the sample".to_owned(),
            false => refusals.join("; "),
        });
    }
    let profile = profile::of(found.totals.values().copied(), &row.attributes)?;
    Ok(Profile { left_out: refusals, ..profile })
}
