//! `flatpak run`, which takes mounts and search paths only on its command line.

use crate::variables::Variables;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const STEAM: &str = "com.valvesoftware.Steam";

/// The lists that Flatpak replaces, each with what it sets if the application does not.
const LISTS: [(&str, &str); 4] = [
    ("LD_PRELOAD", ""),
    ("LD_LIBRARY_PATH", ""),
    ("XDG_CONFIG_DIRS", "/app/etc/xdg:/etc/xdg"),
    ("XDG_DATA_DIRS", "/app/share:/usr/share"),
];

/// Whether the user has run the application, and has it still.
pub fn is_in_use(application: &str) -> bool {
    // Its data outlasts it. Asking Flatpak alone would make a repository in the home folder.
    let data = env::home_dir().unwrap_or_default().join(".var/app").join(application);
    let mut info = Command::new("flatpak");
    info.args(["info", "--show-ref", application]).stdin(Stdio::null());
    data.is_dir() && info.output().is_ok_and(|info| info.status.success())
}

/// A command line that holds `flatpak [OPTIONS] run [OPTIONS] APP`.
pub struct Run {
    words: Vec<OsString>,
    /// The positions of `flatpak` and of the application.
    flatpak: usize,
    application: usize,
}

impl Run {
    pub fn find(command: &Command) -> Option<Self> {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let words = Vec::from_iter(words.map(OsStr::to_owned));
        let flatpak = words.iter().position(|word| Path::new(word).ends_with("flatpak"))?;
        // Flatpak's options take their values only after an equals sign.
        let mut operands = (flatpak + 1..words.len())
            .filter(|&at| !words[at].as_encoded_bytes().starts_with(b"-"));
        let (verb, application) = (operands.next()?, operands.next()?);
        (words[verb] == "run").then_some(Self { words, flatpak, application })
    }

    pub fn application(&self) -> &OsStr {
        &self.words[self.application]
    }

    /// The same command, with the options that mount `files` and `trace`, and set `variables`.
    pub fn sharing(self, files: &[PathBuf], trace: &Path, variables: &Variables) -> Command {
        let mounts = files.iter().map(|file| mount(file, "ro")).chain([mount(trace, "rw")]);
        let permissions = self.permissions();
        let settings = variables.iter().filter_map(|(name, value)| {
            let value = match LISTS.iter().find(|list| name == list.0) {
                Some(&(name, default)) => list_inside(
                    name,
                    value,
                    files,
                    self.own_value(name, &permissions).unwrap_or(default),
                )?,
                None => value.to_owned(),
            };
            Some(OsString::from_iter(["--env=".as_ref(), name, "=".as_ref(), &value]))
        });
        let mut command = Command::new(&self.words[0]);
        let (before, after) = self.words.split_at(self.application);
        command.args(&before[1..]).args(mounts).args(settings).args(after);
        command
    }

    /// What the application asks for, with the user's overrides. It is empty for a runtime.
    fn permissions(&self) -> String {
        const CHOICES: [&str; 4] = ["--user", "--system", "--installation=", "--arch="];
        let options =
            self.words[self.flatpak + 1..self.application].iter().filter_map(|word| word.to_str());
        let mut info = Command::new(&self.words[self.flatpak]);
        info.args(["info", "--show-permissions"]);
        info.args(options.clone().filter(|word| CHOICES.iter().any(|it| word.starts_with(it))));
        info.arg(self.application())
            .args(options.filter_map(|word| word.strip_prefix("--branch=")));
        let output = info.stdin(Stdio::null()).output();
        output
            .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
            .unwrap_or_default()
    }

    /// The value that the command line or else the application gives to a variable.
    fn own_value<'a>(&'a self, name: &str, permissions: &'a str) -> Option<&'a str> {
        let options = self.words[self.flatpak..self.application].iter().rev();
        let given = options.filter_map(|word| word.to_str()?.strip_prefix("--env="));
        given.chain(permissions.lines()).find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
    }
}

fn mount(path: &Path, mode: &str) -> OsString {
    let mut option = b"--filesystem=".to_vec();
    for &byte in path.as_os_str().as_encoded_bytes() {
        option.extend(b":\\".contains(&byte).then_some(b'\\'));
        option.push(byte);
    }
    option.extend([b":", mode.as_bytes()].concat());
    OsString::from_vec(option)
}

/// The sandbox's own entries, with those of `list` that are ours. The host's others mean nothing there.
fn list_inside(name: &str, list: &OsStr, ours: &[PathBuf], own: &str) -> Option<OsString> {
    let mut entries = Vec::from_iter(
        env::split_paths(list).filter(|entry| ours.iter().any(|it| entry.starts_with(it))),
    );
    entries.first()?;
    if !own.is_empty() {
        // As outside, our library is preloaded last and our folders are searched first.
        let at = if name == "LD_PRELOAD" { 0 } else { entries.len() };
        entries.splice(at..at, env::split_paths(own));
    }
    env::join_paths(entries).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_application_is_the_first_operand_after_run() {
        let application = |line: &str| {
            let mut words = line.split(' ');
            let run = Run::find(Command::new(words.next().unwrap()).args(words))?;
            run.application().to_str().map(str::to_owned)
        };
        for line in
            ["flatpak run a.b run", "env A=1 /usr/bin/flatpak --user run --command=sh a.b -c x"]
        {
            assert_eq!(application(line).as_deref(), Some("a.b"), "{line}");
        }
        for line in ["flatpak install run a.b", "flatpak run --help", "myflatpak run a.b"] {
            assert_eq!(application(line), None, "{line}");
        }
    }
}
