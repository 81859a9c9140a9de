//! Which instruction a stalled one waits for.
//!
//! A sample names the instruction that a warp would issue next. If that needs the result of a load,
//! the load is to blame. The compiler links the two by a scoreboard, which the load sets.

use crate::opcodes;
use crate::sass::Instruction;
use std::collections::{BTreeMap, BTreeSet};
use warpglass_trace::code::{InstructionClass as Class, Stall};

/// A search looks at no more instructions than this.
const MAX_STEPS: usize = 4096;

/// A kernel's instructions, and the ways between them.
pub struct Flow {
    pub instructions: Vec<Instruction>,
    /// The branches that lead to each instruction.
    branches: BTreeMap<usize, Vec<usize>>,
}

impl Flow {
    pub fn new(instructions: Vec<Instruction>, architecture: u32) -> Self {
        let mut branches = BTreeMap::<_, Vec<_>>::new();
        for (index, instruction) in instructions.iter().enumerate() {
            let jump = instruction.jump(architecture);
            if let Some(target) = jump.and_then(|it| (index + 1).checked_add_signed(it as isize)) {
                branches.entry(target).or_default().push(index);
            }
        }
        Self { instructions, branches }
    }

    /// The instructions that may have held up the one at `index`. It is itself if no other is known.
    pub fn awaited(&self, index: usize, stall: Stall) -> Vec<usize> {
        // A warp that has ended stands after its last instruction.
        let has_ended = |before: &usize| {
            stall == Stall::Stores && self.instructions[*before].opcode() == opcodes::EXIT
        };
        let index = index.checked_sub(1).filter(has_ended).unwrap_or(index);
        let is_far = |it: Instruction| {
            use Class::*;
            matches!(it.class, Load | Store | Local | Texture | Atomic)
        };
        let pending = |is_meant: &dyn Fn(Instruction) -> bool| {
            let awaited = self.instructions[index].scoreboards_awaited();
            let each = (0..6).map(|number| awaited & (1 << number)).filter(|&mask| mask != 0);
            let found = each.flat_map(|mask| {
                let sets = |it: Instruction| it.scoreboards_set() & mask != 0 && is_meant(it);
                self.before(index, sets, |it| it.scoreboards_awaited() & mask != 0)
            });
            BTreeSet::from_iter(found)
        };
        let is_barrier = |it: Instruction| it.class == Class::Barrier;
        let found = match stall {
            Stall::Memory => pending(&is_far),
            Stall::NearResult => pending(&|it| !is_far(it)),
            Stall::Constant => pending(&|it| it.opcode() == opcodes::CONSTANT_LOAD),
            Stall::Stores => {
                self.before(index, |it| matches!(it.class, Class::Store | Class::Atomic), |_| false)
            }
            Stall::Barrier | Stall::Fence => self.before(index, is_barrier, is_barrier),
            _ => BTreeSet::new(),
        };
        if found.is_empty() { vec![index] } else { Vec::from_iter(found) }
    }

    /// Those that can run before the instruction at `index`, back to the first on each way that `ends` it.
    fn before(
        &self,
        index: usize,
        is_wanted: impl Fn(Instruction) -> bool,
        ends: impl Fn(Instruction) -> bool,
    ) -> BTreeSet<usize> {
        let (mut seen, mut open) = (BTreeSet::new(), vec![index]);
        while let Some(index) = open.pop().filter(|_| seen.len() < MAX_STEPS) {
            let above = index.checked_sub(1).filter(|&it| self.instructions[it].falls_through());
            for &earlier in above.iter().chain(self.branches.get(&index).into_iter().flatten()) {
                if seen.insert(earlier) && !ends(self.instructions[earlier]) {
                    open.push(earlier);
                }
            }
        }
        seen.retain(|&it| is_wanted(self.instructions[it]));
        seen
    }
}
