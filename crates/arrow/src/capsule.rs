//! The `PyCapsule` that `__arrow_c_stream__` returns.
//!
//! Its destructor is not written in Python, since it may run while an exception is being raised or
//! after the interpreter has shut down.

use crate::stream::Stream;
use std::ffi::{CStr, c_char, c_void};
use std::fs::File;
use std::io;
use std::sync::OnceLock;

const NAME: &CStr = c"arrow_array_stream";

type Object = *mut c_void;

/// The interpreter's functions, which are passed in so that the library links no Python.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Python {
    /// `PyCapsule_New`.
    new: unsafe extern "C" fn(*mut c_void, *const c_char, unsafe extern "C" fn(Object)) -> Object,
    /// `PyCapsule_GetPointer`.
    get_pointer: unsafe extern "C" fn(Object, *const c_char) -> *mut c_void,
    /// `PyUnicode_FromStringAndSize`.
    text: unsafe extern "C" fn(*const u8, isize) -> Object,
}

static PYTHON: OnceLock<Python> = OnceLock::new();

/// A capsule with a stream of the file at `path`, or else a `str` that says why there is none.
/// `columns` is a JSON list of the names that come first.
///
/// # Safety
/// Both are C strings, the functions are the interpreter's, and the caller holds its lock.
pub unsafe fn of_json_lines(
    path: *const c_char,
    columns: *const c_char,
    python: Python,
) -> *mut c_void {
    let python = PYTHON.get_or_init(|| python);
    // SAFETY: as the caller promises. The capsule owns the box from here on.
    unsafe {
        match open(CStr::from_ptr(path), CStr::from_ptr(columns)) {
            Ok(stream) => {
                (python.new)(Box::into_raw(Box::new(stream)).cast(), NAME.as_ptr(), destroy)
            }
            Err(error) => {
                let text = error.to_string();
                (python.text)(text.as_ptr(), text.len().cast_signed())
            }
        }
    }
}

fn open(path: &CStr, columns: &CStr) -> io::Result<Stream> {
    #[cfg(unix)]
    let path = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(path.to_bytes());
    #[cfg(not(unix))]
    let path = &*path.to_string_lossy();
    Stream::open(File::open(path)?, serde_json::from_slice(columns.to_bytes())?)
}

unsafe extern "C" fn destroy(capsule: Object) {
    if let Some(python) = PYTHON.get() {
        // SAFETY: the capsule holds our box, whose stream is released unless a consumer has moved it.
        drop(unsafe {
            Box::from_raw((python.get_pointer)(capsule, NAME.as_ptr()).cast::<Stream>())
        });
    }
}
