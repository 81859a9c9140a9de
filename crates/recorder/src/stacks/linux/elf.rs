//! What a loaded program or library says of itself, through its program headers.

use super::memory::Memory;
use framehop::ExplicitModuleSectionInfo;
use libc::{Elf64_Ehdr, Elf64_Phdr, PF_X, PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE};
use std::borrow::Cow;
use std::mem::offset_of;
use std::ops::Range;

pub type Bytes = Cow<'static, [u8]>;

pub const FINGERPRINT_BYTES: usize = 64;

/// The address and the contents of the program headers of the ELF file that is mapped at `start`.
pub fn program_headers(memory: &mut impl Memory, start: u64) -> Option<(u64, Vec<Elf64_Phdr>)> {
    (memory.array(start)? == *b"\x7fELF").then_some(())?;
    let first = start.checked_add(memory.word(start + offset_of!(Elf64_Ehdr, e_phoff) as u64)?)?;
    let count = u16::from_le_bytes(memory.array(start + offset_of!(Elf64_Ehdr, e_phnum) as u64)?);
    let bytes = memory.bytes(first, u64::from(count) * size_of::<Elf64_Phdr>() as u64)?;
    // SAFETY: each chunk is as long as a header, which holds only integers.
    let header = |chunk: &[u8]| unsafe { chunk.as_ptr().cast::<Elf64_Phdr>().read_unaligned() };
    Some((first, Vec::from_iter(bytes.chunks_exact(size_of::<Elf64_Phdr>()).map(header))))
}

/// The parts of a module that unwinding needs.
pub struct Image {
    /// What was added to the file's addresses when it was loaded.
    pub bias: u64,
    /// Where its code lies in memory.
    pub code: Range<u64>,
    pub build_id: Vec<u8>,
    /// The address of some bytes that tell it from a module that takes its place, and those bytes.
    pub fingerprint: (u64, Vec<u8>),
    pub sections: ExplicitModuleSectionInfo<Bytes>,
}

impl Image {
    /// `read` gives the bytes at some addresses, and is asked only for those inside a loaded segment.
    pub fn new(
        bias: u64,
        headers: &[Elf64_Phdr],
        mut read: impl FnMut(Range<u64>) -> Option<Bytes>,
    ) -> Option<Self> {
        let of_type = |wanted| headers.iter().filter(move |header| header.p_type == wanted);
        let extent =
            |header: &Elf64_Phdr| header.p_vaddr..header.p_vaddr.saturating_add(header.p_filesz);
        let readable = || of_type(PT_LOAD).filter(|it| it.p_flags & libc::PF_R != 0).map(extent);
        let segment_end = |address| Some(readable().find(|it| it.contains(&address))?.end);
        let mut read = |part: Range<u64>| {
            let end = part.end.min(segment_end(part.start)?);
            read(bias.wrapping_add(part.start)..bias.wrapping_add(end))
        };
        let code = || of_type(PT_LOAD).filter(|header| header.p_flags & PF_X != 0).map(extent);
        let code = code().map(|it| it.start).min()?..code().map(|it| it.end).max()?;
        let build_id = of_type(PT_NOTE).find_map(|header| {
            let notes = read(extent(header))?;
            let id = build_id(&notes, header.p_align)?;
            Some((
                bias.wrapping_add(header.p_vaddr).wrapping_add(id.start as u64),
                notes[id].to_vec(),
            ))
        });
        let mut sections =
            ExplicitModuleSectionInfo { text_svma: Some(code.clone()), ..Default::default() };
        if let Some(index) = of_type(PT_GNU_EH_FRAME).map(extent).next()
            && let Some(bytes) = read(index.clone())
            && let Some(start) = frames_start(index.start, &bytes)
            && let Some(end) = segment_end(start)
        {
            // No header gives the length of `.eh_frame`, and the index never points beyond it.
            (sections.eh_frame, sections.eh_frame_svma) = (read(start..end), Some(start..end));
            (sections.eh_frame_hdr, sections.eh_frame_hdr_svma) = (Some(bytes), Some(index));
        }
        let first = sections.eh_frame_hdr_svma.as_ref().unwrap_or(&code).start;
        let mut fingerprint = build_id.clone().or_else(|| {
            let bytes = read(first..first.saturating_add(FINGERPRINT_BYTES as u64))?;
            Some((bias.wrapping_add(first), bytes.to_vec()))
        })?;
        fingerprint.1.truncate(FINGERPRINT_BYTES);
        let code = bias.wrapping_add(code.start)..bias.wrapping_add(code.end);
        Some(Self { bias, code, build_id: build_id.unwrap_or_default().1, fingerprint, sections })
    }
}

/// The address of `.eh_frame`, from its index at `address`. Every linker gives it as a 32-bit offset.
fn frames_start(address: u64, index: &[u8]) -> Option<u64> {
    const VERSION_AND_ENCODING: [u8; 2] = [1, 0x1b];
    let offset = index.strip_prefix(&VERSION_AND_ENCODING)?.get(2..)?.first_chunk()?;
    address.checked_add(4)?.checked_add_signed(i32::from_le_bytes(*offset).into())
}

/// Where the build id lies in a segment of notes.
fn build_id(notes: &[u8], alignment: u64) -> Option<Range<usize>> {
    const GNU_BUILD_ID: usize = 3;
    let number = |at: usize| Some(u32::from_le_bytes(*notes.get(at..)?.first_chunk()?) as usize);
    let (alignment, mut at) = (if alignment == 8 { 8 } else { 4 }, 0);
    loop {
        let (name_len, len, kind) = (number(at)?, number(at + 4)?, number(at + 8)?);
        let start = (at + 12 + name_len).next_multiple_of(alignment);
        notes.get(start..start + len)?;
        if kind == GNU_BUILD_ID && notes[at + 12..at + 12 + name_len] == *b"GNU\0" {
            return Some(start..start + len);
        }
        at = (start + len).next_multiple_of(alignment);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn the_build_id_is_found_behind_other_notes() {
        let note = |kind: u8, text: &[u8]| {
            [&[4, 0, 0, 0, 4, 0, 0, 0, kind, 0, 0, 0][..], b"GNU\0", text].concat()
        };
        let notes = [note(1, b"else"), note(3, b"mine")].concat();
        assert_eq!(&notes[build_id(&notes, 4).unwrap()], b"mine");
        assert_eq!(build_id(&notes[..notes.len() - 1], 4), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_notes_give_an_id_inside_them_or_none(notes in prop::collection::vec(prop_oneof![Just(0_u8), 0..9_u8, any::<u8>()], 0..80)) {
            prop_assert!(build_id(&notes, 4).is_none_or(|id| id.end <= notes.len()));
        }
    }
}
