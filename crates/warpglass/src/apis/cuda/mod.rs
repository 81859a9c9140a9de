//! CUDA: the driver and NVTX each load the library that a variable names.

mod nsight;
mod test_program;

use crate::agent::Agent;
use crate::back_end::{
    BackEnd, CaptureStart, CaptureTool, CounterAccess, Diagnosis, Problem, TestProgram,
};
use crate::options::Options;
use crate::variables::Variables;
use anyhow::{Result, bail, ensure};
use std::env;
use std::path::Path;
use warpglass_cuda::{Obstacle, counters};
use warpglass_runtime::settings;
use warpglass_trace::Api;

pub const BACK_END: BackEnd = BackEnd {
    api: Api::Cuda,
    inject,
    prepare_options,
    examine,
    libraries: &["libcuda.so"],
    needed_variables: &[&[INJECTIONS[0]]],
    explain_silence: || None,
    after_run: |_, _, _| None,
    keeps_budget: false,
    counters: Some(CounterAccess {
        is_installed: counters::has_driver,
        variables: &[],
        list: |is_sought| counters::offers(is_sought).map_err(problem),
        trusts_portable_names: true,
        reads_one_group: false,
        domain_is_queue_family: false,
    }),
    capture: Some(CaptureTool {
        name: "Nsight Compute",
        extension: "ncu-rep",
        application: None,
        is_installed: || nsight::locate().is_ok(),
        start: CaptureStart::Launcher(nsight::run),
    }),
    test_program: TestProgram {
        run: || test_program::run().map(|()| 1),
        kernels: &[test_program::KERNEL],
        launches: test_program::LAUNCHES,
        threads: test_program::THREADS,
        transfers: 2,
    },
    demo: None,
};

const INJECTIONS: [&str; 2] = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"];

fn prepare_options(options: &Options, _: &mut Variables) -> Result<()> {
    let flags = &options.flags;
    let replays = flags.is_on(settings::REPLAY);
    ensure!(
        !replays || !options.counters()?.is_empty(),
        "--replay is for --counters, which is not given"
    );
    let own = [
        ("--replay", replays),
        ("--host-calls", flags.is_on(settings::HOST_CALLS)),
        ("--torch-ops", flags.is_on(settings::TORCH_OPS)),
        ("--between", flags.get(settings::BETWEEN).is_some()),
    ];
    if let Some((name, _)) = own.iter().find(|(_, is_given)| *is_given) {
        ensure!(options.records(Api::Cuda), "{name} is for CUDA, which --api leaves out");
    }
    Ok(())
}

fn inject(agent: &Agent, _: &Options, variables: &mut Variables) -> Result<()> {
    if let Some(problem) = other_profiler() {
        bail!("{problem}");
    }
    for name in INJECTIONS {
        variables.set(name, agent.library());
    }
    Ok(())
}

/// Each variable names only one library, so another profiler that the user has set there is left alone.
fn other_profiler() -> Option<Problem> {
    INJECTIONS.into_iter().find_map(|name| {
        let path = env::var_os(name).filter(|path| !path.is_empty())?;
        (!Path::new(&path).ends_with("warpglass-agent")).then(|| {
            Problem::new(
                format!("{name} already names another tool, {path:?}"),
                format!("run the program under one profiler at a time, or unset {name}"),
            )
        })
    })
}

fn problem(Obstacle { cause, fix, .. }: Obstacle) -> Problem {
    Problem::new(cause, fix)
}

fn examine() -> Diagnosis {
    if let Some(problem) = other_profiler() {
        return problem.into();
    }
    let survey = warpglass_cuda::diagnose();
    Diagnosis {
        found: survey.found,
        warnings: survey.warnings.into_iter().map(problem).collect(),
        obstacle: survey.obstacle.map(problem),
    }
}
