//! Keeping the figures of a running recording in a file, for Prometheus's node exporter.

use super::monitor::{Monitor, POLL_INTERVAL};
use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use warpglass_runtime::{settings, this_process, warn};
use warpglass_trace::{HostNs, Origin};

/// How often `record` writes the file.
const INTERVAL: Duration = Duration::from_secs(5);

/// What a file of ours begins with.
const START: &[u8] = b"# TYPE warpglass_";

pub struct MetricsFile {
    path: PathBuf,
    has_warned: bool,
}

impl MetricsFile {
    /// Writes the file for the first time, so that a bad path is an error at once.
    pub fn create(path: &Path, monitor: &Monitor) -> Result<Self> {
        let path = settings::expand_output(path, &this_process(Origin::Recorder));
        let is_replaceable = fs::symlink_metadata(&path).map_or(true, |file| {
            let mut start = Vec::new();
            let mut read = || File::open(&path)?.take(START.len() as u64).read_to_end(&mut start);
            file.is_file() && read().is_ok() && START.starts_with(&start)
        });
        ensure!(
            is_replaceable,
            "{path:?} exists and holds no metrics of warpglass: choose another path"
        );
        let file = Self { path, has_warned: false };
        file.write(monitor).map(|()| file)
    }

    /// A failure, such as a full disk, is warned of once, and the next update tries again.
    pub fn update(&mut self, monitor: &Monitor) {
        if let Err(error) = self.write(monitor)
            && !std::mem::replace(&mut self.has_warned, true)
        {
            warn(&format!("{error:#}"));
        }
    }

    /// The exporter must never see half a file, and reads only names that end in `.prom`.
    fn write(&self, monitor: &Monitor) -> Result<()> {
        let staged = self.path.with_file_name(format!(
            ".warpglass-{}-{}",
            std::process::id(),
            HostNs::now().0
        ));
        File::create_new(&staged)
            .and_then(|mut file| file.write_all(monitor.metrics().as_bytes()))
            .and_then(|()| fs::rename(&staged, &self.path))
            .inspect_err(|_| _ = fs::remove_file(&staged))
            .with_context(|| format!("cannot write the metrics to {:?}", self.path))
    }
}

/// The thread of `record` that keeps a metrics file up to date. Dropping it writes the last figures.
pub struct MetricsWriter(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl MetricsWriter {
    pub fn start(trace: &Path, path: &Path) -> Result<Self> {
        let (trace, path) = (trace.to_owned(), path.to_owned());
        let ((stop, stopped), (tell, started)) = (mpsc::channel(), mpsc::channel());
        let thread = thread::spawn(move || {
            let start =
                Monitor::start(&trace).and_then(|it| Ok((MetricsFile::create(&path, &it)?, it)));
            let (mut file, mut monitor) = match start {
                Ok(both) => both,
                Err(error) => return drop(tell.send(error)),
            };
            drop(tell);
            while !monitor.is_over {
                let is_last = stopped.recv_timeout(POLL_INTERVAL) != Err(RecvTimeoutError::Timeout);
                let polled = monitor.poll();
                monitor.is_over |= is_last;
                match polled.and_then(|()| monitor.end_stretch_after(INTERVAL)) {
                    Ok(has_ended) => has_ended.then(|| file.update(&monitor)),
                    Err(error) => {
                        return warn(&format!("the metrics are no longer written: {error:#}"));
                    }
                };
            }
        });
        started.recv().map_or(Ok(Self(Some((stop, thread)))), Err)
    }
}

impl Drop for MetricsWriter {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
