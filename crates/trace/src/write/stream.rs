//! A process's stream, and its definitions.

use super::definitions::{DefinitionWriter, Series};
use super::events::EventWriter;
use super::file::StreamFile;
use super::kernels::KernelTable;
use super::lock::lock;
use super::output::{Key, Output};
use super::stacks::StackTable;
use crate::code::{Code, CodeTotals};
use crate::definition::*;
use crate::layout::STREAM_EXTENSION;
use crate::{HostNs, Interval, LaunchingThread, Module, StackCut, StackFrame, clip_name};
use rustc_hash::{FxHashMap, FxHashSet};
use std::hash::Hash;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

/// Equal definitions share an id until this many are remembered; then the memory starts afresh.
const MAX_REMEMBERED: usize = 1 << 16;

/// One process's part of a trace. Any thread may define things; each writes through its own
/// [`EventWriter`].
#[derive(Debug)]
pub struct Stream {
    definitions: Output,
    /// Held while a definition is written, so that the file has them in the order of their ids.
    ids: Mutex<Ids>,
}

#[derive(Debug, Default)]
struct Ids {
    devices: Interned<Device>,
    kernels: KernelTable,
    counters: Interned<Counter>,
    modules: Interned<Module>,
    stacks: StackTable,
    owners: u32,
    operators: u32,
    module_paths: u32,
    clocks: u32,
    queues: u32,
    notes: FxHashSet<Note>,
}

#[derive(Debug, Default)]
struct Interned<T> {
    ids: FxHashMap<T, u32>,
    next: u32,
}

impl<T: Clone + Eq + Hash> Interned<T> {
    fn id(&mut self, value: T, define: impl FnOnce(T)) -> u32 {
        if let Some(&id) = self.ids.get(&value) {
            return id;
        }
        if self.ids.len() == MAX_REMEMBERED {
            self.ids.clear();
        }
        define(value.clone());
        self.ids.insert(value, self.next);
        take_next(&mut self.next)
    }
}

fn take_next(counter: &mut u32) -> u32 {
    std::mem::replace(counter, counter.wrapping_add(1))
}

fn create_file(folder: &Path, process: &Process) -> io::Result<Arc<DefinitionWriter>> {
    let folder = std::path::absolute(folder)?;
    let host: String = process.host.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    // Containers can share a host's name, a process id and a reading of the clock.
    let mut number = HostNs::now().0;
    let file = loop {
        let name = format!("{host}-{}-{number}.{STREAM_EXTENSION}", process.pid);
        match StreamFile::create(folder.join(name), process.pid) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            created => break created?,
        }
    };
    Ok(Arc::new(DefinitionWriter::new(Arc::new(file))))
}

impl Stream {
    /// Starts a stream in `folder`, which must exist.
    pub fn create(folder: &Path, process: Process) -> io::Result<Self> {
        let definitions = Output::File(create_file(folder, &process)?);
        let stream = Self { definitions, ids: Mutex::default() };
        stream.define(&Definition::Process(process));
        Ok(stream)
    }

    /// A stream without a file. It ignores events, and keeps its definitions for each later file.
    pub fn standing_by() -> Self {
        Self { definitions: Output::Standby(Mutex::default()), ids: Mutex::default() }
    }

    /// Gives a stream that stands by a file in `folder`. `on_open` runs once events are stored, and
    /// readers see the process's [start](Process::started) only after that.
    pub fn open_file(
        &self,
        folder: &Path,
        process: Process,
        on_open: impl FnOnce(),
    ) -> io::Result<()> {
        create_file(folder, &process).map(|file| self.definitions.open(file, process, on_open))
    }

    /// Ends the file that [`Self::open_file`] began, and stands by again.
    pub fn close_file(&self) {
        self.definitions.close();
    }

    /// A new writer of events. It takes no room until its first event.
    pub fn writer(&self) -> EventWriter {
        self.definitions.writer()
    }

    /// Defines a device, or finds an equal one.
    pub fn device(&self, device: Device) -> DeviceId {
        DeviceId(lock(&self.ids).devices.id(device, |new| self.define(&Definition::Device(new))))
    }

    /// Defines a kernel, or finds an equal one. This takes a lock and hashes the name: cache the id.
    pub fn kernel(&self, mut kernel: Kernel) -> KernelId {
        kernel.name.truncate(clip_name(&kernel.name).len());
        lock(&self.ids).kernels.acquire(kernel, |id, new| {
            self.definitions.write_as(Some(Key::Kernel(id)), Series::Kernels, |encoder| {
                encoder.kernel(id, new)
            });
        })
    }

    /// Undoes one call of [`Self::kernel`], because the program has destroyed what the id named. Work
    /// that has already run may still be written under it.
    /// The names of kernels that are never released stay in a flight recording for good.
    pub fn release_kernel(&self, id: KernelId) {
        let retired = lock(&self.ids).kernels.release(id, HostNs::now());
        for id in retired {
            self.definitions
                .withdraw(Key::Kernel(id), Series::Kernels, |encoder| encoder.kernel_released(id));
        }
    }

    /// Defines a counter, or finds an equal one.
    pub fn counter(&self, counter: Counter) -> CounterId {
        let define = |new| self.define(&Definition::Counter(new));
        CounterId(lock(&self.ids).counters.id(counter, define))
    }

    /// Defines a module, or finds an equal one.
    pub fn module(&self, module: Module) -> ModuleId {
        ModuleId(lock(&self.ids).modules.id(module, |new| self.define(&Definition::Module(new))))
    }

    /// Defines a stack, innermost frame first, or finds an equal one. This takes a lock: cache the id.
    /// There is none once the stream holds too many stacks.
    pub fn stack(&self, frames: Vec<StackFrame>, cut: Option<StackCut>) -> Option<StackId> {
        self.define_stack(frames, (cut, None))
    }

    /// As [`Self::stack`], for frames that lie inside those of `outer`.
    pub fn stack_within(&self, frames: Vec<StackFrame>, outer: StackId) -> Option<StackId> {
        self.define_stack(frames, (None, Some(outer)))
    }

    fn define_stack(
        &self,
        frames: Vec<StackFrame>,
        end: (Option<StackCut>, Option<StackId>),
    ) -> Option<StackId> {
        let id = lock(&self.ids)
            .stacks
            .id(frames, end, |encode| self.definitions.write(Series::Stacks, encode));
        if id.is_none() {
            self.note(
                "too-many-stacks",
                "A process had too many different call stacks, so its later ones are missing.",
            );
        }
        id
    }

    /// Says that a thread launches GPU work, or that its Python state has changed.
    pub fn launching_thread(&self, thread: LaunchingThread) {
        self.define(&Definition::LaunchingThread(thread));
    }

    /// Defines an owner of memory. The definition stays for the whole run, so bound their number.
    pub fn owner(&self, owner: Owner) -> OwnerId {
        let mut ids = lock(&self.ids);
        self.define(&Definition::Owner(owner));
        OwnerId(take_next(&mut ids.owners))
    }

    /// Defines an operator. The definition stays for the whole run, so bound their number.
    pub fn operator(&self, operator: crate::Operator) -> OperatorId {
        let mut ids = lock(&self.ids);
        self.define(&Definition::Operator(operator));
        OperatorId(take_next(&mut ids.operators))
    }

    /// Defines the path of an `nn.Module`. As for operators, bound their number.
    pub fn module_path(&self, path: &str) -> ModulePathId {
        let mut ids = lock(&self.ids);
        self.define(&Definition::ModulePath(crate::ModulePath { path: path.to_owned() }));
        ModulePathId(take_next(&mut ids.module_paths))
    }

    /// Says what is known of a communicator.
    pub fn communicator(&self, communicator: crate::Communicator) {
        self.define(&Definition::Communicator(communicator));
    }

    /// Defines a clock. Its spans have no time until it has a [sample](Self::clock_sample).
    pub fn clock(&self, clock: Clock) -> ClockId {
        let mut ids = lock(&self.ids);
        self.define(&Definition::Clock(clock));
        ClockId(take_next(&mut ids.clocks))
    }

    /// Defines a queue. The definition stays for the whole run, so a back end whose program makes
    /// short-lived queues reuses their ids.
    pub fn queue(&self, queue: Queue) -> QueueId {
        let mut ids = lock(&self.ids);
        self.define(&Definition::Queue(queue));
        QueueId(take_next(&mut ids.queues))
    }

    /// Records an observation of a clock. Readers keep them all: a few a second are plenty.
    pub fn clock_sample(&self, clock: ClockId, sample: ClockSample) {
        let sample = Definition::ClockSample { clock, sample };
        let key = Some(Key::ClockSample(clock));
        self.definitions.write_as(key, Series::ClockSamples, |encoder| encoder.definition(&sample));
    }

    /// Records how far the times of queues without a clock may be off. The largest bound counts.
    pub fn clock_error(&self, ns: u64) {
        self.define(&Definition::ClockError { ns });
    }

    /// Records a swapchain's first present mode, or a change of it.
    pub fn present_mode(&self, mode: PresentMode) {
        self.define(&Definition::PresentMode(mode));
    }

    /// Records the code of a kernel, which may take at most 24 MiB as JSON.
    pub fn code(&self, code: Code) {
        self.define(&Definition::Code(code));
    }

    /// Records what has been measured inside a kernel so far. Each call takes room for good.
    pub fn code_totals(&self, totals: CodeTotals) {
        self.define(&Definition::CodeTotals(totals));
    }

    /// Records what `record` ran.
    pub fn run(&self, run: Run) {
        self.define(&Definition::Run(run));
    }

    /// Records a [`Note`] for the report, once however often it is given.
    pub fn note(&self, code: &str, message: &str) {
        let note = Note { code: code.to_owned(), message: clip_name(message).to_owned() };
        let notes = &mut lock(&self.ids).notes;
        if notes.len() < Note::MAX_IN_STREAM && notes.insert(note.clone()) {
            self.define(&Definition::Note(note));
        }
    }

    /// As [`Self::note`], for what holds only now. A stream that stands by leaves it out of later files.
    pub fn note_for_now(&self, code: &str, message: &str) {
        let note = Definition::Note(Note {
            code: code.to_owned(),
            message: clip_name(message).to_owned(),
        });
        let write = |file: &DefinitionWriter| {
            file.write(Series::General, |encoder| encoder.definition(&note))
        };
        if matches!(self.definitions, Output::File(_))
            || self.definitions.with_file(write).is_none()
        {
            self.note(code, message);
        }
    }

    /// Records that `count` events were dropped before they reached a writer.
    pub fn loss(&self, count: u64, reason: &str) {
        self.loss_during(count, reason, None);
    }

    /// As [`Self::loss`], with the host times between which the events happened, if they are known.
    pub fn loss_during(&self, count: u64, reason: &str, time: Option<Interval<HostNs>>) {
        let loss = || Loss { count, reason: reason.to_owned(), time };
        let write = |definitions: &DefinitionWriter| {
            if !definitions.write_loss(loss()) {
                let now = HostNs::now();
                let time = Interval::new(time.map_or(now, |time| time.start), now);
                definitions.file().count_dropped(count, time);
            }
        };
        if count > 0 {
            self.definitions.with_file(write);
        }
    }

    /// Records that the user had recording switched off. Readers keep every pause, so bound their number.
    pub fn pause(&self, time: Interval<HostNs>) {
        self.define(&Definition::Pause { time });
    }

    /// Why the stream cannot grow, if that is so. It tries again as further events come.
    pub fn failure(&self) -> Option<io::Error> {
        self.definitions.with_file(|definitions| definitions.file().failure())?
    }

    /// Marks the recording as closed in good order. Events that still come are kept.
    pub fn end(&self) {
        self.definitions.with_file(|definitions| {
            definitions.end();
            definitions.file().set_ended(true);
        });
    }

    /// Takes back [`end`](Self::end), because the process has gone on after all.
    pub fn resume(&self) {
        self.definitions.with_file(|definitions| definitions.file().set_ended(false));
    }

    fn define(&self, definition: &Definition) {
        self.definitions.write(Series::General, |encoder| encoder.definition(definition));
    }
}
