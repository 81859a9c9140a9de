//! The modules of this process, each read when a stack first reaches it.
//!
//! A module that is on the calling thread's stack is wholly loaded, and stays so until the call returns.

use super::super::elf::{Bytes, Image};
use super::super::modules::Modules;
use super::super::python::Layout;
use super::linker::Linker;
use std::ffi::{c_char, c_int};
use std::ops::Range;
use warpglass_runtime::interpose::symbol_of;
use warpglass_runtime::library::text;
use warpglass_trace::{PythonThread, Stream};

/// It points into the modules, so each is checked before it is used.
#[derive(Default)]
pub struct OwnModules {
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

impl OwnModules {
    pub fn new(linker: &Linker, program: &str, stream: &Stream) -> Self {
        let (mut new, ours) = (Self::default(), Self::new as *const () as u64);
        for address in [ours].into_iter().chain(linker.interpreter) {
            new.load(address, linker, program, stream);
        }
        let ours = new.modules.find(ours).filter(|it| !it.module.is_program);
        new.ours = ours.map_or(0..0, |it| it.code.clone());
        new
    }

    /// Adds the module whose code holds `address`, if there is one and it is new.
    pub fn load(
        &mut self,
        address: u64,
        linker: &Linker,
        program: &str,
        stream: &Stream,
    ) -> Option<()> {
        let object = linker.object(address).filter(|_| self.modules.find(address).is_none())?;
        // SAFETY: the linker has given the object, whose name, headers and segments are in memory.
        let (image, name, symbols) = unsafe {
            let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            let in_place = |part: Range<u64>| {
                let len = part.end.checked_sub(part.start)? as usize;
                Some(Bytes::Borrowed(std::slice::from_raw_parts(part.start as *const u8, len)))
            };
            let image = Image::new(object.dlpi_addr, headers, in_place)
                .filter(|it| it.code.contains(&address))?;
            // `dlsym` would take a lock that a library's constructor may hold, and clear `dlerror`.
            (image, text(object.dlpi_name), PYTHON_SYMBOLS.map(|name| symbol_of(&object, name)))
        };
        let is_program = name.is_empty();
        self.modules.add(
            if is_program { program.to_owned() } else { absolute(name) },
            is_program,
            image,
        );
        if self.python.is_none() {
            self.python = Interpreter::new(symbols, &self.modules, stream);
        }
        Some(())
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
