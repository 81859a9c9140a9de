//! What a summary says about the program's code.

use crate::text::fitted;
use serde::Serialize;
use std::fmt;
use warpglass_trace::{SourceLine, StackCut};

/// The width that a function's name may take in a sentence or a row's name.
const FUNCTION_COLUMNS: usize = 48;

/// A place in source code. It is shown as `train.py:61 in step`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Place {
    /// The path of its file, where the program was built or run.
    pub file: Option<String>,
    /// Its line, counting from 1.
    pub line: Option<u32>,
    /// Its function.
    pub function: Option<String>,
}

impl Place {
    /// Such as `train.py:61`; without a file, the function.
    pub fn brief(&self) -> String {
        match (self.file.as_deref().map(file_name), self.line) {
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
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
