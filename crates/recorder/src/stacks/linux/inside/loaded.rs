//! What is loaded in this process, and noticing when that changes.

use super::super::elf::{Bytes, Image};
use super::super::modules::Modules;
use super::super::python::Layout;
use libc::dl_phdr_info;
use std::ffi::{c_char, c_int, c_void};
use std::ops::Range;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};
use warpglass_runtime::interpose::symbol_of;
use warpglass_runtime::library::text;
use warpglass_trace::{PythonThread, Stream};

/// The threads of ours that are in the dynamic linker's list, and those of the program that are forking.
static READERS: AtomicU32 = AtomicU32::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);

/// A fork waits this long for our readers. It takes so long only if a signal handler forks.
const FORK_PATIENCE: Duration = Duration::from_secs(1);

/// The list has a lock, which glibc leaves held in a forked child. The child's next `dlopen` would
/// hang, so we keep out of the list during a fork.
pub fn keep_clear_of_forks() {
    extern "C" fn before() {
        FORKS.fetch_add(1, SeqCst);
        let start = Instant::now();
        while READERS.load(SeqCst) > 0 && start.elapsed() < FORK_PATIENCE {
            std::thread::sleep(Duration::from_micros(20));
        }
    }
    extern "C" fn in_parent() {
        let _ = FORKS.fetch_update(SeqCst, SeqCst, |forks| forks.checked_sub(1));
    }
    extern "C" fn in_child() {
        [&FORKS, &READERS].into_iter().for_each(|count| count.store(0, SeqCst));
    }
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        // SAFETY: the handlers only use atomics and the clock, and our library is never unloaded.
        _ = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) }
    });
}

/// Shows `visit` each loaded object for as long as it gives true. Gives `None` during a fork.
#[inline]
fn for_each_object<F: FnMut(&dl_phdr_info) -> bool>(mut visit: F) -> Option<()> {
    unsafe extern "C" fn call<F: FnMut(&dl_phdr_info) -> bool>(
        object: *mut dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the linker describes a loaded object, and passes on the pointer that it was given.
        let visit = || unsafe { (*visit.cast::<F>())(&*object) };
        (warpglass_runtime::guard(visit) != Some(true)).into()
    }
    READERS.fetch_add(1, SeqCst);
    // SAFETY: the callback takes its data for an `F`, which outlives the call.
    let iterate = || _ = unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
    let outcome = (FORKS.load(SeqCst) == 0).then(iterate);
    READERS.fetch_sub(1, SeqCst);
    outcome
}

/// How often a library has been loaded or unloaded.
#[inline]
pub fn revision() -> Option<u64> {
    let mut revision = 0;
    for_each_object(|object| {
        revision = object.dlpi_adds + object.dlpi_subs;
        false
    })?;
    Some(revision)
}

/// The modules at one revision. It points into them, so it is used only while that is the latest.
#[derive(Default)]
pub struct Snapshot {
    pub revision: u64,
    pub modules: Modules,
    /// Our own library's code.
    pub ours: Range<u64>,
    pub python: Option<Interpreter>,
}

/// A CPython whose layout is known.
pub struct Interpreter {
    pub layout: &'static Layout,
    pub code: Range<u64>,
    code_type: u64,
    is_initialized: unsafe extern "C" fn() -> c_int,
    this_thread: unsafe extern "C" fn() -> u64,
}

const PYTHON_SYMBOLS: [&str; 4] =
    ["Py_GetVersion", "Py_IsInitialized", "PyGILState_GetThisThreadState", "PyCode_Type"];

impl Snapshot {
    #[cold]
    pub fn take(program: &str, stream: &Stream) -> Option<Self> {
        let (mut snapshot, mut symbols, mut is_first) = (Self::default(), [None; 4], true);
        for_each_object(|object| {
            snapshot.revision = object.dlpi_adds + object.dlpi_subs;
            // SAFETY: the linker has given the object, whose name, headers and segments are in memory.
            unsafe {
                let headers =
                    std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
                let in_place = |part: Range<u64>| {
                    let len = part.end.checked_sub(part.start)? as usize;
                    Some(Bytes::Borrowed(std::slice::from_raw_parts(part.start as *const u8, len)))
                };
                let is_program = std::mem::take(&mut is_first);
                let path =
                    if is_program { program.to_owned() } else { absolute(text(object.dlpi_name)) };
                if let Some(image) = Image::new(object.dlpi_addr, headers, in_place) {
                    snapshot.modules.add(path, is_program, image);
                }
                // `dlsym` would take a lock that a library's constructor may hold, and clear `dlerror`.
                for (found, name) in symbols.iter_mut().zip(PYTHON_SYMBOLS) {
                    *found = found.or_else(|| symbol_of(object, name));
                }
            }
            true
        })?;
        let ours = snapshot.modules.find(Self::take as *const () as u64);
        snapshot.ours = ours.filter(|it| !it.module.is_program).map_or(0..0, |it| it.code.clone());
        snapshot.python = Interpreter::new(symbols, &snapshot.modules, stream);
        Some(snapshot)
    }
}

/// The linker keeps a relative path as the program gave it. A name without a folder is the kernel's.
fn absolute(path: String) -> String {
    let whole = path.contains('/').then(|| std::path::absolute(&path).ok()).flatten();
    whole.map_or(path, |whole| whole.to_string_lossy().into_owned())
}

impl Interpreter {
    fn new(symbols: [Option<usize>; 4], modules: &Modules, stream: &Stream) -> Option<Self> {
        let [version, is_initialized, this_thread, code_type] = symbols;
        // SAFETY: these are the signatures of CPython's stable interface, and it gives its version at any time.
        let (version, is_initialized, this_thread) = unsafe {
            (
                text(std::mem::transmute::<usize, unsafe extern "C" fn() -> *const c_char>(
                    version?,
                )()),
                std::mem::transmute::<usize, unsafe extern "C" fn() -> c_int>(is_initialized?),
                std::mem::transmute::<usize, unsafe extern "C" fn() -> u64>(this_thread?),
            )
        };
        let Some(layout) = Layout::of_version(&version) else {
            note_unknown_python(
                stream,
                version.split(['(', '|']).next().unwrap_or_default().trim(),
            );
            return None;
        };
        let code = modules.find(this_thread as *const () as u64)?.code.clone();
        Some(Self { layout, code, code_type: code_type? as u64, is_initialized, this_thread })
    }

    /// The calling thread's state, unless it has none or the interpreter is shutting down.
    #[inline]
    pub fn thread(&self) -> Option<PythonThread> {
        // SAFETY: neither function needs the interpreter's lock, and its module is loaded.
        let (state, ident) = unsafe {
            (((self.is_initialized)() != 0).then(|| (self.this_thread)())?, libc::pthread_self())
        };
        let (minor_version, code_type) = (self.layout.minor_version, self.code_type);
        (state != 0).then_some(PythonThread { minor_version, state, ident, code_type })
    }
}

pub fn note_unknown_python(stream: &Stream, version: &str) {
    let message = format!(
        "Stacks hold no Python lines, since this Python ({version}) is not a usual build of CPython 3.10 to 3.14."
    );
    stream.note("unknown-python", &message);
}
