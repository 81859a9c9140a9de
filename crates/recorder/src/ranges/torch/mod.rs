//! PyTorch's operators as ranges.
//!
//! libtorch lets any observer watch the operators of all threads, through `at::addGlobalCallback`.
//! Unlike `emit_nvtx`, that needs no Python, and leaves the script free to start its own profiler.

mod backward;
mod inputs;
mod module_names;
mod modules;
mod python_api;

use super::log::{HostLog, Key};
use super::operators::Role;
use inputs::Inputs;
use modules::Modules;
use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::sync::OnceLock;
use warpglass_runtime::library::{Library, bytes};
use warpglass_runtime::{Session, guard};

/// An `at::RecordFunction`: one running operator.
type Operator = *const c_void;

struct Torch {
    /// `at::RecordFunction::name`.
    name: unsafe extern "C" fn(Operator) -> *const c_char,
    /// `at::RecordFunction::currentThreadId`.
    thread: Option<unsafe extern "C" fn() -> u64>,
    inputs: Option<Inputs>,
}

static TORCH: OnceLock<Torch> = OnceLock::new();

// The outermost of ATen's operators that the thread is in, and its module. Those inside it are called
// from C++, so the frames need not be read again.
thread_local!(static OUTERMOST: Cell<Option<(Operator, Option<&'static str>)>> = const { Cell::new(None) });

/// `at::RecordFunctionCallback`.
#[repr(C)]
struct Observer {
    start: *const (),
    end: unsafe extern "C" fn(Operator, *mut c_void),
    probability: f64,
    /// A switch for each `at::RecordScope`, then requests for inputs, outputs and ids. The spare
    /// room stands for any that a later release adds, which are then off.
    switches: [bool; 40],
}

/// The scopes of operators, backward nodes, TorchScript functions, and the script's own `record_function`.
const OPERATORS: usize = 0;
const BACKWARD_NODES: usize = 1;
const TORCHSCRIPT: usize = 2;
const USERS: usize = 7;
const NEEDS_INPUTS: usize = 10;

/// The engine wraps each backward node, and the sums of its gradients, in a range with this prefix.
const ENGINE: &[u8] = b"autograd::engine::evaluate_function: ";

/// Starts observing, if the program has loaded a libtorch that allows it. Call until it gives true.
pub fn observe() -> bool {
    let observers: [(*const (), &[usize]); 3] = [
        (start::<OPERATORS> as *const (), &[OPERATORS, NEEDS_INPUTS]),
        (start::<BACKWARD_NODES> as *const (), &[BACKWARD_NODES, NEEDS_INPUTS]),
        (start::<USERS> as *const (), &[TORCHSCRIPT, USERS]),
    ];
    let install = || {
        let library = Library::loaded("libtorch_cpu.so")?;
        // SAFETY: the mangled names fix the signatures, and `Observer` is laid out as their argument.
        unsafe {
            let name = library.function("_ZNK2at14RecordFunction4nameEv")?;
            let add: unsafe extern "C" fn(Observer) -> u64 =
                library.function("_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE")?;
            let thread = library.function("_ZN2at14RecordFunction15currentThreadIdEv");
            let torch =
                TORCH.get_or_init(|| Torch { name, thread, inputs: Inputs::find(&library) });
            if torch.inputs.is_none() {
                note_unknown_release();
            }
            Modules::prepare();
            for (start, switched_on) in observers {
                let switches = std::array::from_fn(|index| switched_on.contains(&index));
                add(Observer { start, end, probability: 1.0, switches });
            }
        }
        Some(())
    };
    install().is_some()
}

fn note_unknown_release() {
    let message = "This release of PyTorch lays out its operators in a way that warpglass does not know. They have no shapes or FLOP/s, and backward passes have no modules.";
    note("unknown-torch", message);
}

fn note(code: &str, message: &str) {
    Session::current().inspect(|session| session.stream().note(code, message));
}

/// Returns a null `std::unique_ptr`, which C++ does through a hidden first argument.
#[cfg(not(target_arch = "aarch64"))]
unsafe extern "C" fn start<const SCOPE: usize>(
    context: *mut usize,
    operator: Operator,
) -> *mut usize {
    // SAFETY: libtorch passes room for the result, and a live operator.
    unsafe {
        context.write(0);
        open::<SCOPE>(operator);
    }
    context
}

/// Returns a null `std::unique_ptr`, which C++ does through the address in `x8`.
#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn start<const SCOPE: usize>(operator: Operator) {
    std::arch::naked_asm!("str xzr, [x8]", "b {open}", open = sym open::<SCOPE>)
}

unsafe extern "C" fn open<const SCOPE: usize>(operator: Operator) {
    // SAFETY: libtorch passes an operator that is starting.
    guard(|| TORCH.get().map(|torch| unsafe { torch.open(SCOPE, operator) }));
}

unsafe extern "C" fn end(operator: Operator, _context: *mut c_void) {
    OUTERMOST.set(OUTERMOST.get().filter(|outermost| outermost.0 != operator));
    guard(|| HostLog::get().close(Key::Unique(operator.addr() as u64)));
}

impl Torch {
    /// # Safety
    /// `operator` is of this scope, and is calling its observers as it starts.
    unsafe fn open(&self, scope: usize, operator: Operator) {
        let (log, key) = (HostLog::get(), Key::Unique(operator.addr() as u64));
        // SAFETY: the operator is live, and so is its name.
        let name = unsafe { bytes((self.name)(operator)) };
        if name.starts_with(ENGINE) {
            let role = Role::Torch { module: None, is_backward: true, has_inputs: false };
            return log.open_operator(key, &[b"autograd"], role, &[]);
        }
        if scope == USERS || !log.is_read() {
            return log.open(key, &[name]);
        }
        let (mut tensors, is_backward) = (Vec::with_capacity(128), scope == BACKWARD_NODES);
        let module = (!is_backward).then(|| calling_module(operator, name)).flatten();
        // SAFETY: as the caller promises. Only an operator whose inputs were found is read any further.
        let (has_inputs, module) = unsafe {
            let has_inputs = self.inputs.as_ref().is_some_and(|it| it.pack(operator, &mut tensors));
            match self.thread.filter(|_| has_inputs) {
                Some(_) if is_backward => (has_inputs, backward::module_of(operator)),
                Some(thread) => {
                    backward::remember(operator, thread(), module);
                    (has_inputs, module)
                }
                None => (has_inputs, module),
            }
        };
        log.open_operator(key, &[name], Role::Torch { module, is_backward, has_inputs }, &tensors);
    }
}

fn calling_module(operator: Operator, name: &[u8]) -> Option<&'static str> {
    if let Some((_, module)) = OUTERMOST.get() {
        return module;
    }
    let module = Modules::running();
    OUTERMOST.set(name.starts_with(b"aten::").then_some((operator, module)));
    module
}
