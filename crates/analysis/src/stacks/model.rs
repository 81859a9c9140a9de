//! What a summary says about the program's code.

use crate::text::fitted;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use warpglass_trace::{SourceLine, StackCut};

/// The width that a function's name may take in a sentence or a row's name.
const FUNCTION_COLUMNS: usize = 48;

const SEPARATORS: [char; 2] = ['/', '\\'];

/// A place in source code. It is shown as `train.py:61 in step`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Place {
    /// The path of its file, where the program was built or run.
    pub file: Option<String>,
    /// Its line, counting from 1.
    pub line: Option<u32>,
    /// Its function.
    pub function: Option<String>,
    /// How many of its file's folders are shown, because another file has the same name.
    #[serde(skip)]
    pub shown_folders: usize,
}

impl Place {
    pub(super) fn tell_files_apart(places: &mut [Self]) {
        let mut by_name = BTreeMap::<String, BTreeSet<String>>::new();
        for file in places.iter().filter_map(|place| place.file.as_ref()) {
            by_name.entry(file_name(file).to_owned()).or_default().insert(file.clone());
        }
        for Self { file, shown_folders, .. } in places {
            let Some(file) = file.as_deref() else { continue };
            let others = by_name[file_name(file)].iter().filter(|other| *other != file);
            let shared = |other: &String| {
                file.rsplit(SEPARATORS)
                    .zip(other.rsplit(SEPARATORS))
                    .take_while(|(a, b)| a == b)
                    .count()
            };
            *shown_folders = others.map(shared).max().unwrap_or(0);
        }
    }

    /// Such as `train.py:61`; without a file, the function.
    pub fn brief(&self) -> String {
        match (self.file.as_deref().map(|file| end_of(file, self.shown_folders)), self.line) {
            (Some(file), Some(line)) => format!("{file}:{line}"),
            (Some(file), None) => file.to_owned(),
            (None, _) => fitted(self.function.as_deref().unwrap_or("?"), FUNCTION_COLUMNS),
        }
    }
}

impl From<&SourceLine> for Place {
    fn from(SourceLine { function, file, line }: &SourceLine) -> Self {
        let known = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        Self {
            file: known(file),
            line: Some(*line).filter(|&it| it > 0),
            function: known(function),
            shown_folders: 0,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.brief())?;
        match self.function.as_ref().filter(|_| self.file.is_some()) {
            Some(function) => write!(formatter, " in {}", fitted(function, FUNCTION_COLUMNS)),
            None => Ok(()),
        }
    }
}

/// One call of a stack. A function that was inlined has an entry of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct StackEntry {
    /// What is known of it.
    #[serde(flatten)]
    pub place: Place,
    /// The path of the program or library that holds it; none for Python code.
    pub module: Option<String>,
    /// Whether it is the user's own code, and not a framework's or the system's.
    pub is_own: bool,
}

impl StackEntry {
    /// Its function, or else its library in brackets.
    pub fn name(&self) -> String {
        let library = || format!("[{}]", self.module.as_deref().map_or("unknown", file_name));
        self.place.function.clone().unwrap_or_else(library)
    }
}

impl fmt::Display for StackEntry {
    /// Such as `step (train.py:61)`.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name())?;
        match &self.place.file {
            Some(_) => write!(formatter, " ({})", self.place.brief()),
            None => Ok(()),
        }
    }
}

/// A whole stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct CallStack {
    /// Innermost first.
    pub frames: Vec<StackEntry>,
    /// Why its outer frames are missing, if they are.
    pub cut: Option<StackCut>,
}

/// The calls of one row that one place made.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CallerSums {
    /// The innermost place in the user's own code; none for stacks that hold only libraries.
    pub at: Option<Place>,
    /// How many.
    pub calls: u64,
    /// The time of those that have one of their own, if any has.
    pub total_ns: Option<u64>,
}

pub(super) fn file_name(path: &str) -> &str {
    end_of(path, 0)
}

/// A file's name, after so many of its folders.
fn end_of(path: &str, folders: usize) -> &str {
    path.rmatch_indices(SEPARATORS).nth(folders).map_or(path, |(at, _)| &path[at + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_of_one_name_show_the_folders_that_tell_them_apart() {
        let files = ["/a/x/net.py", "/b/x/net.py", "/b/y/net.py", "/b/y/net.py", "/a/main.py"];
        let mut places = files.map(|file| Place { file: Some(file.into()), ..Place::default() });
        Place::tell_files_apart(&mut places);
        assert_eq!(
            places.map(|it| it.brief()),
            ["a/x/net.py", "b/x/net.py", "y/net.py", "y/net.py", "main.py"]
        );
    }
}
