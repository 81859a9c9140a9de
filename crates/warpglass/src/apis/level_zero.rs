//! Level Zero: callbacks of the loader's tracing layer, which only a preloaded library can register.

use crate::agent::Agent;
use crate::back_end::{BackEnd, CounterAccess, Diagnosis, Problem, TestProgram};
use crate::options::Options;
use crate::variables::Variables;
use anyhow::{Result, bail, ensure};
use std::path::{Path, PathBuf};
use std::{env, fs};
use warpglass_level_zero::client::{self, Absence};
use warpglass_level_zero::{metrics, tracer};
use warpglass_recorder::counters::{Sampling, select};
use warpglass_runtime::settings;
use warpglass_trace::Api;

pub const BACK_END: BackEnd = BackEnd {
    api: Api::LevelZero,
    inject,
    prepare_options,
    examine,
    libraries: &["libze_loader.so"],
    needed_variables: &[&["LD_PRELOAD"], &[tracer::ENABLE_TRACING]],
    explain_silence,
    after_run: |_, _, _| None,
    keeps_budget: false,
    counters: Some(COUNTERS),
    capture: None,
    test_program: TestProgram {
        run: || client::run_known_work().map_err(anyhow::Error::msg),
        kernels: &[client::KERNEL],
        launches: client::LAUNCHES,
        threads: client::THREADS,
        transfers: 2,
    },
    demo: None,
};

const COUNTERS: CounterAccess = CounterAccess {
    is_installed: has_driver,
    variables: &[(metrics::ENABLE, "1")],
    list: |_| metrics::offers().map_err(problem),
    trusts_portable_names: false,
    reads_one_group: true,
    domain_is_queue_family: false,
};

/// Refuses `--skip-execution` unless kernels can really be skipped.
fn prepare_options(options: &Options, variables: &mut Variables) -> Result<()> {
    if options.flags.get(settings::SKIP_EXECUTION).is_none_or(|pattern| pattern.is_empty()) {
        return Ok(());
    }
    ensure!(
        options.records(Api::LevelZero) && has_driver(),
        "--skip-execution works only through Level Zero, which is not being recorded here"
    );
    let offers = match COUNTERS.offers(Api::LevelZero)? {
        Ok(offers) => offers,
        Err(problem) => bail!("--skip-execution needs metrics: {problem}"),
    };
    let wanted = warpglass_recorder::counters::offered(&offers, &options.counters()?);
    let selected = select(&offers, &wanted).unwrap_or_default();
    ensure!(
        selected.iter().all(|(_, offer)| offer.sampling == Sampling::Event),
        "--skip-execution uses a query, and the hardware cannot serve queries while it streams \
             time-based counters"
    );
    COUNTERS.enable(variables);
    Ok(())
}

fn problem(obstacle: metrics::Obstacle) -> Problem {
    Problem::new(obstacle.cause, obstacle.fix)
}

/// Whether the loader would find a driver. Nothing is preloaded on a machine without one.
fn has_driver() -> bool {
    const NAMES: [&str; 4] = [
        "libze_intel_gpu.so.1",
        "libze_intel_gpu_legacy1.so.1",
        "libze_intel_npu.so.1",
        "libze_intel_vpu.so.1",
    ];
    let is_cached = || {
        let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
        cache
            .split(|&byte| byte == 0)
            .any(|path| NAMES.iter().any(|name| path.ends_with(name.as_bytes())))
    };
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let usual = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib"];
    let mut folders = env::split_paths(&search_path).chain(usual.map(PathBuf::from));
    env::var_os("ZE_ENABLE_ALT_DRIVERS").is_some_and(|drivers| !drivers.is_empty())
        || folders.any(|folder| NAMES.iter().any(|name| Path::exists(&folder.join(name))))
        || is_cached()
}

fn inject(agent: &Agent, options: &Options, variables: &mut Variables) -> Result<()> {
    if !has_driver() && !options.api.contains(&Api::LevelZero) {
        return Ok(());
    }
    variables.preload(&agent.library_without(&[':', ' '])?);
    variables.set(tracer::ENABLE_TRACING, "1");
    Ok(())
}

fn explain_silence() -> Option<String> {
    let hint = "If the program opens Level Zero's loader while it runs, try `--api level-zero`.";
    has_driver().then(|| hint.to_owned())
}

fn examine() -> Diagnosis {
    let install_loader = "install libze1, or level-zero";
    let found = match client::describe_devices() {
        Ok(found) => found,
        Err(Absence::Driver(reason)) => {
            let cause = format!("no Level Zero driver has a device ({reason})");
            let fix =
                "install Intel's compute runtime (libze-intel-gpu1), and join the render group";
            return Problem::new(cause, fix).into();
        }
        Err(_) => {
            return Problem::new("the Level Zero loader is not installed", install_loader).into();
        }
    };
    let mut diagnosis = Diagnosis { found, ..Diagnosis::default() };
    if !tracer::has_tracing_layer() {
        diagnosis.obstacle =
            Some(Problem::new("the loader's tracing layer is missing", install_loader));
    }
    let lack = match COUNTERS.offers(Api::LevelZero) {
        Ok(Ok(offers)) => {
            diagnosis.found.push(format!("{} counters: see `warpglass counters`", offers.len()));
            metrics::closed_setting().map(problem)
        }
        Ok(Err(problem)) => Some(problem),
        Err(error) => Some(Problem::new(format!("{error:#}"), "run `warpglass counters`")),
    };
    let no_counters = |Problem { cause, fix }| Problem::new(format!("no counters: {cause}"), fix);
    diagnosis.warnings.extend(lack.map(no_counters));
    diagnosis
}
