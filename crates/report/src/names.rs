//! Kernel names that people can read.

use cpp_demangle::{DemangleOptions, Symbol};

/// The C++ name that a linker symbol stands for, if it is mangled.
pub fn demangle(symbol: &str) -> Option<String> {
    if !symbol.starts_with("_Z") {
        return None;
    }
    Symbol::new(symbol).ok()?.demangle_with_options(&DemangleOptions::new()).ok()
}
