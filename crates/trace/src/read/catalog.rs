//! The definitions of one stream.

use super::kernels::Kernels;
use crate::clock::ClockFit;
use crate::code::MeasuredCode;
use crate::codec::{Cursor, Decoder, Malformed, Record};
use crate::definition::*;
use crate::layout::{StreamHeader, header};
use crate::liveness::writer_exists;
use crate::platform::pid_space;
use crate::{
    Communicator, Frame, HostNs, Interval, Kind, LaunchingThread, ModulePath, NameSource, Operator,
    Span, Stacks, Symbols,
};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Stands for a name whose definition is lost, so that its times are still shown.
const UNKNOWN: &str = "(name lost)";

/// Everything that one stream's events refer to.
///
/// Looking up an id never fails: one whose definition was lost gives a placeholder.
#[derive(Debug, Default)]
pub struct Catalog {
    pub(super) index: usize,
    pub(super) header: StreamHeader,
    file: Option<PathBuf>,
    process: Process,
    run: Option<Run>,
    devices: Vec<Device>,
    clocks: Vec<ObservedClock>,
    /// Samples have chunks of their own, so they can lie before their clock's definition.
    early_samples: BTreeMap<ClockId, Vec<ClockSample>>,
    queues: Vec<Queue>,
    pub(crate) kernels: Kernels,
    counters: Vec<Counter>,
    stacks: Stacks,
    symbols: Vec<Symbols>,
    launching_threads: Vec<LaunchingThread>,
    owners: Vec<Owner>,
    operators: Vec<Operator>,
    module_paths: Vec<ModulePath>,
    communicators: Vec<Communicator>,
    present_modes: Vec<PresentMode>,
    code: MeasuredCode,
    pub(super) notes: Vec<Note>,
    pub(super) losses: Vec<Loss>,
    /// Whether the last of the losses is the one that the header counts.
    has_header_loss: bool,
    pauses: Vec<Interval<HostNs>>,
    clock_error_ns: Option<u64>,
}

/// What the streams of one process share, and those of no other process do. A process id alone
/// repeats over time and in other containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessKey<'a> {
    host: &'a str,
    pid: u32,
    pid_space: u32,
    start: u64,
}

#[derive(Debug)]
struct ObservedClock {
    clock: Clock,
    samples: Vec<ClockSample>,
    fit: Option<ClockFit>,
}

macro_rules! lookups {
    ($($one:ident, $all:ident: $id:ty => $type:ident = $placeholder:expr;)*) => {$(
        #[doc = concat!("The [`", stringify!($type), "`] with this id.")]
        #[inline]
        pub fn $one(&self, id: $id) -> &$type {
            static PLACEHOLDER: LazyLock<$type> = LazyLock::new(|| $placeholder);
            self.$all().get(id.0 as usize).unwrap_or_else(|| &PLACEHOLDER)
        }

        #[doc = concat!("Every [`", stringify!($type), "`], by id.")]
        #[inline]
        pub fn $all(&self) -> &[$type] {
            self.$all.as_slice()
        }
    )*};
}

impl Catalog {
    pub(super) fn new(header: StreamHeader, file: Option<PathBuf>) -> Self {
        let process = Process { pid: header.u32(header::PID), ..Process::default() };
        Self { header, file, process, ..Self::default() }
    }

    /// Adds the drops that the header counts, once the definitions have been read.
    pub(super) fn add_header_loss(&mut self) {
        self.remove_header_loss();
        let Some(loss) = self.header.dropped() else { return };
        // A running process may have turned them into a definition since the header was read.
        let is_same = |known: &Loss| {
            let times = known.time.zip(loss.time);
            known.reason == loss.reason && times.is_some_and(|(known, new)| known.end >= new.end)
        };
        self.has_header_loss = !self.losses.iter().any(is_same);
        self.losses.extend(self.has_header_loss.then_some(loss));
    }

    fn remove_header_loss(&mut self) {
        if std::mem::take(&mut self.has_header_loss) {
            self.losses.pop();
        }
    }

    pub(super) fn add_records(
        &mut self,
        records: &[u8],
        abridge: &mut dyn FnMut(&mut Kernel),
    ) -> Result<(), Malformed> {
        self.remove_header_loss();
        let (mut input, mut decoder) = (Cursor(records), Decoder::default());
        while !input.0.is_empty() {
            match decoder.decode(&mut input)? {
                Record::Definition(json) => {
                    self.add(serde_json::from_slice(json).map_err(|_| Malformed)?, abridge)?
                }
                Record::Kernel(id, json) => {
                    let mut kernel = serde_json::from_slice(json).map_err(|_| Malformed)?;
                    abridge(&mut kernel);
                    self.kernels.add(Some(id), kernel)?;
                }
                Record::KernelReleased(id) => self.kernels.release(id),
                Record::StackFrame(id, frame) => self.stacks.add_frame(id, *frame),
                Record::Stack(id, stack) => self.stacks.add(id, stack),
                Record::Host(_)
                | Record::Memory(_)
                | Record::ThreadSample(_)
                | Record::Frame(_)
                | Record::Sample(_)
                | Record::Pending { .. }
                | Record::Nothing => {}
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        definition: Definition,
        abridge: &mut dyn FnMut(&mut Kernel),
    ) -> Result<(), Malformed> {
        match definition {
            Definition::Process(process) => self.process = process,
            Definition::Run(run) => self.run = Some(run),
            Definition::Device(device) => self.devices.push(device),
            Definition::Clock(clock) => {
                let samples = self.early_samples.remove(&ClockId(self.clocks.len() as u32));
                let samples = samples.unwrap_or_default();
                self.clocks.push(ObservedClock { clock, samples, fit: None });
            }
            Definition::ClockSample { clock, sample } => {
                match self.clocks.get_mut(clock.0 as usize) {
                    Some(clock) => clock.samples.push(sample),
                    None => self.early_samples.entry(clock).or_default().push(sample),
                }
            }
            Definition::Queue(queue) => self.queues.push(queue),
            Definition::Kernel(mut kernel) => {
                abridge(&mut kernel);
                self.kernels.add(None, kernel)?;
            }
            Definition::Counter(counter) => self.counters.push(counter),
            Definition::Module(module) => self.stacks.modules.push(module),
            Definition::Symbols(symbols) => self.symbols.push(symbols),
            Definition::LaunchingThread(thread) => self.launching_threads.push(thread),
            Definition::Owner(owner) => self.owners.push(owner),
            Definition::Operator(operator) => self.operators.push(operator),
            Definition::ModulePath(path) => self.module_paths.push(path),
            Definition::Communicator(communicator) => self.communicators.push(communicator),
            Definition::PresentMode(mode) => self.present_modes.push(mode),
            Definition::Code(code) => drop(self.code.code.insert(code.hash, code.into())),
            Definition::CodeTotals(totals) => drop(self.code.totals.insert(totals.id, totals)),
            Definition::Note(note) => self.notes.push(note),
            Definition::Loss(loss) => loss.add_to(&mut self.losses),
            Definition::Pause { time } => self.pauses.push(time),
            Definition::ClockError { ns } => {
                self.clock_error_ns = self.clock_error_ns.max(Some(ns))
            }
            Definition::Unknown => {}
        }
        Ok(())
    }

    /// Fits each clock to its samples, then keeps only the latest `keep` for a later fit.
    pub(super) fn refit_clocks(&mut self, keep: usize) {
        for ObservedClock { clock, samples, fit } in &mut self.clocks {
            *fit = ClockFit::new(clock.period_ns, samples);
            *samples = samples.split_off(samples.len().saturating_sub(keep));
        }
    }

    /// Its position in [`Trace::catalogs`](crate::Trace::catalogs).
    pub fn index(&self) -> usize {
        self.index
    }

    /// Whether the process closed its recording.
    pub fn ended(&self) -> bool {
        self.header.has_ended()
    }

    /// Whether the recording is open and its process exists. One that cannot be seen from here, as on
    /// another machine, is taken to exist.
    pub fn is_running(&self) -> bool {
        !self.ended() && writer_exists(&self.header, self.file()).unwrap_or(true)
    }

    /// Whether nothing more will be written: events may still follow the closing of a recording.
    pub(crate) fn is_gone(&self) -> bool {
        writer_exists(&self.header, self.file()).map_or(self.ended(), |exists| !exists)
    }

    /// Whether its process and thread ids mean the same to the caller, as they do not in another
    /// container or on another machine.
    pub fn shares_our_ids(&self) -> bool {
        self.header.u32(header::PID_SPACE) == pid_space()
    }

    /// The stream's file, unless the trace is packed.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The process.
    pub fn process(&self) -> &Process {
        &self.process
    }

    /// What tells its process from every other.
    pub fn process_key(&self) -> ProcessKey<'_> {
        ProcessKey {
            host: &self.process.host,
            pid: self.process.pid,
            pid_space: self.header.u32(header::PID_SPACE),
            start: self.header.u64(header::PROCESS_START),
        }
    }

    /// What `record` ran, in the recorder's own stream.
    pub fn run(&self) -> Option<&Run> {
        self.run.as_ref()
    }

    /// What `record --lines` measured inside kernels.
    pub fn code(&self) -> &MeasuredCode {
        &self.code
    }

    /// What the recording had to say.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// How far the times of queues without a clock may be off, if the recorder said.
    pub fn clock_error_ns(&self) -> Option<u64> {
        self.clock_error_ns
    }

    /// Dropped events. A reason occurs once for each stretch of time, where those are known.
    pub fn losses(&self) -> &[Loss] {
        &self.losses
    }

    /// The times in which the user had recording switched off.
    pub fn pauses(&self) -> &[Interval<HostNs>] {
        &self.pauses
    }

    /// The call stacks that its events refer to.
    #[inline]
    pub fn stacks(&self) -> &Stacks {
        &self.stacks
    }

    /// Symbols for the stacks of any stream of its trace.
    pub fn symbols(&self) -> &[Symbols] {
        &self.symbols
    }

    /// The threads that have launched work. Of two entries for one thread, the later counts.
    pub fn launching_threads(&self) -> &[LaunchingThread] {
        &self.launching_threads
    }

    /// All that NCCL said of its communicators.
    pub fn communicators(&self) -> &[Communicator] {
        &self.communicators
    }

    lookups! {
        operator, operators: OperatorId => Operator = Operator { name: UNKNOWN.into(), ..Operator::default() };
        module_path, module_paths: ModulePathId => ModulePath = ModulePath { path: UNKNOWN.into() };
        owner, owners: OwnerId => Owner = Owner { name: UNKNOWN.into(), ..Owner::default() };
        device, devices: DeviceId => Device = Device { name: UNKNOWN.into(), ..Device::default() };
        queue, queues: QueueId => Queue = Queue { name: UNKNOWN.into(), clock: Some(ClockId(u32::MAX)), ..Queue::default() };
        kernel, kernels: KernelId => Kernel = Kernel::new(Kind::Other, UNKNOWN, NameSource::Other);
        counter, counters: CounterId => Counter = Counter { name: UNKNOWN.into(), ..Counter::default() };
    }

    /// A span's full name: its kernel's, or for a zone its own.
    #[inline]
    pub fn name_of<'a>(&'a self, span: &Span<'a, HostNs>) -> &'a str {
        let own = if span.kind == Kind::Zone { span.zones.last() } else { None };
        own.or_else(|| span.kernel.map(|kernel| self.kernel(kernel).name.as_str()))
            .unwrap_or(UNKNOWN)
    }

    /// The [name](PresentMode::name) of the mode that a frame was presented in, if that is known.
    pub fn present_mode(&self, frame: &Frame) -> Option<&str> {
        let mut modes = self.present_modes.iter().filter(|mode| mode.swapchain == frame.swapchain);
        modes.rfind(|mode| mode.first_frame <= frame.index).map(|mode| mode.name.as_str())
    }

    /// The fit of a clock, if it was ever sampled.
    #[inline]
    pub fn clock_fit(&self, id: ClockId) -> Option<&ClockFit> {
        self.clocks.get(id.0 as usize)?.fit.as_ref()
    }
}
