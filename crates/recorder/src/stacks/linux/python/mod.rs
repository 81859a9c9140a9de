//! Reading a thread's Python frames from memory, without the interpreter's help or its lock.
//!
//! A launch may come with that lock released, and taking it could deadlock under a driver's.

mod layout;
mod line_table;

pub use layout::Layout;

use super::memory::Memory;
use super::raw_stack::mix;
use layout::Progress;
use warpglass_trace::{PythonThread, SourceLine, Stack};

/// Offsets that all releases share: of any object's type, of the length of a string or of bytes, of a
/// string's flags, and of the contents of bytes.
const TYPE: u64 = 8;
const LENGTH: u64 = 16;
const FLAGS: u64 = 32;
const CONTENTS: u64 = 32;

/// Frames with this owner or a higher one only mark a call from C.
const OWNED_BY_C: u8 = 3;

/// Since 3.14 the lowest bits of a frame's references say how they are counted.
const REFERENCE_BITS: u64 = 3;

/// Longer names and tables are taken for memory that has been reused.
const MAX_CHARACTERS: u64 = 4096;
const MAX_TABLE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub struct Frame {
    code: u64,
    /// A hash that tells the code from any that had its address before.
    pub identity: u64,
    /// Of its instruction, in bytes. It is negative before the first.
    pub offset: i64,
}

/// The characters of a string.
struct Characters {
    start: u64,
    width: u64,
    count: u64,
}

impl Layout {
    /// Fills `frames`, innermost first, with at most one more than a stack holds. Gives `None` if the
    /// memory does not hold what it should.
    #[inline]
    pub fn read(
        &self,
        memory: &mut impl Memory,
        thread: &PythonThread,
        frames: &mut Vec<Frame>,
    ) -> Option<()> {
        self.walk(memory, thread, |memory, frame, code| {
            let offset = match self.progress {
                Progress::Index(at) => 2 * i64::from(memory.int(frame.wrapping_add(at))?),
                Progress::Pointer(at, first) => {
                    memory.word(frame.wrapping_add(at))?.wrapping_sub(code + first).cast_signed()
                }
            };
            frames.push(Frame { code, identity: self.identity(memory, code)?, offset });
            Some(())
        })
    }

    /// As [`Self::read`], with the code and the first argument of each frame that has one.
    pub fn read_arguments(
        &self,
        memory: &mut impl Memory,
        thread: &PythonThread,
        calls: &mut Vec<(u64, u64)>,
    ) -> Option<()> {
        self.walk(memory, thread, |memory, frame, code| {
            if memory.int(code + self.argument_count)? > 0 {
                let argument = memory.word(frame.wrapping_add(self.locals))? & !REFERENCE_BITS;
                calls.extend((argument != 0).then_some((code, argument)));
            }
            Some(())
        })
    }

    /// Gives `visit` each frame and its code.
    #[inline(always)]
    fn walk<M: Memory>(
        &self,
        memory: &mut M,
        thread: &PythonThread,
        mut visit: impl FnMut(&mut M, u64, u64) -> Option<()>,
    ) -> Option<()> {
        (memory.word(thread.state.wrapping_add(self.ident))? == thread.ident).then_some(())?;
        let follow = |at: u64, offset: &u64| memory.word(at.wrapping_add(*offset));
        let (mut frame, mut visited) = (self.innermost.iter().try_fold(thread.state, follow)?, 0);
        // Markers count too, so that a torn list which runs in a circle ends.
        for _ in 0..3 * Stack::MAX_DEPTH {
            if frame == 0 || visited > Stack::MAX_DEPTH {
                return Some(());
            }
            let field = move |offset: u64| frame.wrapping_add(offset);
            let owner = self.owner.map_or(Some([0]), |owner| memory.array(field(owner)))?;
            if owner[0] < OWNED_BY_C {
                let code = memory.word(field(self.code))? & !REFERENCE_BITS;
                (memory.word(code.wrapping_add(TYPE))? == thread.code_type).then_some(())?;
                visit(memory, frame, code)?;
                visited += 1;
            }
            frame = memory.word(field(self.previous))?;
        }
        None
    }

    /// Whether a frame can be the outermost. A generator forgets its caller when it yields, which ends
    /// a list that is being read from outside.
    pub fn can_begin_stack(&self, memory: &mut impl Memory, frame: &Frame) -> bool {
        const GENERATOR_OR_COROUTINE: i32 = 0x20 | 0x80 | 0x200;
        memory.int(frame.code + self.flags).is_some_and(|flags| flags & GENERATOR_OR_COROUTINE == 0)
    }

    /// A notebook frees each cell's code, and the next may get the same addresses. So this also takes
    /// in the end of the file's name, and the start of the table of lines.
    #[inline]
    fn identity(&self, memory: &mut impl Memory, code: u64) -> Option<u64> {
        let [file, name, table] =
            [self.file, self.name, self.line_table].map(|at| memory.word(code + at));
        let (file, table) = (self.characters(memory, file?)?, table?);
        let file_end = file.start.wrapping_add(file.width * file.count);
        let table_len = memory.word(table.wrapping_add(LENGTH))?;
        // Both objects have headers, so a read that starts before a short text stays inside them.
        let table_end = table.wrapping_add(CONTENTS + table_len.min(8));
        let words = [
            name?,
            memory.int(code + self.first_line)? as u64,
            memory.word(file_end.wrapping_sub(8))?,
            memory.word(file_end.wrapping_sub(file.count.clamp(8, 16)))?,
            table_len,
            memory.word(table_end.wrapping_sub(8))?,
        ];
        Some(words.into_iter().fold(code, mix))
    }

    #[inline]
    fn characters(&self, memory: &mut impl Memory, string: u64) -> Option<Characters> {
        const COMPACT: u8 = 0x20;
        const ASCII: u8 = 0x40;
        let [flags] = memory.array(string.wrapping_add(FLAGS))?;
        let (width, count) = (u64::from(flags >> 2 & 7), memory.word(string.wrapping_add(LENGTH))?);
        let start = string.wrapping_add(self.characters[usize::from(flags & ASCII == 0)]);
        // An instance of a subclass of `str` keeps its characters elsewhere, and is shown as unknown.
        let is_plain = flags & COMPACT != 0 && count <= MAX_CHARACTERS;
        matches!(width, 1 | 2 | 4).then_some(Characters {
            start,
            width,
            count: if is_plain { count } else { 0 },
        })
    }

    fn text(&self, memory: &mut impl Memory, field: u64) -> Option<String> {
        let string = memory.word(field)?;
        let Characters { start, width, count } = self.characters(memory, string)?;
        let bytes = memory.bytes(start, width * count)?;
        let units = bytes.chunks_exact(width as usize);
        let points =
            units.map(|unit| unit.iter().rfold(0, |point, &byte| point << 8 | u32::from(byte)));
        Some(
            points
                .map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect(),
        )
    }

    /// The names and the line of a frame that has just been read.
    pub fn describe(
        &self,
        memory: &mut impl Memory,
        &Frame { code, offset, .. }: &Frame,
    ) -> Option<SourceLine> {
        let table = memory.word(code + self.line_table)?;
        let len = memory.word(table.wrapping_add(LENGTH)).filter(|&len| len <= MAX_TABLE_BYTES)?;
        let table = memory.bytes(table.wrapping_add(CONTENTS), len)?;
        let distance = match self.progress {
            _ if offset < 0 => Some(0),
            Progress::Index(_) => line_table::of_pairs(&table, offset),
            Progress::Pointer(..) => line_table::of_locations(&table, offset),
        };
        let first = i64::from(memory.int(code + self.first_line)?);
        Some(SourceLine {
            function: self.text(memory, code + self.name)?,
            file: self.text(memory, code + self.file)?,
            line: distance.and_then(|distance| u32::try_from(first + distance).ok()).unwrap_or(0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::memory::Copied;
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        /// Another process's frames may be changing while they are read.
        #[test]
        fn any_memory_gives_a_bounded_stack_or_none(
            words in prop::collection::vec(prop_oneof![9 => (0..6_u64).prop_map(|it| it * 8), 1 => any::<u64>()], 64),
            minor_version in 10..15_u8,
        ) {
            let layout = Layout::of(minor_version).unwrap();
            let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
            let thread = PythonThread { minor_version, state: 0, ident: words[layout.ident as usize / 8], code_type: words[2] };
            let (memory, mut frames) = (&mut Copied(0, &bytes), Vec::new());
            layout.read(memory, &thread, &mut frames);
            prop_assert!(frames.len() <= Stack::MAX_DEPTH + 1);
            frames.iter().for_each(|frame| drop(layout.describe(memory, frame)));
        }
    }
}
