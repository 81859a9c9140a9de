//! Finding the `nn.Module` that is running on this thread.
//!
//! It is the `self` of the innermost frame of `Module.__call__`. Hooks could tell too, but they change
//! what `torch.compile` does. Frames are read without Python's lock, because an operator's caller may
//! hold a mutex that the lock's owner is waiting for. Naming a new module does need that lock, so another
//! thread takes it, and is waited for only briefly.

use super::module_names::{Known, Names};
use super::python_api::{Api, Interpreter};
use crate::stacks::PythonFrames;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Duration;
use warpglass_runtime::library::Library;
use warpglass_runtime::{PerProcess, guard, lock, with_signals_blocked};
use warpglass_trace::HostNs;

/// How long an operator waits for its module's name, and for how long none does after a failure.
const PATIENCE: Duration = Duration::from_secs(1);
const PAUSE_NS: u64 = 10_000_000_000;

static PYTHON: OnceLock<Option<(Api, PythonFrames)>> = OnceLock::new();

/// The addresses of a frame's code and of its first argument.
type Call = (u64, u64);

#[derive(Default)]
pub struct Modules {
    /// The address of the code of `Module.__call__`, or 0 while that is not known.
    call: AtomicU64,
    known: Known,
    names: Mutex<Names>,
    paused_until: AtomicU64,
}

impl Modules {
    pub fn prepare() {
        let python = PYTHON.get_or_init(|| Api::find().zip(PythonFrames::find()));
        if python.is_none() && Library::loaded("libtorch_python.so").is_some() {
            let message = "Operators have no modules, which are found only in a usual build of CPython 3.10 to 3.14 on x86-64.";
            super::note("no-modules", message);
        }
    }

    /// The path of the innermost module that this thread is in.
    pub fn running() -> Option<&'static str> {
        static MODULES: PerProcess<Modules> = PerProcess::new();
        let ((api, frames), modules) =
            (PYTHON.get()?.as_ref()?, MODULES.get_or_init(Self::default));
        // SAFETY: the state is this thread's.
        let calls = unsafe { frames.arguments(api.thread()?) }.filter(|calls| !calls.is_empty())?;
        let mut path = modules.path_of(&calls);
        if path.is_none() && HostNs::now().0 >= modules.paused_until.load(Relaxed) {
            modules.ask_for_names(api, &calls);
            path = modules.path_of(&calls);
            if path.is_none() {
                modules.paused_until.store(HostNs::now().0 + PAUSE_NS, Relaxed);
            }
        }
        path?
    }

    /// The innermost module, or none. The outer `None` says that some module has no name yet.
    fn path_of(&self, calls: &[Call]) -> Option<Option<&'static str>> {
        let call = Some(self.call.load(Relaxed)).filter(|&call| call != 0)?;
        let mut modules = calls.iter().rev().filter(|it| it.0 == call);
        modules.try_fold(None, |_, &(_, module)| self.known.path_at(module as usize).map(Some))
    }

    #[cold]
    fn ask_for_names(&'static self, api: &'static Api, calls: &[Call]) {
        let request = Arc::new(Mutex::new(calls.to_vec()));
        if api.is_locked() {
            self.name(api, &request);
            return;
        }
        let ((done, wait), shared) = (mpsc::channel(), Arc::clone(&request));
        let name = move || _ = done.send(guard(|| self.name(api, &shared)));
        // `spawn_quiet_thread` sleeps while its thread starts, and a model may make modules in each step.
        let thread = std::thread::Builder::new().name("warpglass-names".to_owned());
        if with_signals_blocked(|| thread.spawn(name)).is_ok() {
            let _ = wait.recv_timeout(PATIENCE);
        }
        lock(&request).clear();
    }

    /// `request` holds the calls of a thread that stands still, and is emptied before that goes on.
    fn name(&self, api: &'static Api, request: &Mutex<Vec<Call>>) -> Option<()> {
        let python = Interpreter::lock(api)?;
        // SAFETY: the frames keep their arguments alive for as long as they are listed.
        let hold = |&(code, argument): &Call| Some((code, unsafe { python.object_at(argument) }?));
        let mut calls = Vec::from_iter(lock(request).iter().rev().filter_map(hold));
        let class = python.imported()?.item(c"torch.nn.modules.module")?.attribute(c"Module")?;
        // Tracers replace `__call__` for a while, so it is found by its other name.
        let call = class.attribute(c"_wrapped_call_impl")?.attribute(c"__code__")?.address() as u64;
        self.call.store(call, Relaxed);
        calls.retain(|(_, argument)| argument.is_of(&class));
        let calls = Vec::from_iter(calls.into_iter().map(|(code, module)| (module, code == call)));
        // A collection of garbage may run any code while this is held, so nobody waits for it.
        self.names.try_lock().ok()?.name_all(&self.known, &calls);
        Some(())
    }
}
