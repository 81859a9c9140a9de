//! Our versions of OpenCL's functions. Each makes the program's call exactly once, outside the guard.

mod commands;
mod objects;

use crate::ffi::Object;
use std::ffi::c_void;

/// Every hook, with its slot in the dispatch table.
pub fn all() -> Vec<(usize, usize)> {
    [commands::hooks(), objects::hooks()].concat()
}

/// What a function gives back.
trait Outcome: Copy {
    /// For a function that nothing beneath us has. Hooks are not installed for those.
    const ABSENT: Self;
    fn succeeded(self) -> bool;
}

impl Outcome for i32 {
    const ABSENT: Self = crate::ffi::INVALID_OPERATION;
    fn succeeded(self) -> bool {
        self == crate::ffi::SUCCESS
    }
}

impl Outcome for Object {
    const ABSENT: Self = Self::NULL;
    fn succeeded(self) -> bool {
        self != Self::NULL
    }
}

impl Outcome for *mut c_void {
    const ABSENT: Self = std::ptr::null_mut();
    fn succeeded(self) -> bool {
        !self.is_null()
    }
}
