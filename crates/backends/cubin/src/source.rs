//! The source files that a line table names. A cubin does not hold their text.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use warpglass_trace::code::SourceFile;

/// Parts of the paths of Python's packages, and of the headers that come with compilers.
const INSTALLED: [&str; 7] = [
    "/site-packages/",
    "/dist-packages/",
    "/usr/include/",
    "/usr/local/cuda",
    "-linux/include/",
    "/bin/../",
    "__nv_",
];

const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_LINE_CHARACTERS: usize = 400;
/// So many lines are kept on each side of one that has code. The rest of a file is not the kernel's.
const CONTEXT_LINES: u32 = 3;

#[derive(Clone, Default)]
pub struct File {
    pub path: String,
    /// Its size when it was compiled, or 0 if the compiler does not say.
    bytes: u64,
    pub is_users: bool,
}

impl File {
    pub fn new(path: String, bytes: u64) -> Self {
        Self { is_users: !INSTALLED.iter().any(|part| path.contains(part)), path, bytes }
    }

    /// CuPy compiles a temporary file, and can keep a copy of it under the same name.
    fn in_cupys_cache(&self) -> Option<PathBuf> {
        let name =
            Path::new(&self.path).file_name().filter(|_| self.path.ends_with(".cubin.cu"))?;
        let usual = || Some(std::env::home_dir()?.join(".cupy/kernel_cache"));
        Some(std::env::var_os("CUPY_CACHE_DIR").map(PathBuf::from).or_else(usual)?.join(name))
    }

    /// With the text round these lines, unless the file is gone or has changed in size.
    pub fn read(&self, lines: &BTreeSet<u32>) -> SourceFile {
        let is_same = |it: std::fs::Metadata| {
            it.is_file()
                && (1..=MAX_FILE_BYTES).contains(&it.len())
                && [0, it.len()].contains(&self.bytes)
        };
        let mut paths = [PathBuf::from(&self.path)].into_iter().chain(self.in_cupys_cache());
        let path = paths.find(|path| std::fs::metadata(path).is_ok_and(is_same));
        let bytes = path.and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        let is_near = |&(number, _): &(u32, &str)| {
            let near = number.saturating_sub(CONTEXT_LINES)..=number + CONTEXT_LINES;
            lines.range(near).next().is_some()
        };
        let text = String::from_utf8_lossy(&bytes);
        let near = (1..).zip(text.lines()).filter(is_near);
        let cut = |text: &str| text.chars().take(MAX_LINE_CHARACTERS).collect();
        let lines = near.map(|(number, text)| (number, cut(text))).collect();
        SourceFile { path: self.path.clone(), lines }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_text_near_the_code_is_kept_and_none_of_a_file_that_has_changed() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "line\n".repeat(20)).unwrap();
        let numbers = |path: &str, bytes| {
            let read = File::new(path.to_owned(), bytes).read(&[2, 15].into());
            Vec::from_iter(read.lines.into_iter().map(|(number, _)| number))
        };
        let path = file.path().to_str().unwrap();
        assert_eq!(numbers(path, 100), [1, 2, 3, 4, 5, 12, 13, 14, 15, 16, 17, 18]);
        assert_eq!(numbers(path, 0), numbers(path, 100));
        assert!(numbers(path, 99).is_empty() && numbers("/dev/zero", 0).is_empty());
    }
}
