//! Call stacks: those of the program's calls, taken inside it, and samples that `record` takes from outside.
//!
//! A stack is a list of return addresses and of positions in Python's code. It is hashed, and only a new
//! one is copied and defined in the stream. Names and lines of machine code are looked up later, outside
//! the program. In a thread that runs Python, unwinding stops at the interpreter, whose frames follow.
//!
//! [`HostCall`](crate::HostCall) and [`Allocations`](crate::Allocations) take stacks by themselves.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[path = "linux/mod.rs"]
mod system;
#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
#[path = "unsupported.rs"]
mod system;

#[cfg(target_os = "linux")]
pub(crate) use system::PythonFrames;
pub use system::{Sampler, sampling_obstacles};

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use warpglass_runtime::{Session, thread_id};
use warpglass_trace::{Caller, StackId};

static ONLY_PYTHON: AtomicBool = AtomicBool::new(false);

/// Something that keeps threads from being sampled.
#[derive(Clone, Debug)]
pub struct Obstacle {
    /// What is lost, and why.
    pub cause: String,
    /// What the user can do.
    pub fix: &'static str,
}

/// Does what needs system calls or a large stack, before the program may have neither. Call it when a
/// back end starts.
pub fn prepare(session: &'static Session) {
    system::prepare(session);
}

/// Whether this process takes stacks.
pub fn are_taken(session: &'static Session) -> bool {
    system::prepare(session)
}

/// If the program has loaded PyTorch, gives the work of a backward pass the stack of its forward
/// operation. A thread that runs Python then gets only Python's frames: PyTorch calls the driver every
/// few microseconds through dozens of its own functions, and would feel their unwinding.
pub fn follow_pytorch(session: &'static Session) {
    if are_taken(session) && system::follow_autograd().is_some() {
        ONLY_PYTHON.store(true, Relaxed);
    }
}

/// The stack of the calling thread.
#[inline]
pub fn here() -> Option<StackId> {
    system::capture(Session::current()?, false, system::forward_caller().map(|it| it.stack))
}

/// As [`here`], for a call that launches GPU work. Its thread is sampled from then on.
#[inline]
pub fn launcher() -> Option<Caller> {
    let forward = system::forward_caller();
    let stack =
        system::capture(Session::current()?, forward.is_none(), forward.map(|it| it.stack))?;
    Some(Caller { stack, thread: forward.map_or_else(thread_id, |it| it.thread) })
}
