//! Installing the library that is preloaded into every process, so that no loader complains of it.
//!
//! glibc's loader prints an error for a preload of the wrong word size. So the path holds
//! `$PLATFORM`, which the loader replaces by the process's type of processor, and a 32-bit process
//! finds an empty library there. musl's loader replaces nothing, finds no file and says nothing.

use crate::agent::{Agent, write_atomically};
use anyhow::{Result, ensure};
use std::io;
use std::path::{Path, PathBuf};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload"));
const FILE_NAME: &str = env!("WARPGLASS_PRELOAD_NAME");

/// Scripts pass `LD_PRELOAD` through `eval`. The backslash keeps the shell from taking this for a
/// variable of its own, which under `set -u` would end the script. To the loader it is part of a name.
const ANY_PLATFORM: &str = "\\$PLATFORM";

/// What the loader may put for `$PLATFORM`, in programs of our word size and in 32-bit ones.
const PLATFORMS: [&[&str]; 2] = if cfg!(target_arch = "aarch64") {
    [&["aarch64"], &["v7l", "v8l"]]
} else {
    [&["x86_64", "haswell", "xeon_phi"], &["i586", "i686"]]
};

/// Stores the library, and gives its entry for `LD_PRELOAD`.
pub fn install(agent: &Agent) -> Result<PathBuf> {
    ensure!(!LIBRARY.is_empty(), "that needs glibc, on x86-64 or 64-bit Arm");
    // SAFETY: this call cannot fail.
    let has_platform = unsafe { libc::getauxval(libc::AT_PLATFORM) } != 0;
    let entry =
        |folder: &Path| folder.join(if has_platform { ANY_PLATFORM } else { "" }).join(FILE_NAME);
    let store = |folder: &Path| {
        let empty = empty_32_bit_library();
        // Each is also stored under the name that is left once a shell has eaten the backslash, or
        // the whole variable.
        for (platforms, library) in
            [(&[""][..], LIBRARY), (PLATFORMS[0], LIBRARY), (PLATFORMS[1], &empty)]
        {
            for name in platforms.iter().flat_map(|&name| [name.to_owned(), format!("\\{name}")]) {
                write_atomically(&folder.join(name).join(FILE_NAME), library)?;
            }
        }
        // A file system may forbid code, which every process would then report.
        // SAFETY: loading the library only looks up functions.
        unsafe { libloading::Library::new(entry(folder)) }.map(drop).map_err(io::Error::other)
    };
    Ok(entry(&agent.install("preload", &[':', ' ', '$'], store)?.join("preload")))
}

/// The smallest shared library that glibc loads, which needs no 32-bit compiler.
fn empty_32_bit_library() -> Vec<u8> {
    const HEADER: u32 = 52;
    const SEGMENT: u32 = 32;
    const DYNAMIC: u32 = HEADER + 3 * SEGMENT;
    const HASH: u32 = DYNAMIC + 6 * 8;
    const SYMBOLS: u32 = HASH + 4 * 4;
    const STRINGS: u32 = SYMBOLS + 16;
    const SIZE: u32 = STRINGS + 4;
    const READ_WRITE: u32 = 6;
    // EM_ARM with version 5 of its ABI, or EM_386.
    let (machine, flags) = if cfg!(target_arch = "aarch64") { (40, 0x0500_0000) } else { (3, 0) };
    let parts: [&[u32]; 8] = [
        &[u32::from_le_bytes(*b"\x7fELF"), 0x01_01_01, 0, 0],
        &[3 | machine << 16, 1, 0, HEADER, 0, flags, HEADER | SEGMENT << 16, 3, 0],
        &[libc::PT_LOAD, 0, 0, 0, SIZE, SIZE, READ_WRITE, 0x1_0000],
        &[
            libc::PT_DYNAMIC,
            DYNAMIC,
            DYNAMIC,
            DYNAMIC,
            HASH - DYNAMIC,
            HASH - DYNAMIC,
            READ_WRITE,
            4,
        ],
        // Without this, the loader would make the stack executable.
        &[libc::PT_GNU_STACK, 0, 0, 0, 0, 0, READ_WRITE, 16],
        // DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT and DT_NULL.
        &[4, HASH, 5, STRINGS, 6, SYMBOLS, 10, 1, 11, 16, 0, 0],
        // One empty bucket, then the null symbol and the empty string.
        &[1, 1, 0, 0],
        &[0; 5],
    ];
    parts.concat().into_iter().flat_map(u32::to_le_bytes).collect()
}
