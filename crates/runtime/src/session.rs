//! The recording of this process.

use crate::collector::Collectors;
use crate::exit_hooks::{self, Departure};
use crate::process::{is_wine_helper, this_process};
use crate::thread::COLLECTOR;
use crate::{Collector, PerProcess, Settings, platform, settings, standby, stderr, warn};
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
use std::{fs, io};
use warpglass_trace::{Api, Origin, Stream, Trimmer};

static SESSION: PerProcess<Option<Session>> = PerProcess::new();

/// This process's stream, settings and collector thread, shared by all back ends.
pub struct Session {
    stream: Stream,
    settings: Settings,
    collectors: Collectors,
    #[cfg(target_os = "linux")]
    listener: Option<standby::Listener>,
    pid: u32,
    /// A bit for each API whose back end has begun to record.
    apis: AtomicU32,
}

impl Session {
    /// The session of an injected back end, or `None` if this process is not to record `api`.
    pub fn for_api(api: Api) -> Option<&'static Self> {
        let settings = Settings::from_env();
        static IS_HELPER: LazyLock<bool> = LazyLock::new(is_wine_helper);
        let is_served = (!settings.stands_by() || standby::serves(api)) && !*IS_HELPER;
        let session =
            (is_served && settings.records(api)).then(|| Self::open(settings, Origin::Agent))??;
        session.apis.fetch_or(1 << api as u32, Ordering::Relaxed);
        Some(session)
    }

    /// Whether the back end of `api` has begun to record in this process.
    #[inline]
    pub fn is_recording(&self, api: Api) -> bool {
        self.apis.load(Ordering::Relaxed) & 1 << api as u32 != 0
    }

    /// The session, which is started on first use; a forked child starts its own. There is none if
    /// the settings name no output and do not stand by, or if the stream cannot be made, which is
    /// warned of once. Only the injected library stands by.
    pub fn open(settings: &Settings, origin: Origin) -> Option<&'static Self> {
        let window = settings.window.as_ref().filter(|_| origin == Origin::Agent);
        let output = if window.is_some() { None } else { Some(settings.output.as_ref()?) };
        let start = || {
            let stream = match output {
                Some(output) => create_stream(output, origin)?,
                None => Stream::standing_by(),
            };
            if origin == Origin::Agent && settings::LINES.get() == Some(true) {
                stream.note(warpglass_trace::code::Code::NOTE, settings::LINES_NOTE);
            }
            platform::at_exit(finish_at_exit);
            if origin == Origin::Agent {
                stderr::guard_panic_messages();
            }
            let (mut settings, pid) = (settings.clone(), std::process::id());
            settings.window = window.cloned();
            Some(Self {
                stream,
                settings,
                collectors: Collectors::default(),
                #[cfg(target_os = "linux")]
                listener: window.cloned().map(standby::Listener::new),
                apis: AtomicU32::new(0),
                pid,
            })
        };
        let session = SESSION.get_or_init(start).as_ref()?;
        stderr::divert_to(note_warning);
        Some(session)
    }

    /// The session, if this process has started one.
    #[inline]
    pub fn current() -> Option<&'static Self> {
        SESSION.get()?.as_ref()
    }

    /// Where everything is written.
    #[inline]
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// What the user asked for.
    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Has `collector` polled from now on, and finished at exit. Call this once the driver is loaded:
    /// exit handlers run newest first, so ours then runs while the driver still works.
    pub fn register(&'static self, collector: Arc<dyn Collector>) {
        let mut warned = false;
        let name = if self.settings.stands_by() { standby::THREAD } else { COLLECTOR };
        self.collectors.register(collector, &self.stream, name, move || {
            #[cfg(target_os = "linux")]
            if let Some(listener) = &self.listener {
                crate::guard(|| listener.review(&self.stream, &self.collectors));
            }
            warned &= !self.settings.is_standing_by() || self.stream.failure().is_some();
            if !warned && let Some(error) = self.stream.failure() {
                warned = true;
                warn(&format!(
                    "{CANNOT_GROW} ({error}); events are counted and dropped until it can"
                ));
            }
        });
        // `attach` waits only for the threads that it has seen, so this comes after ours has started.
        #[cfg(target_os = "linux")]
        if let Some(listener) = self.listener.as_ref().filter(|_| !self.collectors.has_stopped()) {
            listener.open_if_asked(&self.stream, &self.collectors);
        }
        platform::at_exit(finish_at_exit);
        exit_hooks::install(before_departure);
    }

    /// Starts the next round of polls now, for a back end whose backlog is growing.
    pub fn wake(&self) {
        self.collectors.wake();
    }

    /// Says that a call of the program that submits work or waits for it is about to return. Hold no
    /// lock that a [`Collector`] takes.
    ///
    /// Once the process has begun to exit, the driver may be torn down at any moment between the
    /// program's calls. So the collector thread stops, and results are collected here instead.
    #[inline]
    pub fn after_call(&self) {
        if self.collectors.has_stopped() {
            self.collectors.flush();
        }
    }

    /// Says that a signal handler or a callback has called `exit` in the middle of one of our hooks.
    pub fn note_exit_inside_hook(&self) {
        self.collectors.exit_interrupts.store(true, std::sync::atomic::Ordering::Relaxed);
    }

    /// Collects all that is left and closes the recording. This happens by itself at exit.
    pub fn finish(&self) {
        self.collectors.finish(&self.stream);
    }
}

fn create_stream(output: &Path, origin: Origin) -> Option<Stream> {
    let process = this_process(origin);
    let folder = settings::expand_output(output, &process);
    let stream = create_private_folder(&folder)
        .and_then(|()| Stream::create(&folder, process))
        .inspect_err(|error| warn(&format!("cannot record to {folder:?}: {error}")))
        .ok()?;
    if settings::KEEP_LAST.is_set() && !Trimmer::has_started(&folder) {
        warn(&format!(
            "{} alone trims nothing: run `warpglass watch {folder:?}` beside the program",
            settings::KEEP_LAST
        ));
    }
    Some(stream)
}

extern "C" fn finish_at_exit() {
    if let Some(session) = Session::current() {
        session.collectors.finish_at_exit(&session.stream);
    }
    exit_hooks::die_if_terminated();
}

/// Saves what has finished, because the calling thread is about to leave without exit handlers.
///
/// This is safe in a signal handler, and in the child of a `vfork`.
pub fn before_departure(departure: Departure) {
    // The child of a `vfork` or a raw `clone` sees its parent's session.
    if let Some(session) = Session::current().filter(|it| it.pid == std::process::id()) {
        session.collectors.before_departure(departure);
    }
    exit_hooks::die_if_terminated();
}

const CANNOT_GROW: &str = "the trace cannot grow";

/// Most warnings hold for the life of the process, but a full disk is the trouble of one recording.
fn note_warning(message: &str) {
    Session::current().inspect(|session| match message.starts_with(CANNOT_GROW) {
        true => session.stream.note_for_now("warning", message),
        false => session.stream.note("warning", message),
    });
}

/// Makes a folder that only its owner can enter, with any parents, unless it exists.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}
