//! The stack of zone names that encloses an event.

/// Names are cut to this length.
pub const MAX_NAME_BYTES: usize = 128 << 10;

/// `name`, cut at a character boundary to at most [`MAX_NAME_BYTES`].
#[inline]
pub fn clip_name(name: &str) -> &str {
    let mut end = name.len().min(MAX_NAME_BYTES);
    while !name.is_char_boundary(end) {
        end -= 1;
    }
    &name[..end]
}

/// Nested zone names, outermost first.
///
/// Names travel with the events instead of through a table, so a label that holds a frame number
/// costs no memory in the recorder or the reader. The stack reuses its buffers.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Zones {
    text: String,
    ends: Vec<u32>,
}

impl Clone for Zones {
    fn clone(&self) -> Self {
        Self { text: self.text.clone(), ends: self.ends.clone() }
    }

    fn clone_from(&mut self, source: &Self) {
        self.text.clone_from(&source.text);
        self.ends.clone_from(&source.ends);
    }
}

impl Zones {
    /// The deepest nesting that a trace holds.
    pub const MAX_DEPTH: usize = 255;

    /// No zones.
    pub const NONE: &'static Self = &Self::new();

    /// An empty stack.
    pub const fn new() -> Self {
        Self { text: String::new(), ends: Vec::new() }
    }

    /// Opens a zone. At [`Self::MAX_DEPTH`] it does nothing and returns false.
    #[inline]
    pub fn push(&mut self, name: &str) -> bool {
        let fits = self.ends.len() < Self::MAX_DEPTH;
        if fits {
            self.text.push_str(clip_name(name));
            self.ends.push(self.text.len() as u32);
        }
        fits
    }

    /// Keeps the outermost `depth` zones.
    #[inline]
    pub fn truncate(&mut self, depth: usize) {
        self.ends.truncate(depth);
        self.text.truncate(self.ends.last().map_or(0, |&end| end as usize));
    }

    /// How many zones are open.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether none is.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The names, outermost first.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator + Clone {
        (0..self.ends.len()).map(|depth| {
            let start = depth.checked_sub(1).map_or(0, |outer| self.ends[outer]);
            &self.text[start as usize..self.ends[depth] as usize]
        })
    }

    /// The innermost name.
    #[inline]
    pub fn last(&self) -> Option<&str> {
        self.iter().next_back()
    }

    /// How many outer zones the two stacks have in common.
    #[inline]
    pub fn shared_depth(&self, other: &Self) -> usize {
        self.iter().zip(other.iter()).take_while(|(ours, theirs)| ours == theirs).count()
    }
}

impl<'a> FromIterator<&'a str> for Zones {
    fn from_iter<I: IntoIterator<Item = &'a str>>(names: I) -> Self {
        let mut zones = Self::new();
        for name in names {
            zones.push(name);
        }
        zones
    }
}
