//! Copies of a shader's functions, under new ids and with probes in them.

use super::flow::{Flow, Probe};
use super::operands::Role;
use super::shader::Shader;
use rspirv::spirv::Op;
use rustc_hash::FxHashMap;

/// One copy of all the functions.
pub struct Copy {
    /// The new id of each of their ids.
    pub ids: FxHashMap<u32, u32>,
    pub words: Vec<u32>,
}

pub fn emit(words: &mut Vec<u32>, op: Op, operands: &[u32]) {
    words.push((operands.len() as u32 + 1) << 16 | op as u32);
    words.extend(operands);
}

/// New ids for all that the functions define.
pub fn renumber(shader: &Shader, mut new_id: impl FnMut() -> u32) -> FxHashMap<u32, u32> {
    let results = shader.steps.iter().flat_map(|step| step.with_role(Role::Result));
    results.map(|id| (id, new_id())).collect()
}

/// Copies the functions, and has `insert` write whatever it wants for each probe.
pub fn copy(
    shader: &Shader,
    flow: &Flow,
    ids: FxHashMap<u32, u32>,
    mut insert: impl FnMut(&mut Vec<u32>, Probe),
) -> Copy {
    let (mut words, mut probes) = (Vec::new(), flow.probes.iter().peekable());
    for (position, step) in shader.steps.iter().enumerate() {
        while let Some(&(_, probe)) = probes.next_if(|(before, _)| *before == position) {
            insert(&mut words, probe);
        }
        // A function that is passed to an instruction, and not called, may use no subgroup operation.
        let may_name_function = matches!(step.op, Op::Function | Op::FunctionCall);
        let renumbered = step.operands.iter().zip(&step.roles).map(|(word, role)| match role {
            Role::Id if !may_name_function && flow.positions.contains_key(word) => *word,
            Role::Id | Role::Result => *ids.get(word).unwrap_or(word),
            Role::ResultType | Role::Literal => *word,
        });
        emit(&mut words, step.op, &Vec::from_iter(renumbered));
    }
    Copy { ids, words }
}
