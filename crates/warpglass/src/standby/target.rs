//! The process that `attach` was given, and its descendants.

use crate::apis::BACK_ENDS;
use crate::back_end::BackEnd;
use crate::record::Process;
use anyhow::{Context, Result, ensure};
use std::ffi::OsStr;
use std::path::Path;
use warpglass_runtime::settings::{self, Setting};
use warpglass_runtime::standby;
use warpglass_trace::{Api, Stream};

pub struct Target {
    pub pid: u32,
    process: Process,
}

impl Target {
    /// Fails unless the process exists, is the user's own, and sees process ids as we do.
    pub fn find(pid: u32) -> Result<Self> {
        let process = Process::with_id(pid);
        let user = process.user().filter(|_| process.is_running());
        let user = user.with_context(|| format!("there is no process {pid}"))?;
        ensure!(
            Some(user) == Process::this().user(),
            "process {pid} belongs to user {user}, and only that user can attach to it"
        );
        ensure!(
            process.own_pid().is_none_or(|own| own == pid),
            "process {pid} runs in a container: run `warpglass attach` inside that container"
        );
        Ok(Self { pid, process })
    }

    pub fn is_running(&self) -> bool {
        self.process.is_running()
    }

    pub fn name(&self) -> String {
        let name = self.process.name().map(|name| name.to_string_lossy().into_owned());
        name.unwrap_or_else(|| format!("process {}", self.pid))
    }

    /// A setting as the process was started with it.
    pub fn setting<T>(&self, setting: &Setting<T>) -> Option<T> {
        setting_of(&self.process, setting)
    }

    /// Fails unless one of the processes stands by, or will once it uses a GPU.
    pub fn check_standby(&self) -> Result<()> {
        let will_stand_by =
            |process: &Process| setting_of(process, &settings::STANDBY) == Some(true);
        ensure!(
            !self.listeners().is_empty() || self.family().any(|process| will_stand_by(&process)),
            "process {} ({}) does not stand by. Start it with `warpglass record --standby -- PROGRAM`, \
             or with the variables that `warpglass env --standby` prints",
            self.pid,
            self.name()
        );
        Ok(())
    }

    /// Fails if the process could not write to the trace's folder.
    pub fn check_reaches(&self, folder: &Path) -> Result<()> {
        ensure!(
            !self.process.is_cut_off_from(folder),
            "process {} has mounts of its own and cannot see {folder:?}: name a place that it shares with -o",
            self.pid
        );
        Ok(())
    }

    /// The ids of the processes that use a GPU and stand by.
    pub fn listeners(&self) -> Vec<u32> {
        let listeners = self.family().filter(|process| process.has_thread(standby::THREAD));
        listeners.filter_map(|process| process.own_pid()).collect()
    }

    /// Notes the APIs that the processes have loaded and that cannot stand by.
    pub fn note_unserved_apis(&self, stream: &Stream) {
        let files = Vec::from_iter(self.family().flat_map(|process| process.mapped_files()));
        let is_loaded = |library: &&str| files.iter().any(|file| file.starts_with(library));
        for back_end in BACK_ENDS.iter().filter(|back_end| !standby::serves(back_end.api)) {
            if back_end.libraries.iter().any(is_loaded) {
                let api = back_end.api;
                let message = format!(
                    "The program has loaded {api}, which cannot stand by, so any {api} work is missing here. Record it with `warpglass record`, without --standby."
                );
                stream.note("standby-unsupported", &message);
            }
        }
    }

    /// Notes the APIs that are loaded but not among `recorded`, for a process that began to stand by late.
    pub fn note_early_apis(&self, recorded: &[Api], stream: &Stream) {
        let files = self.process.mapped_files();
        let late = BACK_ENDS.iter().filter(|it| matches!(it.api, Api::Vulkan | Api::OpenCl));
        for BackEnd { api, libraries, .. } in late.filter(|it| !recorded.contains(&it.api)) {
            // Wheels rename the loaders that they bring.
            let mut stems = libraries.iter().map(|library| library.trim_end_matches(".so"));
            if stems.any(|stem| files.iter().any(|file| file.starts_with(stem))) {
                let message = format!(
                    "The program has loaded {api}, but none of it was recorded. If it was first used before `warpglass.standby()`, its work is missing here."
                );
                stream.note("standby-too-late", &message);
            }
        }
    }

    fn family(&self) -> impl Iterator<Item = Process> {
        std::iter::once(Process::with_id(self.pid)).chain(self.process.descendants())
    }
}

fn setting_of<T>(process: &Process, setting: &Setting<T>) -> Option<T> {
    setting.parse(process.variables()?.get(OsStr::new(setting))?).ok()
}
