//! The few functions of CPython that finding a module needs.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use warpglass_runtime::library::{Library, text};

type Raw = *mut c_void;

macro_rules! api {
    ($($field:ident = $name:literal ($($argument:ty),*) -> $result:ty;)*) => {
        pub struct Api {
            $($field: unsafe extern "C-unwind" fn($($argument),*) -> $result,)*
        }

        impl Api {
            /// Those of the program's Python, if it has one.
            pub fn find() -> Option<Self> {
                let library = Library::global();
                // SAFETY: each signature is that of CPython's header.
                Some(unsafe { Self { $($field: library.function($name)?,)* } })
            }
        }
    };
}

api! {
    is_running = "Py_IsInitialized"() -> c_int;
    thread_state = "PyGILState_GetThisThreadState"() -> Raw;
    is_locked = "PyGILState_Check"() -> c_int;
    is_subclass = "PyType_IsSubtype"(Raw, Raw) -> c_int;
    lock = "PyGILState_Ensure"() -> c_int;
    unlock = "PyGILState_Release"(c_int) -> ();
    error = "PyErr_Occurred"() -> Raw;
    clear_error = "PyErr_Clear"() -> ();
    retain = "Py_IncRef"(Raw) -> ();
    release = "Py_DecRef"(Raw) -> ();
    imported = "PyImport_GetModuleDict"() -> Raw;
    class = "PyObject_Type"(Raw) -> Raw;
    attribute = "PyObject_GetAttrString"(Raw, *const c_char) -> Raw;
    item = "PyMapping_GetItemString"(Raw, *const c_char) -> Raw;
    own_attributes = "PyObject_GenericGetDict"(Raw, Raw) -> Raw;
    weak_reference = "PyWeakref_NewRef"(Raw, Raw) -> Raw;
    next_item = "PyDict_Next"(Raw, *mut isize, *mut Raw, *mut Raw) -> c_int;
    utf8 = "PyUnicode_AsUTF8AndSize"(Raw, *mut isize) -> *const c_char;
}

impl Api {
    /// This thread's state, unless it has none or Python is ending.
    pub fn thread(&self) -> Option<u64> {
        // SAFETY: both may be called at any time.
        let state = unsafe { ((self.is_running)() != 0).then(|| (self.thread_state)()) }?;
        (!state.is_null()).then_some(state as u64)
    }

    /// Whether this thread holds the lock. It also says so in a program with several interpreters.
    pub fn is_locked(&self) -> bool {
        // SAFETY: it may be called at any time.
        unsafe { (self.is_locked)() != 0 }
    }
}

/// As Python ends, it unwinds each thread that waits for its lock. Reaching Rust's handlers would abort
/// the process, so the thread sleeps here until the process exits, as CPython 3.14 itself has it do.
struct SleepIfEnded;

impl Drop for SleepIfEnded {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

/// The interpreter, while this thread holds its lock.
pub struct Interpreter {
    api: &'static Api,
    state: c_int,
}

impl Interpreter {
    /// Waits for the lock. Gives `None` if Python is ending, or this thread is raising an exception.
    pub fn lock(api: &'static Api) -> Option<Self> {
        // SAFETY: the first may be called at any time, and it says that the others may.
        unsafe {
            ((api.is_running)() != 0).then_some(())?;
            let ending = SleepIfEnded;
            let interpreter = Self { api, state: (api.lock)() };
            std::mem::forget(ending);
            (api.error)().is_null().then_some(interpreter)
        }
    }

    /// # Safety
    /// A live object has this address.
    pub unsafe fn object_at(&self, address: u64) -> Option<Object> {
        // SAFETY: as the caller promises, and we hold the lock.
        unsafe { Object::borrowed(self.api, address as Raw) }
    }

    /// `sys.modules`.
    pub fn imported(&self) -> Option<Object> {
        // SAFETY: we hold the lock, and the function lends its result.
        unsafe { Object::borrowed(self.api, (self.api.imported)()) }
    }
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        // SAFETY: this thread took the lock, and got that state.
        unsafe { (self.api.unlock)(self.state) }
    }
}

/// A reference to a Python object. Use it and drop it only while an [`Interpreter`] is held.
pub struct Object {
    api: &'static Api,
    raw: NonNull<c_void>,
}

// SAFETY: Python's lock, and not the thread, guards an object.
unsafe impl Send for Object {}

impl Object {
    /// # Safety
    /// The lock is held, and `raw` is a new reference, or null with or without an exception of ours.
    unsafe fn owned(api: &'static Api, raw: Raw) -> Option<Self> {
        if raw.is_null() {
            // SAFETY: as the caller promises.
            unsafe { (api.clear_error)() };
        }
        Some(Self { api, raw: NonNull::new(raw)? })
    }

    /// # Safety
    /// As [`Self::owned`], for a reference that someone else keeps.
    unsafe fn borrowed(api: &'static Api, raw: Raw) -> Option<Self> {
        // SAFETY: as the caller promises; counting a reference to null does nothing.
        unsafe {
            (api.retain)(raw);
            Self::owned(api, raw)
        }
    }

    pub fn address(&self) -> usize {
        self.raw.addr().get()
    }

    pub fn attribute(&self, name: &CStr) -> Option<Self> {
        // SAFETY: the lock is held, and the function takes any object and gives a new reference.
        unsafe { Self::owned(self.api, (self.api.attribute)(self.raw.as_ptr(), name.as_ptr())) }
    }

    pub fn item(&self, key: &CStr) -> Option<Self> {
        // SAFETY: as above.
        unsafe { Self::owned(self.api, (self.api.item)(self.raw.as_ptr(), key.as_ptr())) }
    }

    /// Its `__dict__`, found without running any code of its class.
    pub fn own_attributes(&self) -> Option<Self> {
        // SAFETY: as above.
        unsafe { Self::owned(self.api, (self.api.own_attributes)(self.raw.as_ptr(), null_mut())) }
    }

    pub fn weak_reference(&self) -> Option<Self> {
        // SAFETY: as above.
        unsafe { Self::owned(self.api, (self.api.weak_reference)(self.raw.as_ptr(), null_mut())) }
    }

    pub fn class(&self) -> Option<Self> {
        // SAFETY: as above.
        unsafe { Self::owned(self.api, (self.api.class)(self.raw.as_ptr())) }
    }

    /// Whether its class is `class` or one derived from it.
    pub fn is_of(&self, class: &Self) -> bool {
        // SAFETY: the lock is held, and the function only compares `class` with a type's bases.
        self.class().is_some_and(
            |own| unsafe { (self.api.is_subclass)(own.raw.as_ptr(), class.raw.as_ptr()) } != 0,
        )
    }

    /// The address of what a weak reference refers to, or of `None` if that has died. It needs no lock.
    ///
    /// # Safety
    /// This is a weak reference, in a build of Python that has the lock.
    pub unsafe fn referent(&self) -> usize {
        // SAFETY: that address is the first word after the object's header.
        unsafe { AtomicUsize::from_ptr(self.raw.as_ptr().cast::<usize>().add(2)) }.load(Relaxed)
    }

    /// The keys and values of a dictionary; none of anything else.
    pub fn items(&self) -> Vec<(Self, Self)> {
        let (mut position, mut key, mut value, mut items) = (0, null_mut(), null_mut(), Vec::new());
        // SAFETY: the lock is held, and the function checks the type and lends what it gives.
        unsafe {
            while (self.api.next_item)(self.raw.as_ptr(), &mut position, &mut key, &mut value) != 0
            {
                items.extend(Self::borrowed(self.api, key).zip(Self::borrowed(self.api, value)));
            }
        }
        items
    }

    /// The text of a string.
    pub fn text(&self) -> Option<String> {
        // SAFETY: the lock is held, the function checks the type, and the string keeps the bytes.
        unsafe {
            let bytes = (self.api.utf8)(self.raw.as_ptr(), null_mut());
            (self.api.clear_error)();
            (!bytes.is_null()).then(|| text(bytes))
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: the reference is ours, and the lock is held.
        unsafe { (self.api.release)(self.raw.as_ptr()) }
    }
}

impl Clone for Object {
    fn clone(&self) -> Self {
        // SAFETY: the object is alive, and the lock is held.
        unsafe { (self.api.retain)(self.raw.as_ptr()) };
        Self { api: self.api, raw: self.raw }
    }
}
