//! Sampling a program's launching threads from outside, by wall time, so that blocked ones are seen.

mod frame_pointer;
mod obstacles;
mod perf_event;
mod process;
pub mod remote_memory;
mod remote_modules;
mod thread;

pub use obstacles::sampling_obstacles;

use obstacles::{check_reading, note, reading_refused};
use process::Process;
use std::collections::BTreeMap;
use thread::Thread;
use warpglass_trace::{EventWriter, HostNs, LaunchingThread, Stream};

/// The most threads that are sampled at once.
const MAX_THREADS: usize = 64;

/// A sample stands for at most this long. A longer wait was a stop of the whole job, or our own delay.
const LONGEST_SAMPLE_NS: u64 = 100_000_000;

/// How often to look for libraries that have been replaced.
const CHECK_INTERVAL_NS: u64 = 100_000_000;

/// Samples the threads that it is told of, and writes to `record`'s own stream.
pub struct Sampler<'a> {
    stream: &'a Stream,
    writer: EventWriter,
    processes: BTreeMap<u32, Process>,
    threads: Vec<Thread>,
    sampled: Option<HostNs>,
    checked: HostNs,
}

impl<'a> Sampler<'a> {
    /// A sampler without threads.
    pub fn new(stream: &'a Stream) -> Self {
        let (processes, threads, sampled, checked) = Default::default();
        Self { stream, writer: stream.writer(), processes, threads, sampled, checked }
    }

    /// Samples a thread of the process `pid` from now until it ends.
    pub fn add(&mut self, pid: u32, new: &LaunchingThread) {
        if let Some(known) = self.threads.iter_mut().find(|it| (it.pid, it.id) == (pid, new.thread))
        {
            known.python = new.python;
            return;
        }
        match Thread::open(pid, new.thread).and_then(|thread| check_reading(new.thread).map(|()| thread)) {
            Ok(_) if self.threads.len() == MAX_THREADS => self.stream.note(
                "not-sampled",
                &format!("More than {MAX_THREADS} threads launched GPU work at once, and only the first were sampled."),
            ),
            Ok(mut thread) => {
                thread.python = new.python;
                self.threads.push(thread);
            }
            Err(error) => note(self.stream, reading_refused(&error)),
        }
    }

    /// Samples each thread once. The samples stand for the time since the last call.
    pub fn sample(&mut self) {
        let Self { stream, writer, processes, threads, sampled, checked } = self;
        let now = HostNs::now();
        let Some(ns) = sampled.replace(now).map(|last| now.since(last).min(LONGEST_SAMPLE_NS))
        else {
            return;
        };
        if now.since(*checked) > CHECK_INTERVAL_NS {
            *checked = now;
            processes.retain(|&pid, _| threads.iter().any(|thread| thread.pid == pid));
            processes.values_mut().for_each(Process::check_modules);
        }
        threads.retain_mut(|thread| {
            let process = processes.entry(thread.pid).or_insert_with(|| Process::new(thread.pid));
            let Err(error) = thread.sample(process, ns, (stream, writer)) else { return true };
            thread.write(writer);
            note(stream, reading_refused(&error));
            false
        });
        writer.flush();
    }

    /// Writes all samples so far. The time until the next is not sampled.
    pub fn pause(&mut self) {
        self.threads.iter_mut().for_each(|thread| thread.write(&mut self.writer));
        self.writer.flush();
        self.sampled = None;
    }
}
