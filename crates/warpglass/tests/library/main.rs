//! The zones library as its users meet it: examples, traces, the installed C library, and Tracy.

mod c;
#[path = "../support/mod.rs"]
mod support;
mod traces;
#[cfg(feature = "tracy")]
mod tracy;

use std::ffi::OsStr;
use std::process::Command;

const VALIDATION: (&str, &str) = ("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation");

/// A program that gets no settings from the caller's environment.
fn program(path: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(path);
    for (name, _) in support::warpglass().get_envs() {
        command.env_remove(name);
    }
    command
}
