//! What a profile shows to waste time. A rule fires only on what was counted.

use super::costs::ratio;
use super::{Cause, Profile};
use crate::stacks::Place;
use warpglass_trace::Attributes;
use warpglass_trace::code::InstructionClass as Class;

/// Code has diverged if no more than this fraction of its threads is active.
pub const DIVERGED: f64 = 0.6;
/// Double precision matters from this fraction of all arithmetic.
const MANY_DOUBLES: f64 = 0.1;

/// Why a line with this fraction of active threads is slow.
pub fn of_line(active: f64) -> Option<String> {
    (active <= DIVERGED).then(|| format!("runs with {:.0}% of its threads active", 100.0 * active))
}

pub fn find(profile: &Profile, attributes: &Attributes) -> Vec<Cause> {
    [divergence(profile), doubles(profile), spills(attributes)].into_iter().flatten().collect()
}

fn divergence(profile: &Profile) -> Option<Cause> {
    let idle = profile.lines.iter().map(|it| (it.share * (1.0 - it.active.unwrap_or(1.0)), &it.at));
    let active = profile.active?;
    (active <= DIVERGED).then(|| Cause {
        code: "divergence",
        text: format!(
            "Its threads diverge: on average {:.0}% of a subgroup is active, and the rest wait.",
            100.0 * active
        ),
        at: idle.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, at)| at.clone()),
        is_partial: false,
    })
}

fn doubles(profile: &Profile) -> Option<Cause> {
    let of = |class| profile.mix.get(&class).copied().unwrap_or(0.0);
    let part =
        ratio(of(Class::Double), of(Class::Double) + of(Class::Arithmetic) + of(Class::Special));
    (part >= MANY_DOUBLES).then(|| Cause {
        code: "double-precision",
        text: format!(
            "{:.0}% of its arithmetic is in double precision, which most GPUs run many times slower.",
            100.0 * part
        ),
        at: costliest(profile, Class::Double),
        is_partial: false,
    })
}

/// The line of the instruction of this class that takes longest.
fn costliest(profile: &Profile, class: Class) -> Option<Place> {
    let all = profile.shaders.iter().flat_map(|shader| {
        let of_class = shader.working().filter(move |(instruction, _)| instruction.class == class);
        of_class.filter_map(move |(instruction, figures)| {
            Some((figures.share + figures.share_in_callers, shader, instruction.line?))
        })
    });
    all.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, shader, line)| shader.place(line))
}

/// Each driver names its statistics in its own way.
fn spills(attributes: &Attributes) -> Option<Cause> {
    let figures = attributes.iter().filter_map(|(key, value)| {
        let name =
            key.strip_prefix("compiler-").filter(|it| it.to_lowercase().contains("spill"))?;
        (value.parse::<f64>().ok()? > 0.0).then(|| format!("{name}: {value}"))
    });
    let figures = figures.reduce(|all, more| format!("{all}, {more}"))?;
    let text = format!("The compiler ran out of registers and spilled some ({figures}).");
    Some(Cause::new("spills", text, None))
}
