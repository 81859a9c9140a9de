//! Keeping a fragment shader's depth tests, and so its results and its cost, as they are.
//!
//! A driver may test depth before a shader runs only if the shader writes no memory. Ours does, so it
//! must ask for early tests, which is right only where the order cannot be seen.

use super::DepthTests;
use super::shader::Shader;
use crate::Refusal::{self, EarlyTests, Unsupported};
use rspirv::spirv::{BuiltIn, Capability, ExecutionMode as Mode, Op};
use warpglass_trace::code::InstructionClass as Class;

/// Whether the rewritten shader must declare `EarlyFragmentTests`.
pub fn must_be_declared(shader: &Shader, tests: DepthTests) -> Result<bool, Refusal> {
    let does = |classes: &[Class]| shader.steps.iter().any(|step| classes.contains(&step.class));
    // A subgroup may span tiles, whose fragments then run different copies of the code.
    if does(&[Class::Subgroup]) {
        return Err(Unsupported("subgroup operations in a fragment shader"));
    }
    if shader.steps.iter().any(|step| step.op == Op::BeginInvocationInterlockEXT) {
        return Err(Unsupported("a fragment interlock"));
    }
    let has_any = |modes: &[Mode]| modes.iter().any(|&mode| shader.has_mode(mode));
    let bounds_depth = has_any(&[Mode::DepthGreater, Mode::DepthLess, Mode::DepthUnchanged]);
    let writes_depth = has_any(&[Mode::DepthReplacing, Mode::StencilRefReplacingEXT]);
    let is_late = does(&[Class::Store, Class::Atomic]) || (writes_depth && !bounds_depth);
    let reads_attachments = [
        Capability::InputAttachment,
        Capability::TileImageDepthReadAccessEXT,
        Capability::TileImageStencilReadAccessEXT,
    ];
    let reason = match tests {
        DepthTests::Absent => return Ok(false),
        _ if is_late || has_any(&[Mode::EarlyFragmentTests]) => return Ok(false),
        DepthTests::MayRunLate(reason) => reason,
        _ if shader.discards() => "it discards fragments",
        _ if writes_depth || has_any(&[Mode::EarlyAndLateFragmentTestsAMD]) => "it writes depth",
        _ if shader.built_in(BuiltIn::SampleMask).is_some() => "it uses the sample mask",
        _ if reads_attachments.iter().any(|&it| shader.has_capability(it)) => {
            "it reads an attachment"
        }
        DepthTests::MayRunEarly => return Ok(true),
    };
    Err(EarlyTests(reason))
}
