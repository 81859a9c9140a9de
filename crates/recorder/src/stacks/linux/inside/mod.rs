//! Taking the stack of the calling thread, inside the program.

mod loaded;
mod own_memory;

use super::modules::{Cache, Position};
use super::raw_stack::RawStack;
use crate::stacks::ONLY_PYTHON;
use corosensei::stack::DefaultStack;
use loaded::{Interpreter, Snapshot};
use own_memory::{Probed, Trusted};
use std::cell::Cell;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use warpglass_runtime::{PerProcess, Session, lock, settings, thread_id};
use warpglass_trace::{LaunchingThread, PythonThread, StackId, Stream};

/// The most threads that take a stack at the same moment.
const WALKERS: usize = 32;

/// The room on the stack that is ample for making a walker and unwinding.
const ROOM: u64 = 128 << 10;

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
    latest: Mutex<Arc<Snapshot>>,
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

#[derive(Default)]
struct Walker {
    snapshot: Arc<Snapshot>,
    cache: Cache,
    raw: RawStack,
}

#[inline]
fn stacks(session: &'static Session) -> Option<&'static Stacks> {
    STACKS.get().unwrap_or_else(|| STACKS.get_or_init(|| Stacks::new(session))).as_ref()
}

pub fn prepare(session: &'static Session) -> bool {
    stacks(session).is_some()
}

/// With `is_launch`, `record` is also told to sample the thread.
#[inline(never)]
pub fn capture(session: &'static Session, is_launch: bool) -> Option<StackId> {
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
    let mut position = Position::new(instruction, stack_pointer, frame_pointer);
    // The pointer to a local keeps this frame in place while it is unwound.
    stacks.take(std::hint::black_box(&mut position), is_launch)
}

impl Stacks {
    #[cold]
    fn new(session: &'static Session) -> Option<Self> {
        if settings::NO_STACKS.get() == Some(true) {
            return None;
        }
        loaded::keep_clear_of_forks();
        Some(Self {
            stream: session.stream(),
            program: std::env::current_exe().unwrap_or_default().to_string_lossy().into_owned(),
            latest: Mutex::default(),
            slots: Vec::from_iter((0..WALKERS).map(|_| Mutex::default())),
            python_layout: AtomicU8::new(UNCHECKED),
            announcements: AtomicU32::new(0),
        })
    }

    #[inline(never)]
    fn take(&self, position: &mut Position, is_launch: bool) -> Option<StackId> {
        let slots = self.slots.iter().cycle().skip(thread_id() as usize % WALKERS).take(WALKERS);
        let Slot { walker, spare_stack } =
            &mut *slots.filter_map(|it| it.try_lock().ok()).next()?;
        // A garbage collector that stops a thread expects it on its own stack, so that is left only
        // when it is small, or when the program has already left it for a coroutine's, of unknown size.
        if let Some(own) = own_memory::own_stack(position.registers.sp(), ROOM) {
            return self.walk(walker, position, own, is_launch);
        }
        if spare_stack.is_none() {
            *spare_stack = DefaultStack::new(ROOM as usize).ok();
        }
        corosensei::on_stack(spare_stack.as_mut()?, || {
            self.walk(walker, position, Probed::new(), is_launch)
        })
    }

    #[inline(never)]
    fn walk(
        &self,
        walker: &mut Option<Box<Walker>>,
        position: &mut Position,
        mut stack: Probed,
        is_launch: bool,
    ) -> Option<StackId> {
        let Walker { snapshot, cache, raw } = &mut **walker.get_or_insert_with(Walker::new);
        let revision = loaded::revision()?;
        if snapshot.revision != revision {
            *snapshot = self.snapshot(revision)?;
            raw.forget_all();
        }
        raw.clear();
        let python = snapshot.python.as_ref().and_then(|it| Some((it, self.read_python(it, raw)?)));
        if is_launch {
            self.announce(python.map(|(_, thread)| thread));
        }
        let interpreter =
            python.filter(|_| !raw.python.is_empty()).map(|(interpreter, _)| interpreter);
        let (modules, stop) = (&snapshot.modules, interpreter.map_or(0..0, |it| it.code.clone()));
        if interpreter.is_none() || !ONLY_PYTHON.load(Relaxed) {
            raw.cut =
                modules.unwind(position, (&mut stack, cache), &stop, &mut raw.addresses).err();
        }
        let mut memory = Probed::new();
        raw.id(
            self.stream,
            (modules, &snapshot.ours),
            interpreter.map(|it| (it.layout, &mut memory)),
        )
    }

    #[cold]
    fn snapshot(&self, revision: u64) -> Option<Arc<Snapshot>> {
        let latest = Arc::clone(&lock(&self.latest));
        if latest.revision == revision {
            return Some(latest);
        }
        let new = Arc::new(Snapshot::take(&self.program, self.stream)?);
        *lock(&self.latest) = Arc::clone(&new);
        Some(new)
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

    #[inline]
    fn announce(&self, python: Option<PythonThread>) {
        // By id, which changes in a forked child.
        thread_local!(static ANNOUNCED: Cell<(u32, u64)> = const { Cell::new((0, 0)) });
        let (thread, known) = (thread_id(), ANNOUNCED.get());
        let is_new = known.0 != thread || python.is_some_and(|python| python.state != known.1);
        if is_new && self.announcements.load(Relaxed) < MAX_ANNOUNCEMENTS {
            self.announcements.fetch_add(1, Relaxed);
            ANNOUNCED.set((thread, python.map_or(0, |python| python.state)));
            self.stream.launching_thread(LaunchingThread { thread, python });
        }
    }
}

impl Walker {
    /// The unwinder builds its cache on the stack, which must not be part of the caller's frame.
    #[cold]
    #[inline(never)]
    fn new() -> Box<Self> {
        Box::default()
    }
}
