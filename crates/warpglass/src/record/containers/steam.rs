//! pressure-vessel, the container of Steam's games and of umu.
//!
//! It keeps the environment, and brings in Vulkan's layers and the preloaded libraries by itself.

use crate::variables::Variables;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Whether the command is a game's, or a launcher that is known to start such containers.
pub fn may_start(command: &Command) -> bool {
    const SIGNS: [&str; 5] = ["steam", "pressure-vessel", "umu-run", "lutris", "heroic"];
    let mut words = [command.get_program()].into_iter().chain(command.get_args());
    env::var_os("SteamAppId").is_some()
        || words.any(|word| {
            let word = word.to_string_lossy().to_lowercase();
            SIGNS.iter().any(|sign| word.contains(sign))
        })
}

/// Nothing else reads these variables, so every program gets them: any script may start a container.
pub fn share(files: &[PathBuf], trace: &Path, variables: &mut Variables) {
    let read_only = files.iter().map(|file| ("PRESSURE_VESSEL_FILESYSTEMS_RO", &**file));
    for (name, path) in read_only.chain([("PRESSURE_VESSEL_FILESYSTEMS_RW", trace)]) {
        // The parts of a path with a colon would each be mounted.
        if !path.as_os_str().as_encoded_bytes().contains(&b':') {
            variables.prepend(name, path, None);
        }
    }
}

/// Launch options that work at every start. Steam has its own `PATH` and folder, and shows no errors.
pub fn launch_options() -> String {
    let word = |path: PathBuf| {
        let quoted = crate::env::quote(path.as_os_str().as_encoded_bytes());
        String::from_utf8_lossy(&quoted).into_owned()
    };
    let warpglass = word(env::current_exe().unwrap_or_else(|_| "warpglass".into()));
    let trace = word(env::home_dir().unwrap_or_else(env::temp_dir).join("game.wgt"));
    format!("{warpglass} record -o {trace} --force -- %command%")
}
