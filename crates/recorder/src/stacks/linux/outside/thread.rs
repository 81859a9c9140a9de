//! Sampling one thread, without ever stopping it or sending it a signal.

use super::obstacles::{note, perf_refused};
use super::perf_event::PerfEvent;
use super::process::Process;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use warpglass_trace::{EventWriter, HostNs, Interval, PythonThread, StackId, Stream, ThreadSample};

/// Equal samples are written as one event for at most this long.
const LONGEST_RUN_NS: u64 = 100_000_000;

pub struct Thread {
    pub pid: u32,
    pub id: u32,
    pub python: Option<PythonThread>,
    folder: PathBuf,
    /// The kernel's words on the call that it is blocked in, and on how often it has run.
    call: File,
    runs: Option<File>,
    /// What the second of those said when it was last found blocked, and its stack then.
    blocked: Option<(String, Option<StackId>)>,
    /// `Some(None)` if the kernel has refused one.
    perf: Option<Option<PerfEvent>>,
    /// When the kernel was asked for a sample, and the time that it will stand for.
    requested: Option<(HostNs, u64)>,
    unwritten: Option<ThreadSample>,
}

fn text_of(file: &File) -> io::Result<String> {
    let mut bytes = [0; 256];
    let len = file.read_at(&mut bytes, 0)?;
    Ok(String::from_utf8_lossy(&bytes[..len]).into_owned())
}

/// The stack pointer and the instruction pointer, which end the line of a thread that is not running.
fn registers(call: &str) -> Option<[u64; 2]> {
    let mut words = call.split_whitespace().rev();
    let mut next = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let instruction = next()?;
    Some([next()?, instruction])
}

impl Thread {
    pub fn open(pid: u32, id: u32) -> io::Result<Self> {
        let folder = PathBuf::from(format!("/proc/{pid}/task/{id}"));
        let (call, runs) =
            (File::open(folder.join("syscall"))?, File::open(folder.join("schedstat")).ok());
        let (python, blocked, perf, requested, unwritten) = Default::default();
        Ok(Self { pid, id, python, folder, call, runs, blocked, perf, requested, unwritten })
    }

    /// Takes a sample that stands for `ns`. It fails once the thread has ended.
    pub fn sample(
        &mut self,
        process: &mut Process,
        ns: u64,
        (stream, writer): (&Stream, &mut EventWriter),
    ) -> io::Result<()> {
        self.collect(process, stream, writer);
        let (runs, now) = (self.times_run(), HostNs::now());
        if let Some((_, stack)) =
            self.blocked.as_ref().filter(|(then, _)| Some(then) == runs.as_ref())
        {
            self.add(now, ns, false, *stack, writer);
            return Ok(());
        }
        self.blocked = None;
        let call = text_of(&self.call)?;
        let has_python = process.begin(self.python.as_ref());
        match registers(&call) {
            // The first thread stays listed after it has ended.
            Some([0, _]) => return Err(io::ErrorKind::NotFound.into()),
            Some(registers) => {
                process.unwind_blocked(&self.folder, registers, self.python.as_ref());
                let has_stayed = self.times_run() == runs && text_of(&self.call)? == call;
                let stack = has_stayed.then(|| process.finish(stream)).flatten();
                self.blocked = runs.filter(|_| stack.is_some()).map(|runs| (runs, stack));
                self.add(now, ns, false, stack, writer);
            }
            None if has_python == Some(true) => {
                self.add(now, ns, true, process.finish(stream), writer)
            }
            None => {
                let open = || {
                    PerfEvent::open(self.id).inspect_err(|it| note(stream, perf_refused(it))).ok()
                };
                self.perf.get_or_insert_with(open).iter_mut().for_each(PerfEvent::arm);
                self.requested = Some((now, ns));
            }
        }
        Ok(())
    }

    /// A kernel that keeps no such statistics gives zeros.
    fn times_run(&self) -> Option<String> {
        text_of(self.runs.as_ref()?).ok().filter(|text| !text.ends_with(" 0\n"))
    }

    /// Adds the sample that was asked of the kernel last time. One that comes later is of another moment.
    fn collect(&mut self, process: &mut Process, stream: &Stream, writer: &mut EventWriter) {
        let snapshot = self.perf.as_mut().and_then(|perf| perf.as_mut()?.take());
        let Some((asked, ns)) = self.requested.take() else { return };
        let at = snapshot.as_ref().map_or(asked, |snapshot| snapshot.at.max(asked));
        let stack = snapshot.and_then(|snapshot| {
            process.begin(None);
            process.unwind_running(&self.folder, snapshot);
            process.finish(stream)
        });
        self.add(at, ns, true, stack, writer);
    }

    fn add(
        &mut self,
        at: HostNs,
        ns: u64,
        is_running: bool,
        stack: Option<StackId>,
        writer: &mut EventWriter,
    ) {
        let goes_on = |run: &&mut ThreadSample| {
            (run.is_running, run.stack) == (is_running, stack)
                && at.since(run.time.start) < LONGEST_RUN_NS
        };
        if let Some(run) = self.unwritten.as_mut().filter(goes_on) {
            (run.time.end, run.count, run.ns) = (at, run.count + 1, run.ns + ns);
            return;
        }
        self.write(writer);
        let (pid, thread, time) = (self.pid, self.id, Interval::new(at, at));
        self.unwritten = Some(ThreadSample { pid, thread, time, count: 1, ns, is_running, stack });
    }

    /// Writes the samples that are being gathered into one event.
    pub fn write(&mut self, writer: &mut EventWriter) {
        self.unwritten.take().inspect(|run| writer.thread_sample(run));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blocked_thread_has_its_registers_last_and_a_running_one_has_none() {
        assert_eq!(
            registers("230 0x0 0x0 0x7ffc 0x0 0x0 0x0 0x7ff0 0x55a1\n"),
            Some([0x7ff0, 0x55a1])
        );
        assert_eq!(registers("-1 0x7ff0 0x55a1\n"), Some([0x7ff0, 0x55a1]));
        assert_eq!(registers("running\n"), None);
    }
}
