//! NVIDIA's stall reasons, in the trace's terms.

use warpglass_trace::code::Stall;

/// What a reason's name stands for. Each sample has one reason that has an answer here; the others
/// count some of the same samples again.
pub fn stall(name: &str) -> Option<Stall> {
    let name = name.split_once("_issue_stalled_")?.1;
    (!name.ends_with("_not_issued")).then_some(match name {
        "selected" => Stall::Issued,
        "not_selected" | "dispatch_stall" => Stall::NotChosen,
        "wait" => Stall::Dependency,
        "math_pipe_throttle" => Stall::BusyUnit,
        "short_scoreboard" => Stall::NearResult,
        "mio_throttle" => Stall::NearQueue,
        "long_scoreboard" => Stall::Memory,
        "lg_throttle" | "tex_throttle" => Stall::MemoryQueue,
        "drain" => Stall::Stores,
        "imc_miss" => Stall::Constant,
        "barrier" => Stall::Barrier,
        "membar" => Stall::Fence,
        "gmma" | "warpgroup_arrive" => Stall::Matrix,
        "branch_resolving" | "no_instructions" => Stall::Fetch,
        "sleeping" => Stall::Sleep,
        _ => Stall::Other,
    })
}
