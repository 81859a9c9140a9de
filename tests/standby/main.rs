//! `--standby` and `warpglass attach`. Level Zero's test is with its driver.

mod refusals;
mod repeated;
mod vulkan;
mod windows;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use support::standby::Server;
use support::{Record, Report, compile_c, source};
use warpglass_tests as support;

fn build(api: &str, library: &str) -> PathBuf {
    // Each test may be a process of its own, so a finished file is moved into place.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let flags = [&format!("-DAPI=\"{api}.h\""), "-pthread", library];
    let built = compile_c(&source("tests/standby/programs/server.c"), folder.path(), &flags);
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("server-{api}"));
    std::fs::rename(built, &path).unwrap();
    path
}

static ON_OPENCL: LazyLock<PathBuf> = LazyLock::new(|| build("opencl", "-lOpenCL"));
static ON_VULKAN: LazyLock<PathBuf> = LazyLock::new(|| build("vulkan", "-lvulkan"));

fn with_opencl() -> Record {
    Record::new(&*ON_OPENCL)
}

fn with_vulkan() -> Record {
    Record::new(&*ON_VULKAN).on_lavapipe().env("LP_NUM_THREADS", "0")
}

/// A server that has worked while standing by.
fn warmed_up(record: Record) -> Server {
    let mut server = Server::start(record);
    server.ask("threads 5");
    server
}

fn on_each_api() -> impl Iterator<Item = Server> {
    [with_opencl, with_vulkan].into_iter().map(|record| warmed_up(record()))
}

/// The calls of the kernel, each of which must have been timed.
#[track_caller]
fn ticks(report: &Report) -> u64 {
    let row = report.row("tick");
    assert_eq!(row.missing, 0, "{row:?}");
    row.calls
}

/// The files of traces that a process has open or mapped.
fn streams_held(pid: u32) -> usize {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let open = descriptors.filter_map(|entry| entry.path().read_link().ok());
    let open = open.filter(|path| path.to_string_lossy().contains(".wgs")).count();
    open + std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().matches(".wgs").count()
}
