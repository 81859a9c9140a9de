//! Dividing the time of each region among its instructions.

use warpglass_trace::code::{Block, Code, Instruction, InstructionClass as Class};

/// A rough cost of one operation. It matters only among the instructions of one region.
fn weight(instruction: &Instruction) -> f64 {
    let each = match instruction.class {
        Class::Other => 0.0,
        Class::Arithmetic | Class::Branch => 1.0,
        Class::Special | Class::Shared | Class::Subgroup => 4.0,
        Class::Double | Class::Load | Class::Store | Class::Barrier => 8.0,
        Class::DoubleConversion | Class::Local => 8.0,
        Class::Texture | Class::Atomic | Class::Matrix => 16.0,
        Class::Ray => 64.0,
    };
    each * f64::from(instruction.operations)
}

/// One instruction's part of the time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// These add up to the whole.
    pub charged: f64,
    /// In a small function, its part of what the calls are charged.
    pub in_callers: f64,
    /// In sampled code, the part of `charged` in which it was issued.
    pub issued: f64,
}

/// Whether every number in `code` names something, and each function calls only earlier ones.
pub fn is_sound(code: &Code, counters: usize, cycles: usize) -> bool {
    let holds = |number: u32, length: usize| (number as usize) < length;
    let is_block_sound = |block: &Block, earlier: usize| {
        holds(block.counter, counters)
            && holds(block.region, code.regions.len())
            && block.instructions.iter().all(|it| {
                it.callee.is_none_or(|callee| holds(callee, earlier))
                    && it
                        .line
                        .iter()
                        .chain(&it.inlined_at)
                        .all(|it| holds(it.file, code.files.len()))
            })
    };
    [0, code.regions.len()].contains(&cycles)
        && !code.functions.is_empty()
        && code.functions.iter().enumerate().all(|(index, function)| {
            !function.blocks.is_empty()
                && function.blocks.iter().all(|it| is_block_sound(it, index))
        })
}

/// The cost of each instruction of sound code, in its order. Without `cycles` the unit is that of
/// [`weight`].
pub fn divide(code: &Code, counts: &[[f64; 2]], cycles: Option<&[f64]>) -> Vec<Cost> {
    let blocks = || code.functions.iter().flat_map(|function| &function.blocks);
    let mut is_counted = vec![false; code.regions.len()];
    for block in blocks() {
        is_counted[block.region as usize] |= counts[block.counter as usize][1] > 0.0;
    }
    // A region may have run only in the sample that was clocked.
    let runs = |block: &Block| match is_counted[block.region as usize] || cycles.is_none() {
        true => counts[block.counter as usize][1],
        false => 1.0,
    };

    // The weight of all that ran in each region, and of one call of each function that has no clock.
    let (mut weights, mut of_call) = (vec![0.0; code.regions.len()], Vec::<f64>::new());
    let whole = |instruction: &Instruction, of_call: &[f64]| {
        weight(instruction) + instruction.callee.map_or(0.0, |callee| of_call[callee as usize])
    };
    for function in &code.functions {
        for block in &function.blocks {
            let sum: f64 = block.instructions.iter().map(|it| whole(it, &of_call)).sum();
            weights[block.region as usize] += runs(block) * sum;
        }
        let first = &function.blocks[0];
        let is_clocked = code.regions[first.region as usize].is_clocked;
        of_call.push(if is_clocked {
            0.0
        } else {
            ratio(weights[first.region as usize], runs(first))
        });
    }

    let own = cycles.unwrap_or(&weights).iter().zip(&code.regions);
    let mut times = Vec::from_iter(own.map(|(&time, it)| if it.is_clocked { time } else { 0.0 }));
    let mut costs = Vec::new();
    // Callers come first, and pass time on to the functions that have no clock.
    for function in code.functions.iter().rev() {
        for block in function.blocks.iter().rev() {
            let region = block.region as usize;
            let rate = runs(block) * ratio(times[region], weights[region]);
            for instruction in block.instructions.iter().rev() {
                let mut cost = rate * whole(instruction, &of_call);
                if let Some(callee) = instruction.callee.map(|it| &code.functions[it as usize]) {
                    times[callee.blocks[0].region as usize] += cost;
                    cost = if callee.is_small { cost } else { 0.0 };
                }
                costs.push(match function.is_small {
                    true => Cost { charged: 0.0, in_callers: cost, issued: 0.0 },
                    false => Cost { charged: cost, in_callers: 0.0, issued: 0.0 },
                });
            }
        }
    }
    costs.reverse();
    costs
}

/// `part` over `whole`, or 0 where that is no number.
pub fn ratio(part: f64, whole: f64) -> f64 {
    Some(part / whole).filter(|ratio| ratio.is_finite()).unwrap_or(0.0)
}
