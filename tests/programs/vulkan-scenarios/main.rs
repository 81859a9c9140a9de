//! Small Vulkan programs, each doing one thing that profilers get wrong: `vulkan-scenarios NAME`.
//!
//! They print what a test needs to judge a trace: `executed N`, the dispatches that the device
//! itself counted, and `bracket A B`, the host's clock round a submission and its wait.

#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "the tests run every call here under the validation layer"
)]

#[path = "../../../crates/warpglass/src/demo/adapter.rs"]
mod adapter;
#[path = "../../../crates/warpglass/src/demo/commands.rs"]
mod commands;
#[path = "../../../crates/warpglass/src/demo/gpu.rs"]
mod gpu;

mod buffers;
mod canvas;
mod devices;
mod endings;
mod graphics;
mod kit;
mod modern;
mod names;
mod streams;
mod timing;

use anyhow::{Result, bail};

type Scenario = fn() -> Result<()>;

const SCENARIOS: &[(&str, Scenario)] = &[
    ("basic", timing::basic),
    ("overlap", timing::overlap),
    ("paced", timing::paced),
    ("idle", timing::idle),
    ("phases", timing::phases),
    ("transfers", timing::transfers),
    ("own-queries", timing::own_queries),
    ("submit2", timing::submit2),
    ("polling", timing::polling),
    ("hazard", timing::hazard),
    ("resubmit", buffers::resubmit),
    ("simultaneous", buffers::simultaneous),
    ("simultaneous-pending", buffers::simultaneous_pending),
    ("secondaries", buffers::secondaries),
    ("huge", buffers::huge),
    ("unsubmitted", buffers::unsubmitted),
    ("host-signal", buffers::host_signal),
    ("hang", buffers::hang),
    ("threads", buffers::threads),
    ("split-label", buffers::split_label),
    ("stream", streams::one_time),
    ("undeclared-stream", streams::undeclared),
    ("spanning-stream", streams::spanning),
    ("leaked-label", streams::leaked_label),
    ("backlog", streams::backlog),
    ("two-devices", devices::two_devices),
    ("reused-handles", devices::reused_handles),
    ("constant-features", devices::constant_features),
    ("every-queue", devices::every_queue),
    ("changing-queues", devices::changing_queues),
    ("naming", names::naming),
    ("shapes", names::shapes),
    ("hostile-names", names::hostile),
    ("numbered-labels", names::numbered_labels),
    ("pass", graphics::pass),
    ("draw-kinds", graphics::draw_kinds),
    ("secondary-pass", graphics::secondary_pass),
    ("multiview", graphics::multiview),
    ("suspended", graphics::suspended),
    ("equal-passes", graphics::equal_passes),
    ("many-frames", graphics::many_frames),
    ("layout-changes", graphics::layout_changes),
    ("mesh", modern::mesh),
    ("rays", modern::rays),
    ("shader-objects", modern::shader_objects),
    ("nested", modern::nested),
    ("exit", endings::exit),
    ("quick-exit", endings::quick_exit),
    ("abort", endings::abort),
    ("linger", endings::linger),
    ("trap", endings::trap),
    ("fork", endings::fork),
    ("exec", endings::exec),
    ("flood", endings::flood),
];

fn main() -> Result<()> {
    let name = std::env::args().nth(1).unwrap_or_default();
    match SCENARIOS.iter().find(|(known, _)| *known == name) {
        Some((_, scenario)) => scenario(),
        None => {
            let names: Vec<_> = SCENARIOS.iter().map(|(name, _)| *name).collect();
            bail!("name a scenario: {}", names.join(", "))
        }
    }
}
