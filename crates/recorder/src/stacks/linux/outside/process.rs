//! Reading the stacks of another process's threads.

use super::super::memory::{Copied, Memory};
use super::super::modules::{Cache, Position};
use super::super::python::Layout;
use super::super::raw_stack::RawStack;
use super::frame_pointer;
use super::perf_event::Snapshot;
use super::remote_memory::RemoteMemory;
use super::remote_modules::RemoteModules;
use std::ops::Range;
use std::path::Path;
use warpglass_trace::{PythonThread, StackCut, StackId, Stream};

/// How often the frames of a running thread are read, in search of a whole list.
const TRIES: usize = 6;

pub struct Process {
    memory: RemoteMemory,
    modules: RemoteModules,
    /// An address of the Python interpreter's code.
    interpreter: Option<u64>,
    cache: Cache,
    raw: RawStack,
    layout: Option<&'static Layout>,
}

impl Process {
    pub fn new(pid: u32) -> Self {
        let (modules, cache, raw) = Default::default();
        Self {
            memory: RemoteMemory::new(pid),
            modules,
            interpreter: None,
            cache,
            raw,
            layout: None,
        }
    }

    /// Forgets the modules if any has been replaced.
    pub fn check_modules(&mut self) {
        self.memory.forget();
        if self.modules.is_stale(&mut self.memory) {
            (self.modules, self.interpreter) = Default::default();
            self.raw.forget_all();
        }
    }

    /// Starts a stack with a thread's Python frames, and says whether it has any. A running thread may
    /// change them meanwhile, which gives `None`.
    pub fn begin(&mut self, python: Option<&PythonThread>) -> Option<bool> {
        self.layout = python.and_then(|python| Layout::of(python.minor_version));
        let Self { memory, raw, layout, .. } = self;
        for _ in 0..TRIES {
            memory.forget();
            raw.clear();
            let Some((python, layout)) = python.zip(*layout) else { return Some(false) };
            if layout.read(memory, python, &mut raw.python).is_some()
                && raw.python.last().is_none_or(|frame| layout.can_begin_stack(memory, frame))
            {
                return Some(!raw.python.is_empty());
            }
        }
        raw.clear();
        None
    }

    /// Adds the native frames of a thread that the kernel has copied. `folder` is the thread's in `/proc`.
    pub fn unwind_running(
        &mut self,
        folder: &Path,
        Snapshot { mut position, stack, .. }: Snapshot,
    ) {
        let mut stack = Copied(position.registers.sp(), &stack);
        self.raw.cut = self.unwind(folder, &mut position, Some(&mut stack), &(0..0)).err();
    }

    /// Adds the native frames of a blocked thread, as far as Python's.
    pub fn unwind_blocked(
        &mut self,
        folder: &Path,
        [stack_pointer, instruction]: [u64; 2],
        python: Option<&PythonThread>,
    ) {
        let python = python.filter(|_| !self.raw.python.is_empty());
        if let Some(python) = python.filter(|_| self.interpreter.is_none()) {
            self.interpreter = self.modules.load(folder, &mut self.memory, python.code_type);
        }
        let interpreter = python.and(self.interpreter).and_then(|it| self.modules.modules.find(it));
        let stop = interpreter.map_or(0..0, |module| module.code.clone());
        let mut position = Position::new(instruction, stack_pointer, frame_pointer::UNKNOWN);
        self.raw.cut = self.unwind(folder, &mut position, None, &stop).err();
        if self.raw.cut == Some(StackCut::Unreadable)
            && position.registers.bp() == frame_pointer::UNKNOWN
        {
            self.guess_frame_pointer(folder, position, &stop);
        }
    }

    /// A guess counts only if it leads through known code to the stack's end.
    fn guess_frame_pointer(&mut self, folder: &Path, stuck: Position, stop: &Range<u64>) {
        let (address, known) = (stuck.address.address_for_lookup(), self.raw.addresses.len());
        let lowest = self.modules.modules.find(address).map_or(address, |module| module.code.start);
        for distance in frame_pointer::distances(&mut self.memory, lowest, address) {
            let mut position = stuck;
            position.registers.set_bp(stuck.registers.sp().wrapping_add(distance));
            self.raw.addresses.truncate(known - 1);
            let cut = self.unwind(folder, &mut position, None, stop).err();
            let has_moved = position.registers.sp() != stuck.registers.sp();
            if has_moved && cut.is_none_or(|cut| cut == StackCut::TooDeep) {
                self.raw.cut = cut;
                return;
            }
        }
        self.raw.addresses.truncate(known - 1);
        self.raw.addresses.push(address);
    }

    /// Loads modules as it reaches them.
    fn unwind(
        &mut self,
        folder: &Path,
        position: &mut Position,
        mut copy: Option<&mut Copied<'_>>,
        stop: &Range<u64>,
    ) -> Result<(), StackCut> {
        let Self { memory, modules, cache, raw, .. } = self;
        loop {
            let mut stack = Either(copy.as_deref_mut(), memory);
            let outcome = modules.modules.unwind(
                position,
                (&mut stack, cache),
                (stop, |_| true),
                &mut raw.addresses,
            );
            let address = position.address.address_for_lookup();
            let is_new = outcome == Err(StackCut::UnknownCode)
                && modules.load(folder, memory, address).is_some()
                && modules.modules.find(address).is_some();
            if !is_new {
                return outcome;
            }
        }
    }

    /// The id of the stack that has been read.
    pub fn finish(&mut self, stream: &Stream) -> Option<StackId> {
        let python = self.layout.map(|layout| (layout, &mut self.memory));
        self.raw
            .known()
            .unwrap_or_else(|| self.raw.define(stream, (&self.modules.modules, &(0..0)), python))
    }
}

/// A copy of a stack, or else the process's memory.
struct Either<'a, 'b>(Option<&'a mut Copied<'b>>, &'a mut RemoteMemory);

impl Memory for Either<'_, '_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Option<()> {
        match &mut self.0 {
            Some(copy) => copy.read(address, into),
            None => self.1.read(address, into),
        }
    }
}
