//! Where each release of CPython keeps what a stack needs. A minor version's layout never changes.

/// How a frame says which instruction it has reached.
#[derive(Clone, Copy)]
pub enum Progress {
    /// An `int` at this offset counts code units.
    Index(u64),
    /// A pointer at the first offset points into the code object, whose instructions start at the second.
    Pointer(u64, u64),
}

/// Offsets in bytes, on x86-64, in builds that have the global interpreter lock.
#[derive(Clone, Copy)]
pub struct Layout {
    pub minor_version: u8,
    /// Of a `PyThreadState`: `thread_id`, and the pointers that lead to the innermost frame.
    pub ident: u64,
    pub innermost: &'static [u64],
    /// Of a frame.
    pub code: u64,
    pub previous: u64,
    pub progress: Progress,
    pub owner: Option<u64>,
    pub locals: u64,
    /// Of a `PyCodeObject`.
    pub argument_count: u64,
    pub flags: u64,
    pub first_line: u64,
    pub file: u64,
    pub name: u64,
    pub line_table: u64,
    /// Where the characters of a string start: if it is ASCII, and otherwise.
    pub characters: [u64; 2],
}

const V3_10: Layout = Layout {
    minor_version: 10,
    ident: 176,
    innermost: &[24],
    code: 32,
    previous: 24,
    progress: Progress::Index(96),
    owner: None,
    locals: 352,
    argument_count: 16,
    flags: 36,
    first_line: 40,
    file: 104,
    name: 112,
    line_table: 120,
    characters: [48, 72],
};

const V3_11: Layout = Layout {
    minor_version: 11,
    ident: 152,
    innermost: &[56, 8],
    previous: 48,
    progress: Progress::Pointer(56, 184),
    locals: 72,
    argument_count: 56,
    flags: 48,
    first_line: 72,
    file: 112,
    name: 120,
    line_table: 136,
    ..V3_10
};

const V3_12: Layout = Layout {
    minor_version: 12,
    ident: 136,
    innermost: &[56, 0],
    code: 0,
    previous: 8,
    progress: Progress::Pointer(56, 192),
    owner: Some(70),
    argument_count: 52,
    first_line: 68,
    characters: [40, 56],
    ..V3_11
};

const V3_13: Layout = Layout {
    minor_version: 13,
    ident: 152,
    innermost: &[72],
    progress: Progress::Pointer(56, 200),
    ..V3_12
};

const V3_14: Layout = Layout {
    minor_version: 14,
    progress: Progress::Pointer(56, 208),
    owner: Some(74),
    locals: 80,
    ..V3_13
};

impl Layout {
    pub fn of(minor_version: u8) -> Option<&'static Self> {
        [&V3_10, &V3_11, &V3_12, &V3_13, &V3_14]
            .into_iter()
            .find(|it| it.minor_version == minor_version)
    }

    /// The layout of the release that `sys.version` describes. Alphas and betas still change theirs.
    pub fn of_version(version: &str) -> Option<&'static Self> {
        let number = version.split(' ').next()?.strip_prefix("3.")?;
        let is_usual = !number.contains(['a', 'b']) && !version.contains("free-threading");
        Self::of(number.split('.').next()?.parse().ok()?).filter(|_| is_usual)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_final_releases_with_the_lock_have_a_layout() {
        let minor = |version| Layout::of_version(version).map(|layout| layout.minor_version);
        assert_eq!(minor("3.12.3 (main, Feb  4 2025, 14:48:35) [GCC 13.3.0]"), Some(12));
        for other in [
            "3.9.18 (main)",
            "3.15.0 (main)",
            "3.14.0b1 (main)",
            "2.7.18",
            "3.14.0 free-threading build",
        ] {
            assert_eq!(minor(other), None, "{other}");
        }
    }
}
