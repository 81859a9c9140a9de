//! Call stacks, and the symbols that give their addresses names and lines.
//!
//! A program records only addresses and Python's code names. [`Symbols`] are looked up outside it, and
//! are stored when the trace is packed.

use crate::{ModuleId, StackCut, StackFrameId, StackId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Who launched some work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Caller {
    /// The stack of the launching call.
    pub stack: StackId,
    /// The system's id of its thread.
    pub thread: u32,
}

/// A program or shared library.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Module {
    /// Its file, on the machine that it ran on.
    pub path: String,
    /// Its build id in lower-case hex digits; empty if it has none.
    pub build_id: String,
    /// Whether it is the program itself.
    pub is_program: bool,
}

/// A function, and a line in it. What is not known is empty, or 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceLine {
    /// The function's name, demangled.
    pub function: String,
    /// The path of its source file.
    pub file: String,
    /// The line, counting from 1.
    pub line: u32,
}

/// One call of a stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum StackFrame {
    /// Machine code.
    Native {
        /// The file that holds it.
        module: ModuleId,
        /// An address inside the calling instruction, as that file numbers its addresses.
        address: u64,
    },
    /// Python code.
    Python(SourceLine),
}

/// The calls that a thread was in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    /// Innermost first.
    pub frames: Box<[StackFrameId]>,
    /// Why its outer frames are missing, if they are.
    pub cut: Option<StackCut>,
}

impl Stack {
    /// The most frames that a stack holds.
    pub const MAX_DEPTH: usize = 256;
}

/// The names and lines of some addresses of one module.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Symbols {
    /// The module.
    pub module: Module,
    /// Each address with its function, after those that were inlined into it there. The list is empty
    /// if the module has no symbol for the address.
    pub addresses: Vec<(u64, Vec<SourceLine>)>,
}

/// A thread that launches GPU work, with what `record` needs to sample it from outside.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchingThread {
    /// The system's id of the thread.
    pub thread: u32,
    /// Where its Python frames are, if it has any.
    pub python: Option<PythonThread>,
}

/// The addresses by which one thread's Python frames are found and checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PythonThread {
    /// The 13 of CPython 3.13.
    pub minor_version: u8,
    /// Its `PyThreadState`.
    pub state: u64,
    /// The `pthread_t` that this state belongs to.
    pub ident: u64,
    /// `PyCode_Type`, which lies in the interpreter's module.
    pub code_type: u64,
}

/// The stacks of one stream.
#[derive(Debug, Default)]
pub struct Stacks {
    pub(crate) modules: Vec<Module>,
    frames: Vec<StackFrame>,
    stacks: Vec<Stack>,
}

impl Stacks {
    /// A stack, unless its definition is lost.
    #[inline]
    pub fn get(&self, id: StackId) -> Option<&Stack> {
        self.stacks.get(id.0 as usize)
    }

    /// Every stack, by id.
    pub fn all(&self) -> &[Stack] {
        &self.stacks
    }

    /// Every frame, by id.
    pub fn frames(&self) -> &[StackFrame] {
        &self.frames
    }

    /// A module, unless its definition is lost.
    pub fn module(&self, id: ModuleId) -> Option<&Module> {
        self.modules.get(id.0 as usize)
    }

    /// The addresses of all native frames, by module.
    pub fn addresses(&self) -> BTreeMap<&Module, Vec<u64>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for frame in &self.frames {
            if let &StackFrame::Native { module, address } = frame
                && let Some(module) = self.module(module)
            {
                all.entry(module).or_default().push(address);
            }
        }
        all
    }

    /// Ids count up, so whatever follows a lost definition is left out.
    pub(crate) fn add_frame(&mut self, id: StackFrameId, frame: StackFrame) {
        self.frames.extend((id.0 as usize == self.frames.len()).then_some(frame));
    }

    pub(crate) fn add(&mut self, id: StackId, stack: Stack) {
        self.stacks.extend((id.0 as usize == self.stacks.len()).then_some(stack));
    }
}
