//! Who this process is: its program's name, and its rank in a job.

use crate::platform;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use warpglass_trace::{HostNs, Origin, Process};

/// Describes the calling process.
pub fn this_process(origin: Origin) -> Process {
    let unix_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Process {
        started: HostNs::now(),
        started_unix_ns: unix_time.as_nanos() as u64,
        host: platform::host_name(),
        pid: std::process::id(),
        rank: rank(|name| env::var(name).ok()),
        program: program(env::args_os().next(), started_as(), env::current_exe().ok()),
        wall_clock_error_ns: (origin == Origin::Recorder)
            .then(platform::wall_clock_error_ns)
            .flatten(),
        origin,
    }
}

/// The rank that the innermost launcher gave. Launchers leave the variables of those outside them.
fn rank(variable: impl Fn(&str) -> Option<String>) -> Option<u32> {
    // An MPI launcher's own variable comes before PMIx's, which Slurm sets too.
    const LAUNCHERS: [&str; 7] = [
        "OMPI_COMM_WORLD_RANK",
        "MV2_COMM_WORLD_RANK",
        "PMI_RANK",
        "PMIX_RANK",
        "PALS_RANKID",
        "RANK",
        "SLURM_PROCID",
    ];
    let number = |name| variable(name)?.trim().parse().ok();
    // torchrun and its kin run inside the others, and set both. A cluster's operator sets `RANK` alone.
    let of_torchrun = variable("LOCAL_RANK").and_then(|_| number("RANK"));
    of_torchrun.or_else(|| LAUNCHERS.into_iter().find_map(number))
}

/// The program's file name.
///
/// The first argument holds the name that the user knows, such as `python3` for `python3.12`. But a
/// program may write a title over it, with its other arguments in that. So it is used only if the name
/// of a file that the process was started from vouches for it.
fn program(
    first_argument: Option<OsString>,
    started_as: Option<PathBuf>,
    executable: Option<PathBuf>,
) -> String {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let first_argument = first_argument.unwrap_or_default();
    let claimed = name(first_argument.as_ref());
    let [started_as, executable] =
        [started_as, executable].map(|path| name(&path.unwrap_or_default()));
    match windows_path(&first_argument.to_string_lossy(), &executable) {
        Some(path) => path.rsplit(['/', '\\']).next().unwrap_or(path).to_owned(),
        None if !claimed.is_empty()
            && (claimed == started_as || executable.starts_with(&claimed)) =>
        {
            claimed
        }
        None if executable.is_empty() => started_as,
        None => executable,
    }
}

/// The path of the Windows program, which Wine's loader puts in its own place.
fn windows_path<'a>(first_argument: &'a str, executable: &str) -> Option<&'a str> {
    let at = first_argument.to_ascii_lowercase().find(".exe")?;
    executable.starts_with("wine").then(|| &first_argument[..at + ".exe".len()])
}

/// Whether this process is one that Wine or Proton runs beside every program. Some try out the GPU.
pub(crate) fn is_wine_helper() -> bool {
    const HELPERS: [&str; 10] = [
        "conhost",
        "explorer",
        "plugplay",
        "rpcss",
        "rundll32",
        "services",
        "svchost",
        "tabtip",
        "wineboot",
        "winedevice",
    ];
    let Some(first_argument) = env::args_os().next() else { return false };
    let first_argument = first_argument.to_string_lossy().to_ascii_lowercase();
    let name =
        first_argument.strip_prefix(r"c:\windows\").and_then(|path| path.rsplit('\\').next());
    name.and_then(|name| name.strip_suffix(".exe")).is_some_and(|name| HELPERS.contains(&name))
}

/// The path that was given to `exec`. The kernel keeps it apart from the arguments.
fn started_as() -> Option<PathBuf> {
    #[cfg(target_os = "linux")]
    // SAFETY: the value is null, or a C string that lasts as long as the process.
    return Some(unsafe { crate::library::text(libc::getauxval(libc::AT_EXECFN) as _) }.into());
    #[cfg(not(target_os = "linux"))]
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        for variables in [
            "PMI_RANK=2",
            "PMIX_RANK=2",
            "SLURM_PROCID=2",
            "SLURM_PROCID=0 RANK=2",
            "SLURM_PROCID=0 PMI_RANK=0 OMPI_COMM_WORLD_RANK=2",
            "SLURM_PROCID=0 PMIX_RANK=0 PMI_RANK=2",
            "OMPI_COMM_WORLD_RANK=0 RANK=2 LOCAL_RANK=0",
            "RANK=0 OMPI_COMM_WORLD_RANK=2",
        ] {
            let variable = |name: &str| {
                let mut all = variables.split(' ').filter_map(|pair| pair.split_once('='));
                all.find(|(other, _)| *other == name).map(|(_, value)| value.to_owned())
            };
            assert_eq!(rank(variable), Some(2), "{variables}");
        }
    }

    #[test]
    fn a_first_argument_names_the_program_only_if_a_file_vouches_for_it() {
        for (first, started_as, executable, expected) in [
            ("/venv/bin/python3", "./train.py", "/usr/bin/python3.12", "python3"),
            ("./link", "./link", "/opt/real", "link"),
            ("/opt/chrome --key=a/secret", "/proc/self/exe", "/opt/chrome", "chrome"),
            ("server: user secret", "/bin/server", "", "server"),
            (r"C:\My Games\a.exe /key", "/bin/wine", "/bin/wine64", "a.exe"),
            ("game.exe -key secret", "/bin/wine", "/bin/wine64-preloader", "game.exe"),
        ] {
            let name =
                program(Some(first.into()), Some(started_as.into()), Some(executable.into()));
            assert_eq!(name, expected);
        }
    }
}
