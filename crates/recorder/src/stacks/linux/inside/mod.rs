//! Taking the stack of the calling thread, inside the program.
//!
//! A stack that has been seen before is found on the thread's own stack, with little room and no system
//! call. Anything new is done on a spare stack, since nobody can tell how much room a coroutine has.

mod arguments;
mod linker;
mod loaded;
mod own_memory;

pub use arguments::PythonFrames;

use super::modules::{Cache, Loaded, Position};
use super::raw_stack::RawStack;
use crate::stacks::ONLY_PYTHON;
use corosensei::stack::DefaultStack;
use linker::Linker;
use loaded::{Interpreter, OwnModules};
use own_memory::{Probed, Trusted};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};
use warpglass_runtime::{PerProcess, Session, settings, thread_id, with_signals_blocked};
use warpglass_trace::{LaunchingThread, PythonThread, Stack, StackCut, StackId, Stream};

/// The most threads that take a stack at the same moment.
const WALKERS: usize = 32;

/// The room that a thread's own stack must have for unwinding, and that a spare one has.
const ROOM: u64 = 64 << 10;
const SPARE_STACK_BYTES: usize = 256 << 10;

/// The most times that a process tells `record` of a thread.
const MAX_ANNOUNCEMENTS: u32 = 4096;

/// Whether Python's frames have been seen to have the layout that its version promises.
const UNCHECKED: u8 = 0;
const CHECKED: u8 = 1;
const WRONG: u8 = 2;

static STACKS: PerProcess<Option<Stacks>> = PerProcess::new();

struct Stacks {
    stream: &'static Stream,
    program: String,
    linker: &'static Linker,
    /// These are not thread-local, since giving a thread a destructor takes the dynamic linker's lock.
    slots: Vec<Mutex<Slot>>,
    python_layout: AtomicU8,
    announcements: AtomicU32,
}

/// What one thread at a time uses to take a stack. Each part is made when it is first needed.
#[derive(Default)]
struct Slot {
    walker: Option<Box<Walker>>,
    spare_stack: Option<DefaultStack>,
}

struct Walker {
    loaded: OwnModules,
    cache: Cache,
    raw: RawStack,
}

/// The call whose stack is wanted.
#[derive(Clone, Copy)]
struct Call {
    position: Position,
    is_launch: bool,
    forward: Option<StackId>,
}

/// What must be done, with ample room, before a stack has its id.
enum Work {
    /// A module has been unloaded.
    StartAfresh,
    Load(u64),
    Announce(Option<PythonThread>),
    Define,
}

// By the thread's id, which changes in a forked child: the Python state that `record` was told of.
thread_local!(static ANNOUNCED: Cell<(u32, u64)> = const { Cell::new((0, 0)) });

#[inline]
fn stacks(session: &'static Session) -> Option<&'static Stacks> {
    STACKS.get().unwrap_or_else(|| STACKS.get_or_init(|| Stacks::new(session))).as_ref()
}

pub fn prepare(session: &'static Session) -> bool {
    stacks(session).is_some()
}

/// With `is_launch`, `record` is also told to sample the thread. `forward` is the stack of the forward
/// operation whose backward pass is running.
#[inline(never)]
pub fn capture(
    session: &'static Session,
    is_launch: bool,
    forward: Option<StackId>,
) -> Option<StackId> {
    let stacks = stacks(session).filter(|_| !session.settings().is_standing_by())?;
    let (instruction, stack_pointer, frame_pointer): (u64, u64, u64);
    // SAFETY: this only copies registers.
    unsafe {
        std::arch::asm!(
            "lea {}, [rip]", "mov {}, rsp", "mov {}, rbp",
            out(reg) instruction, out(reg) stack_pointer, out(reg) frame_pointer,
            options(nomem, nostack, preserves_flags)
        );
    }
    let position = Position::new(instruction, stack_pointer, frame_pointer);
    // The pointer to a local keeps this frame in place while it is unwound.
    stacks.take(std::hint::black_box(&Call { position, is_launch, forward }))
}

impl Stacks {
    #[cold]
    fn new(session: &'static Session) -> Option<Self> {
        if settings::NO_STACKS.get() == Some(true) {
            return None;
        }
        Some(Self {
            stream: session.stream(),
            program: std::env::current_exe().unwrap_or_default().to_string_lossy().into_owned(),
            linker: Linker::get(),
            slots: Vec::from_iter((0..WALKERS).map(|_| Mutex::default())),
            python_layout: AtomicU8::new(UNCHECKED),
            announcements: AtomicU32::new(0),
        })
    }

    #[inline(never)]
    fn take(&self, call: &Call) -> Option<StackId> {
        let slots = self.slots.iter().cycle().skip(thread_id() as usize % WALKERS).take(WALKERS);
        let Slot { walker, spare_stack } =
            &mut *slots.filter_map(|it| it.try_lock().ok()).next()?;
        if let Some(own) = own_memory::own_stack(call.position.registers.sp(), ROOM)
            && let Some(Ok(id)) = walker.as_mut().map(|walker| self.walk(walker, call, own))
        {
            return id;
        }
        if spare_stack.is_none() {
            *spare_stack = DefaultStack::new(SPARE_STACK_BYTES).ok();
        }
        // A garbage collector stops a thread by a signal, and expects to find it on its own stack.
        let spare_stack = spare_stack.as_mut()?;
        with_signals_blocked(|| corosensei::on_stack(spare_stack, || self.take_new(walker, call)))
    }

    #[cold]
    #[inline(never)]
    fn take_new(&self, slot: &mut Option<Box<Walker>>, call: &Call) -> Option<StackId> {
        let Self { stream, program, linker, .. } = self;
        // Each round but a few adds one of the stack's modules.
        for _ in 0..Stack::MAX_DEPTH {
            let walker = slot.get_or_insert_with(|| {
                let (cache, raw) = Default::default();
                Box::new(Walker { loaded: OwnModules::new(linker, program, stream), cache, raw })
            });
            match self.walk(walker, call, Probed::new()) {
                Ok(id) => return id,
                Err(Work::StartAfresh) => *slot = None,
                Err(Work::Load(address))
                    if walker.loaded.load(address, linker, program, stream).is_some() => {}
                Err(Work::Announce(python)) => self.announce(python),
                Err(Work::Load(_) | Work::Define) => {
                    let (OwnModules { modules, ours, python }, memory) =
                        (&walker.loaded, &mut Probed::new());
                    let python = python.as_ref().map(|it| (it.layout, memory));
                    return walker.raw.define(stream, (modules, ours), python);
                }
            }
        }
        None
    }

    #[inline(never)]
    fn walk(
        &self,
        walker: &mut Walker,
        call: &Call,
        mut stack: Probed,
    ) -> Result<Option<StackId>, Work> {
        let Walker { loaded: OwnModules { modules, ours, python }, cache, raw } = walker;
        let is_current = |it: &Loaded| {
            it.module.is_program
                || it.code == *ours
                || it.is_in(&mut self.linker.memory_near(it.code.start))
        };
        if python.as_ref().is_some_and(|it| !modules.find(it.code.start).is_some_and(is_current)) {
            return Err(Work::StartAfresh);
        }
        raw.clear();
        let thread = python.as_ref().and_then(|it| self.read_python(it, raw));
        let interpreter = python.as_ref().filter(|_| !raw.python.is_empty());
        if call.forward.is_some() && interpreter.is_none() {
            return Ok(call.forward);
        }
        raw.forward = call.forward;
        if interpreter.is_none() || !ONLY_PYTHON.load(Relaxed) {
            let (mut position, stop) =
                (call.position, interpreter.map_or(0..0, |it| it.code.clone()));
            let addresses = &mut raw.addresses;
            raw.cut = modules
                .unwind(&mut position, (&mut stack, cache), (&stop, is_current), addresses)
                .err();
            let last = position.address.address_for_lookup();
            match (raw.cut, modules.find(last)) {
                (Some(StackCut::UnknownCode), Some(_)) => return Err(Work::StartAfresh),
                (Some(StackCut::UnknownCode), None) if self.linker.object(last).is_some() => {
                    return Err(Work::Load(last));
                }
                _ => {}
            }
        }
        let (announced, state) = ANNOUNCED.get();
        if call.is_launch
            && (announced != thread_id() || thread.is_some_and(|it| it.state != state))
        {
            return Err(Work::Announce(thread));
        }
        raw.known().ok_or(Work::Define)
    }

    /// Memory is probed until one whole stack has had the expected layout.
    #[inline]
    fn read_python(&self, interpreter: &Interpreter, raw: &mut RawStack) -> Option<PythonThread> {
        let state = self.python_layout.load(Relaxed);
        let (layout, thread) =
            (interpreter.layout, interpreter.thread().filter(|_| state != WRONG)?);
        let outcome = match state {
            // SAFETY: the layout is right, and a thread that is in our call cannot change its own frames.
            CHECKED => layout.read(&mut unsafe { Trusted::new() }, &thread, &mut raw.python),
            _ => layout.read(&mut Probed::new(), &thread, &mut raw.python),
        };
        if outcome.is_none() {
            raw.python.clear();
        }
        if state == UNCHECKED && outcome.is_none() {
            self.python_layout.store(WRONG, Relaxed);
            loaded::note_unknown_python(self.stream, &format!("3.{}", layout.minor_version));
        } else if state == UNCHECKED && !raw.python.is_empty() {
            self.python_layout.store(CHECKED, Relaxed);
        }
        outcome.map(|()| thread)
    }

    fn announce(&self, python: Option<PythonThread>) {
        let thread = thread_id();
        ANNOUNCED.set((thread, python.map_or(0, |python| python.state)));
        if self.announcements.load(Relaxed) < MAX_ANNOUNCEMENTS {
            self.announcements.fetch_add(1, Relaxed);
            self.stream.launching_thread(LaunchingThread { thread, python });
        }
    }
}
