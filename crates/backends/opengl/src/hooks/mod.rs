//! What we do round each of the program's calls.
//!
//! Every hook calls [`Call::pass_on`] exactly once, outside [`guard`] and with no lock held.

mod objects;
mod state;
mod sync;
mod windows;
mod work;

use crate::context::Context;
use crate::functions::{Role, Window};
use crate::plain_draws::PlainDraws;
use crate::recorder::Recorder;
use crate::thunks::Call;
use std::cell::Cell;
use std::ffi::c_char;
use std::sync::Mutex;
use warpglass_capture::Monitor;
use warpglass_runtime::library::bytes;
use warpglass_runtime::{guard, lock};
use warpglass_trace::{HostKind, HostNs, clip_name};

/// A call that seldom blocks is recorded if it took this long.
const STALL_NS: u64 = 100_000;

struct Thread {
    /// Set during a hook. The libraries call each other, and may be built on another OpenGL.
    is_inside: Cell<bool>,
    current: Cell<Option<Current>>,
}

thread_local! {
    static THREAD: Thread = const { Thread { is_inside: Cell::new(false), current: Cell::new(None) } };
}

/// The context that is current on this thread. `windows` keeps it alive for as long as it is.
#[derive(Clone, Copy)]
struct Current {
    recorder: &'static Recorder,
    context: *const Mutex<Context>,
    plain_draws: *const PlainDraws,
}

impl Current {
    /// Runs our part of a hook. Gives `None` after a fault.
    #[inline]
    fn always<R>(self, work: impl FnOnce(&mut Context) -> R) -> Option<R> {
        // SAFETY: the thread holds a reference to the context, and lets go only in a hook of its own.
        guard(|| lock(unsafe { &*self.context }).between_plain_draws(work))
    }

    #[inline]
    fn plain_draws(&self) -> &PlainDraws {
        // SAFETY: the context holds them, and lives as `always` says.
        unsafe { &*self.plain_draws }
    }

    /// As [`Self::always`], but not between `glBegin` and `glEnd`, where the call is an error.
    #[inline]
    fn with<R>(self, work: impl FnOnce(&mut Context) -> R) -> Option<R> {
        self.always(|context| context.primitive.is_none().then(|| work(context)))?
    }

    /// Tells the monitor of `--capture`, if there is one. It may start or end a capture.
    fn tell_monitor(self, tell: impl FnOnce(&'static Monitor, usize)) {
        if let Some(monitor) = self.recorder.monitor
            && let Some(handle) = self.always(|context| context.handle)
        {
            guard(|| tell(monitor, handle));
        }
    }

    /// Comes before the context goes for good, or its thread does.
    fn close(self) {
        self.always(Context::close);
        self.tell_monitor(Monitor::closing);
    }

    /// Passes on a call and records it, if it takes at least `least_ns`.
    fn time(self, call: &Call<'_>, kind: HostKind, least_ns: u64) -> usize {
        let start = HostNs::now();
        let result = call.pass_on();
        if least_ns == 0 || HostNs::now().since(start) >= least_ns {
            guard(|| self.recorder.add_call(kind, call.function.name, start));
        }
        result
    }
}

impl Thread {
    /// A forked child cannot use its parent's context.
    #[inline]
    fn current(&self) -> Option<Current> {
        self.current.get().filter(|current| current.recorder.generation.is_current())
    }

    /// Runs `hook`, unless this thread is inside one.
    #[inline(always)]
    fn enter<R>(&self, hook: impl FnOnce() -> R) -> Option<R> {
        struct Leave<'a>(&'a Cell<bool>);
        impl Drop for Leave<'_> {
            #[inline]
            fn drop(&mut self) {
                self.0.set(false);
            }
        }
        let _leave = (!self.is_inside.replace(true)).then(|| Leave(&self.is_inside))?;
        Some(hook())
    }
}

/// Handles one call, and gives its result.
///
/// # Safety
/// The call's arguments are valid for its function.
#[inline]
pub unsafe fn run(call: &Call<'_>) -> usize {
    // SAFETY: as the caller promises.
    let hook = |thread: &Thread| unsafe {
        match (call.function.role, thread.current()) {
            (Role::Window(role), _) => windows::run(role, call, thread),
            (_, None) => call.pass_on(),
            (Role::Work(role), Some(current)) => work::run(role, call, current),
            (Role::Sync(role), Some(current)) => sync::run(role, call, current),
            (Role::State(role), Some(current)) => state::run(role, call, current),
            (Role::Object(role), Some(current)) => objects::run(role, call, current),
        }
    };
    THREAD.with(|thread| thread.enter(|| hook(thread))).unwrap_or_else(|| {
        match call.function.role {
            // A debug callback may be the first to ask for a function that the program goes on to use.
            // SAFETY: as the caller promises.
            Role::Window(Window::GetProcAddress) => unsafe { windows::get_proc_address(call) },
            _ => call.pass_on(),
        }
    })
}

/// If a draw needs only to be counted, counts it and makes `call`. Says whether that was so.
#[inline(always)]
pub fn run_plain_draw(vertices: u32, instances: u32, call: impl FnOnce()) -> bool {
    // A closure with all of this in it would not be inlined, and would take its values from the stack.
    // SAFETY: the storage has no destructor, and lasts as long as this thread.
    let thread = unsafe { &*THREAD.with(std::ptr::from_ref) };
    let Some(current) = thread.current().filter(|_| !thread.is_inside.get()) else { return false };
    let add = move || current.plain_draws().add(vertices, instances);
    work::metered(current, add) && thread.enter(call).is_some()
}

/// Runs `work`, whose calls of OpenGL are not the program's.
pub fn unrecorded(work: impl FnOnce()) {
    THREAD.with(|thread| thread.enter(work));
}

/// An array that a call passes. A negative count, which is the driver's to refuse, gives an empty one.
///
/// # Safety
/// `address` is null, or points to `count` values.
unsafe fn array<'a, T>(address: usize, count: u32) -> &'a [T] {
    match usize::try_from(count as i32) {
        // SAFETY: as the caller promises.
        Ok(count) if address != 0 && address.is_multiple_of(align_of::<T>()) => unsafe {
            std::slice::from_raw_parts(address as *const T, count)
        },
        _ => &[],
    }
}

/// A label. It ends at a null if its length is negative, or is 0 in a function of `EXT`.
///
/// # Safety
/// `address` is null, or points to such a text.
unsafe fn label(call: &Call<'_>, address: usize, length: u32) -> String {
    let is_terminated = (length as i32) < 0 || (length == 0 && call.function.name.ends_with("EXT"));
    // SAFETY: as the caller promises.
    let text = unsafe {
        if is_terminated { bytes(address as *const c_char) } else { array(address, length) }
    };
    clip_name(String::from_utf8_lossy(text).trim_end_matches('\0')).to_owned()
}
