//! Our facts about the program's objects. A table by address would mislead once an address is reused.

use objc2::runtime::AnyObject;
use objc2_foundation::NSString;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr;

/// `OBJC_ASSOCIATION_ASSIGN`: the runtime stores the pointer and sends it no message.
const ASSIGN: usize = 0;
/// `OBJC_ASSOCIATION_RETAIN`: the value is an object, which is released with its owner.
const RETAIN: usize = 0o1401;

unsafe extern "C-unwind" {
    fn objc_setAssociatedObject(
        on: &AnyObject,
        key: *const u8,
        value: *const c_void,
        policy: usize,
    );
    fn objc_getAssociatedObject(on: &AnyObject, key: *const u8) -> *const c_void;
}

/// A value that any object can carry. The address of its byte is the key.
pub struct Tag<T>(u8, PhantomData<T>);

impl<T: Sync> Tag<T> {
    pub const fn new() -> Self {
        Self(0, PhantomData)
    }

    #[inline]
    pub fn get(&'static self, object: &AnyObject) -> Option<&'static T> {
        // SAFETY: only `set` stores under this key.
        unsafe { objc_getAssociatedObject(object, &self.0).cast::<T>().as_ref() }
    }

    pub fn set(&'static self, object: &AnyObject, value: &'static T) {
        // SAFETY: the object is alive, and with this policy the value need not be one.
        unsafe { objc_setAssociatedObject(object, &self.0, ptr::from_ref(value).cast(), ASSIGN) }
    }
}

/// An object that any other can carry, and that is released with it.
pub struct ObjectTag(u8);

impl ObjectTag {
    pub const fn new() -> Self {
        Self(0)
    }

    pub fn get<'a>(&'static self, object: &'a AnyObject) -> Option<&'a AnyObject> {
        // SAFETY: only `set` stores under this key, and the object retains the value.
        unsafe { objc_getAssociatedObject(object, &self.0).cast::<AnyObject>().as_ref() }
    }

    pub fn set(&'static self, object: &AnyObject, value: &AnyObject) {
        // SAFETY: both objects are alive.
        unsafe { objc_setAssociatedObject(object, &self.0, ptr::from_ref(value).cast(), RETAIN) }
    }
}

/// Text that any object can carry, and that is freed with the object.
pub struct TextTag(ObjectTag);

impl TextTag {
    pub const fn new() -> Self {
        Self(ObjectTag::new())
    }

    pub fn get(&'static self, object: &AnyObject) -> Option<String> {
        let text = ptr::from_ref(self.0.get(object)?).cast::<NSString>();
        // SAFETY: only `set` stores under this key, and it stores a string.
        Some(unsafe { &*text }.to_string())
    }

    pub fn set(&'static self, object: &AnyObject, text: &str) {
        self.0.set(object, &NSString::from_str(text));
    }
}
