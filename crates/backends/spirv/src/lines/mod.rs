//! Rewrites a shader to count how often each of its blocks runs, and to clock its loops and calls.
//!
//! The entry point's functions are copied twice: one copy counts, and the other reads the clock. A new
//! entry point sends a sample of the workgroups, or of the screen's tiles, to each copy, and all the
//! rest to the program's own code. So counting does not slow what is clocked, and most threads run
//! no added instruction after the first few.
//!
//! Both copies add to one zeroed table of 64-bit words, whose address is a constant of the shader.
//! Beyond what [`rewrite`](crate::rewrite) needs, the device must have subgroup ballots in the
//! shader's stage, and for fragment shaders `fragmentStoresAndAtomics`.

mod classes;
mod copies;
mod debug_info;
mod early_tests;
mod flow;
mod join;
mod listing;
mod operands;
mod probes;
mod shader;
mod table;

pub use table::Table;

use crate::Refusal;
use flow::Flow;
use shader::Shader;
use warpglass_trace::code::Code;

/// The stage of an entry point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// A compute shader.
    Compute,
    /// A fragment shader, and what its pipeline does with depth and stencil.
    Fragment(DepthTests),
}

/// Whether a pipeline would give the same results if it tested depth before its fragment shader ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DepthTests {
    /// It tests neither depth nor stencil.
    Absent,
    /// It would, unless the shader itself prevents that.
    MayRunEarly,
    /// It might not, for this reason.
    MayRunLate(&'static str),
}

/// The clock that a shader reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// It needs `shaderSubgroupClock`.
    Subgroup,
    /// It needs `shaderDeviceClock`.
    Device,
}

/// An entry point that can be measured.
pub struct Measurable<'a> {
    shader: Shader<'a>,
    flow: Flow,
    forces_early_tests: bool,
}

impl<'a> Measurable<'a> {
    /// Reads the entry point, or says why it cannot be rewritten safely.
    pub fn new(words: &'a [u32], entry_point: &str, stage: Stage) -> Result<Self, Refusal> {
        let shader = Shader::parse(words, entry_point, stage)?;
        let forces_early_tests = match stage {
            Stage::Compute => false,
            Stage::Fragment(tests) => early_tests::must_be_declared(&shader, tests)?,
        };
        Ok(Self { flow: Flow::of(&shader)?, shader, forces_early_tests })
    }

    /// The layout of the table that the rewritten shader adds to.
    pub fn table(&self) -> Table {
        Table::of(&self.flow)
    }

    /// The module, with the entry point adding to the table at `address`. It is at least SPIR-V 1.3.
    pub fn rewrite(&self, address: u64, clock: Clock) -> Result<Vec<u32>, Refusal> {
        let Self { shader, flow, forces_early_tests } = self;
        let additions = probes::build(shader, flow, address, clock);
        join::join(shader, &additions.map_err(|_| Refusal::Malformed)?, *forces_early_tests)
    }

    /// The entry point as a trace holds it.
    pub fn listing(&self) -> Code {
        listing::of(&self.shader, &self.flow)
    }
}
