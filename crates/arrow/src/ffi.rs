//! `ArrowSchema` and `ArrowArray` of the C data interface.
//!
//! A consumer may move any of them, also a child, by copying it and clearing `release` in the original.
//! So each owns its memory through `private_data`, and dropping one releases it unless it has been moved.

use std::ffi::{CStr, CString, c_char, c_void};

const NULLABLE: i64 = 2;

#[repr(C)]
pub struct Schema {
    format: *const c_char,
    name: *const c_char,
    metadata: *const c_char,
    flags: i64,
    n_children: i64,
    children: *mut *mut Schema,
    dictionary: *mut Schema,
    release: Option<unsafe extern "C" fn(*mut Schema)>,
    private_data: *mut (CString, Children<Schema>),
}

#[repr(C)]
pub struct Array {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *mut *const c_void,
    children: *mut *mut Array,
    dictionary: *mut Array,
    release: Option<unsafe extern "C" fn(*mut Array)>,
    private_data: *mut (Vec<Buffer>, Vec<*const c_void>, Children<Array>),
}

pub enum Buffer {
    Words(Vec<u64>),
    Bytes(Vec<u8>),
}

/// Boxes that a consumer may write to.
struct Children<T>(Vec<*mut T>);

impl<T> Children<T> {
    fn new(children: Vec<T>) -> Self {
        Self(children.into_iter().map(|child| Box::into_raw(Box::new(child))).collect())
    }
}

impl<T> Drop for Children<T> {
    fn drop(&mut self) {
        // SAFETY: each pointer is a box of `new`, and is freed only here.
        self.0.iter().for_each(|&child| drop(unsafe { Box::from_raw(child) }));
    }
}

/// Gives a struct with the fields `release` and `private_data` its release callback and its `Drop`.
macro_rules! released_on_drop {
    ($type:ty) => {
        impl $type {
            unsafe extern "C" fn release(this: *mut Self) {
                // SAFETY: the interface has a consumer release a live struct once; the data is our box.
                unsafe {
                    (*this).release = None;
                    drop(Box::from_raw((*this).private_data));
                }
            }
        }

        impl Drop for $type {
            fn drop(&mut self) {
                if let Some(release) = self.release {
                    // SAFETY: it has been neither moved nor released.
                    unsafe { release(self) };
                }
            }
        }
    };
}
pub(crate) use released_on_drop;

released_on_drop!(Schema);
released_on_drop!(Array);

impl Schema {
    pub fn new(format: &'static CStr, name: &str, children: Vec<Self>) -> Self {
        let name = CString::new(name.replace('\0', "")).unwrap_or_default();
        let mut children = Children::new(children);
        Self {
            format: format.as_ptr(),
            name: name.as_ptr(),
            metadata: std::ptr::null(),
            flags: NULLABLE,
            n_children: children.0.len() as i64,
            children: children.0.as_mut_ptr(),
            dictionary: std::ptr::null_mut(),
            release: Some(Self::release),
            private_data: Box::into_raw(Box::new((name, children))),
        }
    }
}

impl Array {
    pub fn new(length: usize, nulls: usize, buffers: Vec<Buffer>, children: Vec<Self>) -> Self {
        let mut pointers = Vec::from_iter(buffers.iter().map(|buffer| match buffer {
            Buffer::Words(words) => words.as_ptr().cast(),
            Buffer::Bytes(bytes) => bytes.as_ptr().cast(),
        }));
        let mut children = Children::new(children);
        Self {
            length: length as i64,
            null_count: nulls as i64,
            offset: 0,
            n_buffers: pointers.len() as i64,
            n_children: children.0.len() as i64,
            buffers: pointers.as_mut_ptr(),
            children: children.0.as_mut_ptr(),
            dictionary: std::ptr::null_mut(),
            release: Some(Self::release),
            private_data: Box::into_raw(Box::new((buffers, pointers, children))),
        }
    }

    /// The released array that ends a stream.
    pub fn end() -> Self {
        // SAFETY: every field is a number, a raw pointer or an optional function.
        unsafe { std::mem::zeroed() }
    }
}
