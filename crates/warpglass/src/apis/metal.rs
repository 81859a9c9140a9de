//! Metal: the dynamic linker loads the library into the program.

use crate::agent::Agent;
use crate::back_end::{
    BackEnd, CaptureStart, CaptureTool, CounterAccess, Diagnosis, Problem, TestProgram,
};
use crate::options::Options;
use crate::variables::Variables;
use anyhow::Result;
use std::path::Path;
use warpglass_metal::{AVAILABLE, LOADED_MARKER, Work, run_known_work, survey};
use warpglass_trace::Api;

pub const BACK_END: BackEnd = BackEnd {
    api: Api::Metal,
    inject,
    prepare_options: |_, _| Ok(()),
    examine,
    // Only Linux shows the libraries of another process.
    libraries: &[],
    needed_variables: &[&[PRELOAD]],
    explain_silence,
    after_run: explain_refusal,
    keeps_budget: true,
    counters: Some(CounterAccess {
        is_installed: || AVAILABLE,
        variables: &[],
        list: |_| Ok(survey().into_iter().flat_map(|device| device.offers).collect()),
        trusts_portable_names: true,
        reads_one_group: false,
        domain_is_queue_family: false,
    }),
    capture: Some(CaptureTool {
        name: "Metal",
        extension: "gputrace",
        application: Some("xcode"),
        is_installed: || cfg!(target_os = "macos"),
        start: CaptureStart::Variables(enable_captures),
    }),
    test_program: TestProgram {
        run: || run_known_work().map(|_| 1).map_err(anyhow::Error::msg),
        kernels: &Work::KERNELS,
        launches: Work::STEPS,
        threads: Work::THREADS,
        transfers: Work::STEPS,
    },
    demo: Some(demo),
};

/// The variable that names libraries to load. The stand-in classes, on Linux, use the second.
const PRELOAD: &str =
    if cfg!(target_vendor = "apple") { "DYLD_INSERT_LIBRARIES" } else { "LD_PRELOAD" };

fn inject(agent: &Agent, _: &Options, variables: &mut Variables) -> Result<()> {
    variables.prepend(PRELOAD, agent.library_without(&[':', ' '])?, None);
    Ok(())
}

fn enable_captures(variables: &mut Variables) -> Result<()> {
    variables.set("MTL_CAPTURE_ENABLED", "1");
    variables.set("METAL_CAPTURE_ENABLED", "1");
    Ok(())
}

/// Runs three kernels on the default device, and checks their results.
fn demo() -> Result<()> {
    let device = run_known_work().map_err(anyhow::Error::msg)?;
    println!("Ran {} steps of three kernels on {device}. Every thread was counted.", Work::STEPS);
    Ok(())
}

fn explain_silence() -> Option<String> {
    let hint = "Metal is out of reach in a hardened program, and in whatever is started through one \
                of the system's own, such as /bin/sh or /usr/bin/env.";
    Some(hint.to_owned())
}

/// Says that the program refused the library, if no process left its mark in the trace's `folder`.
fn explain_refusal(_: &Options, folder: &Path, program: &str) -> Option<String> {
    let was_loaded = std::fs::remove_file(folder.join(LOADED_MARKER)).is_ok();
    (folder.is_dir() && !was_loaded).then(|| {
        format!(
            "{program:?} refused the injected library, so its Metal work was not recorded. macOS \
             ignores {PRELOAD} for the system's own programs, such as /bin/sh and /usr/bin/env, and \
             for those with the hardened runtime. Start the program directly. If it is hardened, \
             sign a copy with the entitlements com.apple.security.cs.allow-dyld-environment-variables \
             and com.apple.security.cs.disable-library-validation, or use the zones library. \
             A program of another architecture than warpglass's is not recorded either."
        )
    })
}

fn examine() -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    for device in survey() {
        let Some(points) = device.sampling else {
            diagnosis.warnings.push(Problem::new(
                format!("{} has no counter sampling", device.name),
                "none here: whole command buffers are timed, or with --detail command, encoders roughly",
            ));
            diagnosis.found.push(device.name);
            continue;
        };
        diagnosis.found.push(format!(
            "{}: samples at {points} boundaries, {:.3} ns a tick",
            device.name, device.period_ns
        ));
    }
    if diagnosis.found.is_empty() {
        let fix = "use a Mac with a GPU; a virtual machine may have none";
        diagnosis.obstacle = Some(Problem::new("there is no Metal device", fix));
    }
    diagnosis
}
