//! `--capture`: RenderDoc lies between us and the driver, and each command counts as a submission.

use crate::names::Names;
use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;
use warpglass_capture::{Monitor, RenderDoc, Request, Timed};
use warpglass_runtime::Session;
use warpglass_runtime::library::Library;
use warpglass_trace::{Api, Span, Ticks};

/// Whether the program's calls go to RenderDoc. Its Vulkan layer alone takes none of them.
pub fn is_preloaded() -> bool {
    // SAFETY: the address is not used.
    unsafe { Library::global().function::<usize>("RENDERDOC_GetAPI") }.is_some()
}

pub fn is_renderdoc(path: &OsStr) -> bool {
    Path::new(path).file_name().is_some_and(|name| name == RenderDoc::LIBRARY)
}

/// The process's monitor, if its OpenGL is to be captured.
pub fn monitor(session: &'static Session) -> Option<&'static Monitor> {
    Request::from_env()?;
    if is_preloaded() {
        return Monitor::get(session.stream());
    }
    if session.settings().records(Api::Vulkan) {
        session.stream().note("capture-opengl", "--capture takes OpenGL only with `--api opengl`.");
    }
    None
}

/// Tells the monitor of the time of a pass, a group or a command.
pub fn measured(monitor: &Monitor, names: &Names, span: &Span<'_, Ticks>) {
    let (Ok(time), Some(kernel)) = (span.time, span.kernel) else { return };
    let (time, name) = (Duration::from_nanos(time.end.0 - time.start.0), &names.of(kernel));
    match span.members.first() {
        Some(first) => {
            monitor.measured(Timed::Together { name, member: &names.of(first.kernel) }, time)
        }
        None => monitor.measured(Timed::Command(name), time / span.count.max(1)),
    }
}
