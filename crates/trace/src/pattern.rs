//! Choosing kernels by name, in a report or in a recorded program.

/// A whole name, in which `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(String);

impl Pattern {
    /// Whether all of `name` fits.
    pub fn matches(&self, name: &str) -> bool {
        let Some((first, rest)) = self.0.split_once('*') else {
            return self.0 == name;
        };
        let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
        let inner = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
        let after = |text: &'_ str, part: &str| text.find(part).map(|at| at + part.len());
        inner.is_some_and(|inner| {
            middle
                .split('*')
                .try_fold(inner, |text, part| Some(&text[after(text, part)?..]))
                .is_some()
        })
    }
}

impl From<&str> for Pattern {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}
