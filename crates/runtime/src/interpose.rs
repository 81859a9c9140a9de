//! Redirecting a library's functions to ours, in a process that is already running.
//!
//! Two kinds of word are rewritten, and no code: the library's symbol table, which serves `dlsym`, lazy
//! binding and libraries loaded later, and the table entries of libraries that are already bound.

use crate::library::{Library, bytes};
use libc::{Elf64_Sym, dl_phdr_info};
use std::ffi::{OsStr, c_char, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, slice};

/// A function to redirect.
#[derive(Clone, Copy, Debug)]
pub struct Redirect {
    /// Its symbol.
    pub name: &'static str,
    /// The address of our version.
    pub replacement: usize,
    /// Receives the address that calls went to before.
    pub original: &'static AtomicUsize,
}

/// Redirects those of the functions that `library` has, and says whether that worked. Pointers that
/// were looked up by `dlsym` earlier still lead to the originals.
///
/// # Safety
/// Each replacement can stand for its original, and stays loaded.
pub unsafe fn redirect(library: &Library, redirects: impl IntoIterator<Item = Redirect>) -> bool {
    // SAFETY: the address is only compared and stored.
    let look_up = |name| unsafe { library.function::<usize>(name) };
    let mut patcher = Patcher { mappings: Vec::new(), redirects: Vec::new(), failed: false };
    for redirect in redirects {
        if let Some(theirs) = look_up(redirect.name).filter(|&it| it != redirect.replacement) {
            redirect.original.store(theirs, Ordering::Release);
            patcher.redirects.push((theirs, redirect));
        }
    }
    patcher.redirects.sort_by_key(|&(theirs, _)| theirs);
    // SAFETY: the callback takes its data for a `Patcher`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(patch_object), (&raw mut patcher).cast()) };
    let leads_here = |(_, it): &(_, Redirect)| look_up(it.name) == Some(it.replacement);
    !patcher.failed && patcher.redirects.iter().all(leads_here)
}

struct Patcher {
    mappings: Vec<Mapping>,
    /// Each with the original's address, and in the order of those.
    redirects: Vec<(usize, Redirect)>,
    failed: bool,
}

unsafe extern "C" fn patch_object(object: *mut dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
    // SAFETY: the dynamic linker describes a loaded object, and `redirect` has passed a `Patcher` whose
    // replacements can stand for their originals.
    unsafe {
        let patcher = &mut *data.cast::<Patcher>();
        // No object joins the list while we are called, so this table has them all.
        if patcher.mappings.is_empty() {
            patcher.mappings = mappings();
        }
        let Some(object) = Object::new(&*object) else { return 0 };
        let Patcher { mappings, redirects, failed } = patcher;
        for &(theirs, Redirect { name, replacement, .. }) in &*redirects {
            for value in object.symbol_values(name) {
                if object.base.wrapping_add(value.read()) == theirs {
                    let offset = replacement.wrapping_sub(object.base);
                    *failed |= overwrite(value, offset, mappings).is_err();
                }
            }
        }
        for entry in object.table_entries() {
            let bound = entry.read_volatile();
            if let Ok(at) = redirects.binary_search_by_key(&bound, |&(theirs, _)| theirs) {
                *failed |= overwrite(entry, redirects[at].1.replacement, mappings).is_err();
            }
        }
    }
    0
}

const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_RELACOUNT: usize = 0x6fff_fff9;

/// The types of relocation that fill a table entry with a function's address: `GLOB_DAT`, `JUMP_SLOT`,
/// and the one for a pointer in the program's own data.
const TABLE_ENTRIES: [u32; 3] =
    if cfg!(target_arch = "aarch64") { [1025, 1026, 257] } else { [6, 7, 1] };

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: usize,
    info: u64,
    _addend: i64,
}

/// A program or library that is loaded.
struct Object<'a> {
    base: usize,
    /// The tags and values of its dynamic section.
    dynamic: &'a [[usize; 2]],
}

impl<'a> Object<'a> {
    /// # Safety
    /// The dynamic linker has given `info`.
    unsafe fn new(info: &'a dl_phdr_info) -> Option<Self> {
        let base = info.dlpi_addr as usize;
        // SAFETY: the headers are mapped, and a dynamic section ends with a zero tag.
        unsafe {
            let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let dynamic = headers.iter().find(|header| header.p_type == libc::PT_DYNAMIC)?;
            let dynamic = base.wrapping_add(dynamic.p_vaddr as usize) as *const [usize; 2];
            let len = (0..).take_while(|&index| (*dynamic.add(index))[0] != 0).count();
            Some(Self { base, dynamic: slice::from_raw_parts(dynamic, len) })
        }
    }

    fn value(&self, tag: usize) -> Option<usize> {
        self.dynamic.iter().rfind(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// The linker has added the base to a table's address already, unless the section is read-only.
    fn table<T>(&self, tag: usize) -> Option<*mut T> {
        self.value(tag).map(|at| if at < self.base { self.base + at } else { at } as *mut T)
    }

    /// The words that the linker fills with the addresses of other objects' functions.
    fn table_entries(&self) -> impl Iterator<Item = *mut usize> {
        // Relocations without a symbol come first, and in a large library fill megabytes.
        let tables =
            [(DT_JMPREL, DT_PLTRELSZ, None), (DT_RELA, DT_RELASZ, self.value(DT_RELACOUNT))];
        let relocations = tables.into_iter().filter_map(|(table, size, skipped)| {
            let len = self.value(size).filter(|&size| size > 0)? / size_of::<Relocation>();
            // SAFETY: the dynamic section gives the place and size of the table.
            unsafe { slice::from_raw_parts(self.table::<Relocation>(table)?, len) }
                .get(skipped.unwrap_or(0)..)
        });
        let entries = relocations.flatten().filter(|it| TABLE_ENTRIES.contains(&(it.info as u32)));
        let words = entries.map(|it| self.base.wrapping_add(it.offset) as *mut usize);
        words.filter(|word| word.is_aligned())
    }

    /// The words that hold the offset of each version of a symbol that this object defines.
    fn symbol_values(&self, name: &str) -> impl Iterator<Item = *mut usize> {
        self.candidates(name).unwrap_or_default().filter_map(move |index| {
            // SAFETY: the hash table gave the index, and a symbol's name is in the table of strings.
            unsafe {
                let symbol = self.table::<Elf64_Sym>(DT_SYMTAB)?.add(index);
                let text = self.table::<c_char>(DT_STRTAB)?.add((*symbol).st_name as usize);
                let is_wanted = (*symbol).st_shndx != 0 && bytes(text) == name.as_bytes();
                is_wanted.then(|| (&raw mut (*symbol).st_value).cast())
            }
        })
    }

    /// The indices of the symbols that may be called `name`.
    fn candidates(&self, name: &str) -> Option<Range<usize>> {
        // SAFETY: the tables are laid out as the dynamic linker itself reads them.
        unsafe {
            let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
                return Some(0..*self.table::<u32>(DT_HASH)?.add(1) as usize);
            };
            let [bucket_count, first_symbol, filter_words] =
                [0, 1, 2].map(|at| *table.add(at) as usize);
            let hash = name
                .bytes()
                .fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
            let buckets = table.add(4 + 2 * filter_words);
            let start = *buckets.add((hash as usize).checked_rem(bucket_count)?) as usize;
            if start < first_symbol.max(1) {
                return None;
            }
            // The lowest bit of a symbol's hash marks the end of its bucket.
            let is_last =
                |&index: &usize| *buckets.add(bucket_count + index - first_symbol) & 1 == 1;
            Some(start..(start..).find(is_last)? + 1)
        }
    }
}

/// The address of a symbol that one loaded object defines. Unlike `dlsym`, this takes no lock.
///
/// # Safety
/// The dynamic linker has given `object`.
pub unsafe fn symbol_of(object: &dl_phdr_info, name: &str) -> Option<usize> {
    // SAFETY: as the caller promises; the word lies in the object's table of symbols.
    unsafe {
        let object = Object::new(object)?;
        object.symbol_values(name).next().map(|value| object.base.wrapping_add(value.read()))
    }
}

/// Stores a word in memory that may be read-only, and leaves the memory protected as it was.
///
/// # Safety
/// `word` is aligned, and `value` is as good as what it holds.
pub unsafe fn overwrite(word: *mut usize, value: usize, mappings: &[Mapping]) -> io::Result<()> {
    let mapping = mappings.iter().find(|mapping| mapping.addresses.contains(&word.addr()));
    let protection = mapping.ok_or(io::ErrorKind::NotFound)?.protection;
    // SAFETY: the page is mapped, loses no permission at any moment, and the store is atomic.
    unsafe {
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page = word.map_addr(|address| address & !(size - 1)).cast();
        if libc::mprotect(page, size, protection | libc::PROT_WRITE) != 0 {
            return Err(io::Error::last_os_error());
        }
        AtomicUsize::from_ptr(word).store(value, Ordering::Release);
        libc::mprotect(page, size, protection);
    }
    Ok(())
}

/// A part of this process's address space.
#[derive(Debug)]
pub struct Mapping {
    /// Where it lies.
    pub addresses: Range<usize>,
    /// As `mprotect` takes it.
    pub protection: c_int,
    /// The file that it shows, if any.
    pub path: PathBuf,
}

/// All of this process's address space, or nothing if `/proc` is not mounted.
pub fn mappings() -> Vec<Mapping> {
    mappings_in("/proc/self/maps".as_ref())
}

/// The address space that a `maps` file of `/proc` lists.
pub fn mappings_in(file: &std::path::Path) -> Vec<Mapping> {
    let table = std::fs::read(file).unwrap_or_default();
    table.split(|&byte| byte == b'\n').filter_map(parse_mapping).collect()
}

fn parse_mapping(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let flags = [(b'r', libc::PROT_READ), (b'w', libc::PROT_WRITE), (b'x', libc::PROT_EXEC)];
    let permissions = fields.next()?;
    let granted = flags.iter().filter(|(letter, _)| permissions.contains(letter));
    Some(Mapping {
        addresses: usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?,
        protection: granted.map(|(_, flag)| flag).sum(),
        path: OsStr::from_bytes(fields.nth(3).unwrap_or_default().trim_ascii_start()).into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapped_path_keeps_its_spaces() {
        let line = b"7f00-7fff r-xp 00000000 fe:01 42      /home/a b/libcupti.so.13";
        let mapping = parse_mapping(line).unwrap();
        assert_eq!(mapping.addresses, 0x7f00..0x7fff);
        assert_eq!(mapping.protection, libc::PROT_READ | libc::PROT_EXEC);
        assert_eq!(mapping.path, PathBuf::from("/home/a b/libcupti.so.13"));
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn any_line_parses_or_is_skipped(line in "[0-9a-f]{0,18}-?[0-9a-f]{0,18}( .{0,6}){0,7}") {
            let parsed = parse_mapping(line.as_bytes());
            proptest::prop_assert!(parsed.is_none() || line.contains('-') && line.contains(' '));
        }
    }
}
