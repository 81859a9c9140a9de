//! Steam's container and Flatpak: making the library and the trace's folder reachable inside.

mod flatpak;
mod steam;

use crate::agent::Agent;
use crate::variables::Variables;
use anyhow::Result;
use std::path::Path;
use std::process::Command;

/// Both put a system of their own in these folders, and mount nothing of the host's there.
const RESERVED: [&str; 8] = ["/app", "/bin", "/dev", "/etc", "/lib", "/lib64", "/sbin", "/usr"];

fn is_reserved(path: &Path) -> bool {
    RESERVED.iter().any(|folder| path.starts_with(folder))
}

/// The library, or a copy of it if `command` starts a container that would hide it.
pub fn reachable(agent: Agent, command: &Command) -> Result<Agent> {
    let is_needed = flatpak::Run::find(command).is_some() || steam::may_start(command);
    if is_needed && is_reserved(agent.library()) { agent.copied() } else { Ok(agent) }
}

/// Has a container that `command` starts mount our files and `trace`, and pass `variables` on.
pub fn share(agent: &Agent, trace: &Path, variables: &mut Variables, command: &mut Command) {
    let mut files = agent.folders();
    files.push(agent.library().to_owned());
    files.retain(|path| !is_reserved(path));
    if let Some(run) = flatpak::Run::find(command) {
        *command = run.sharing(&files, trace, variables);
    }
    steam::share(&files, trace, variables);
}

/// The application that `command` has Flatpak run.
pub fn application(command: &Command) -> Option<String> {
    flatpak::Run::find(command).map(|run| run.application().to_string_lossy().into_owned())
}

/// For `doctor`: each launcher that is installed, and what to know of it.
pub fn describe() -> Vec<(&'static str, String)> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let has = |name: &str| std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
    let all = [
        (has("wine"), "Wine", "`warpglass record -- wine GAME.exe` records 64-bit programs".into()),
        (has("flatpak"), "Flatpak", "use `warpglass record -- flatpak run APP`".into()),
        (
            has("steam"),
            "Steam",
            format!("set a 64-bit game's launch options to `{}`", steam::launch_options()),
        ),
        (
            flatpak::is_in_use(flatpak::STEAM),
            "Steam as a Flatpak",
            format!(
                "its launch options cannot see warpglass: use `warpglass record -- flatpak run {}`",
                flatpak::STEAM
            ),
        ),
    ];
    all.into_iter().filter(|it| it.0).map(|(_, name, advice)| (name, advice)).collect()
}
