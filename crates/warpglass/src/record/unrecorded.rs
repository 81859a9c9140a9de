//! Naming the reason why a process, or the whole program, was not recorded.
//!
//! Such a process runs none of our code, so `record` looks at it from outside while it runs.

use super::procfs::{Architecture, Process};
use crate::back_end::BackEnd;
use crate::variables::Variables;
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};
use warpglass_runtime::settings;
use warpglass_trace::{Note, Origin, Stream, Trace};

/// The code of a note on one process.
const NOT_RECORDED: &str = "process-not-recorded";
const MAX_NOTES: usize = 16;

/// The time between two looks is a quarter of the run so far, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// The pause is also this many times the CPU time of a look, which grows with the program's threads.
const PAUSE_PER_COST: u32 = 100;

/// What a process needs in order to be recorded.
pub struct Requirements<'a> {
    pub back_ends: Vec<&'static BackEnd>,
    /// The variables that the program was given.
    pub variables: &'a Variables,
    /// The injected library.
    pub library: &'a Path,
    /// The trace's folder.
    pub folder: &'a Path,
}

impl Requirements<'_> {
    /// Runs `wait`, and meanwhile notes in `stream` each descendant that uses an API and cannot be
    /// recorded. Also gives whether there was one.
    pub fn watch<R>(&self, stream: Option<&Stream>, wait: impl FnOnce() -> R) -> (R, bool) {
        let Some(stream) = stream.filter(|_| cfg!(target_os = "linux")) else {
            return (wait(), false);
        };
        let (stop, stopped) = mpsc::channel::<()>();
        let look_until_stopped = move || {
            let (start, mut noted, mut pause) = (Instant::now(), BTreeSet::new(), SHORTEST_PAUSE);
            while noted.len() < MAX_NOTES
                && stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
            {
                let before = crate::platform::thread_cpu_time();
                for message in
                    Process::this().descendants().iter().filter_map(|it| self.explain(it))
                {
                    if noted.insert(message.clone()) {
                        stream.note(NOT_RECORDED, &message);
                    }
                }
                let cost = crate::platform::thread_cpu_time().saturating_sub(before);
                pause = (start.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                pause = pause.max(cost * PAUSE_PER_COST);
            }
            !noted.is_empty()
        };
        thread::scope(|scope| {
            // Where no thread can be started, the program still runs.
            let watcher = thread::Builder::new().spawn_scoped(scope, look_until_stopped);
            let result = wait();
            drop(stop);
            (result, watcher.is_ok_and(|watcher| watcher.join().unwrap_or(false)))
        })
    }

    /// Why `process` is not being recorded, if it has loaded an API and the reason is certain.
    fn explain(&self, process: &Process) -> Option<String> {
        let look = || {
            let (obstacle, variables) = (self.obstacle(process), process.variables());
            // Reading a memory map slows the process, so that is done only if there is a reason.
            let files = LazyCell::new(|| process.mapped_files());
            self.back_ends.iter().find_map(|back_end| {
                let lost = || self.lost_variable(back_end, variables.as_ref()?);
                let reason = obstacle.clone().or_else(lost)?;
                let is_its =
                    |file: &&String| back_end.libraries.iter().any(|it| file.starts_with(it));
                let (library, name) = (files.iter().find(is_its)?, process.name()?);
                Some(format!("{name:?} loaded {library} but was not recorded, because {reason}."))
            })
        };
        // A process that starts another program or ends during one look gives mixed answers.
        let message = look().filter(|first| look().as_ref() == Some(first))?;
        let pid = process.own_pid()?;
        let trace = Trace::open(self.folder).ok()?;
        let mut processes = trace.catalogs().iter().map(|catalog| catalog.process());
        let has_stream = processes.any(|it| it.origin != Origin::Recorder && it.pid == pid);
        (!has_stream).then_some(message)
    }

    /// What keeps the library from recording any API in `process`.
    fn obstacle(&self, process: &Process) -> Option<String> {
        let other_user = || {
            let (user, owner) = (process.user()?, self.folder.metadata().ok()?.uid());
            let reason = format!(
                "it runs as user {user}, who may not write to the trace: start `record` as that user"
            );
            (user != 0 && user != owner).then_some(reason)
        };
        self.wrong_architecture(&process.executable()).or_else(other_user).or_else(|| {
            let hidden =
                [self.folder, self.library].into_iter().find(|it| process.is_cut_off_from(it))?;
            Some(format!("its container does not share {hidden:?}: mount that at the same path"))
        })
    }

    fn wrong_architecture(&self, program: &Path) -> Option<String> {
        let (theirs, ours) = (Architecture::of(program)?, Architecture::of(self.library)?);
        if theirs.bits != ours.bits {
            let (theirs, ours) = (theirs.bits, ours.bits);
            return Some(format!("it is a {theirs}-bit program, and warpglass is {ours}-bit"));
        }
        (theirs != ours).then(|| "it is built for another processor than warpglass".to_owned())
    }

    /// Says which of the variables that `back_end` needs did not reach a process.
    fn lost_variable(
        &self,
        back_end: &BackEnd,
        theirs: &HashMap<OsString, OsString>,
    ) -> Option<String> {
        let value = |name: &str| theirs.get(OsStr::new(name)).filter(|value| !value.is_empty());
        // Each path that we add to a list holds the project's name.
        let is_ours = |value: &OsString| value.to_string_lossy().contains(env!("CARGO_PKG_NAME"));
        let is_lost = |name: &&str| match (self.variables.get(name), value(name)) {
            (Some(given), Some(value)) => is_ours(&given) && !is_ours(value),
            _ => true,
        };
        let output = settings::OUTPUT.entry.variable;
        let lost = value(output).is_none().then_some(output).or_else(|| {
            let mut lists = back_end.needed_variables.iter();
            let list = lists.find(|list| list.iter().all(is_lost))?;
            list.iter().copied().find(|name| self.variables.get(name).is_some())
        })?;
        Some(format!("whatever started it removed or overwrote {lost}"))
    }

    /// Notes why no process wrote a stream, if none did.
    pub fn note_silence(&self, command: &Command, stream: &Stream) {
        let is_silent = Trace::open(self.folder).is_ok_and(|trace| {
            let mut origins = trace.catalogs().iter().map(|catalog| catalog.process().origin);
            trace.damage().is_empty() && origins.all(|origin| origin == Origin::Recorder)
        });
        if is_silent {
            let reason = self.obstacle_in(command).unwrap_or_else(|| self.possible_reasons());
            stream.note(Note::NOTHING_RECORDED, &reason);
        }
    }

    /// A program on the command line that cannot be recorded. It may have ended too soon to be seen.
    fn obstacle_in(&self, command: &Command) -> Option<String> {
        let search_path = env::var_os("PATH").unwrap_or_default();
        let locate = |word: &OsStr| {
            let on_path = env::split_paths(&search_path).map(|folder| folder.join(word));
            let is_bare = !word.as_encoded_bytes().contains(&b'/');
            let is_program = |path: &PathBuf| {
                path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
            };
            on_path.filter(|_| is_bare).chain([word.into()]).find(is_program)
        };
        [command.get_program()].into_iter().chain(command.get_args()).find_map(|word| {
            let path = locate(word)?;
            let reason = self.wrong_architecture(&path).or_else(|| changes_user(&path))?;
            Some(format!("Nothing was recorded. {word:?} cannot be, because {reason}."))
        })
    }

    fn possible_reasons(&self) -> String {
        let apis: Vec<_> = self.back_ends.iter().map(|back_end| back_end.api.as_str()).collect();
        let general = format!(
            "No process opened a GPU through an API that was being recorded ({}), or none that \
             warpglass can reach. It cannot reach a 32-bit or setuid program, one in a container \
             other than Steam's or that of `flatpak run`, or one whose launcher clears the environment or overwrites a search path such as \
             XDG_CONFIG_DIRS. `warpglass doctor` shows what works here.",
            apis.join(", ")
        );
        let hints = self.back_ends.iter().filter_map(|back_end| (back_end.explain_silence)());
        [general].into_iter().chain(hints).collect::<Vec<_>>().join(" ")
    }
}

fn changes_user(program: &Path) -> Option<String> {
    const SET_USER_ID: u32 = 0o4000;
    let file = program.metadata().ok()?;
    // SAFETY: this call cannot fail.
    let is_setuid = file.mode() & SET_USER_ID != 0 && file.uid() != unsafe { libc::getuid() };
    is_setuid.then(|| "it is setuid, and loaders ignore the variables of such a program".to_owned())
}
