//! JSON inside a page, and the room that it takes there.

use serde::Serialize;
use std::io::{self, Write};

/// Passes JSON on with every `<` escaped, so that no string can end the element round it.
pub struct Embedded<W>(pub W);

impl<W: Write> Write for Embedded<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for (index, part) in bytes.split(|&byte| byte == b'<').enumerate() {
            if index > 0 {
                self.0.write_all(br"\u003c")?;
            }
            self.0.write_all(part)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The bytes that `value` takes in a list in the page.
pub fn size_in_page(value: &(impl Serialize + ?Sized)) -> usize {
    let mut json = Vec::new();
    serde_json::to_writer(Embedded(&mut json), value).map_or(0, |()| json.len() + 1)
}

/// The bytes that a part of the page may still take.
#[derive(Clone, Copy)]
pub struct SizeLimit(usize);

impl SizeLimit {
    pub fn megabytes(count: usize) -> Self {
        Self(count * 1_000_000)
    }

    pub fn kilobytes(count: usize) -> Self {
        Self(count * 1000)
    }

    /// One of `parts` equal shares.
    pub fn divided(self, parts: usize) -> Self {
        Self(self.0 / parts.max(1))
    }

    pub fn bytes(self) -> usize {
        self.0
    }

    /// The first of `items`, as many as fit.
    pub fn take<T: Serialize>(&mut self, items: impl Iterator<Item = T>) -> Vec<T> {
        items.take_while(|item| self.admits(item)).collect()
    }

    /// Whether `item` fits, in which case its room is used up.
    pub fn admits(&mut self, item: &impl Serialize) -> bool {
        self.0.checked_sub(size_in_page(item)).map(|left| self.0 = left).is_some()
    }
}
