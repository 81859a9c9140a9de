//! Test programs whose lines are marked by a comment at their end.

use super::{Report, source};
use serde_json::Value;
use std::path::PathBuf;

/// A source file of the checkout.
pub struct Marked {
    pub path: PathBuf,
}

impl Marked {
    pub fn new(relative: &str) -> Self {
        Self { path: source(relative) }
    }

    /// The number of the only line that ends in a comment of `mark`.
    #[track_caller]
    pub fn line(&self, mark: &str) -> u64 {
        let text = std::fs::read_to_string(&self.path).expect("the program's source");
        let is_marked =
            |line: &str| ["// ", "# "].iter().any(|it| line.ends_with(&format!("{it}{mark}")));
        let lines = Vec::from_iter((1..).zip(text.lines()).filter(|(_, line)| is_marked(line)));
        assert_eq!(lines.len(), 1, "lines marked {mark:?} in {:?}", self.path);
        lines[0].0
    }

    /// Whether a place of a report is that line.
    pub fn is_at(&self, place: &Value, mark: &str) -> bool {
        let file = place["file"].as_str().map(std::path::Path::new);
        file.is_some_and(|file| file.file_name() == self.path.file_name())
            && place["line"] == self.line(mark)
    }

    #[track_caller]
    pub fn assert_at(&self, place: &Value, mark: &str) {
        assert!(
            self.is_at(place, mark),
            "{place} is not line {} of {:?}",
            self.line(mark),
            self.path
        );
    }
}

impl Report {
    /// The finding with this code, if there is one.
    pub fn find(&self, code: &str) -> Option<&Value> {
        self.other["findings"].as_array()?.iter().find(|finding| finding["code"] == code)
    }

    /// The finding with this code, which must be there.
    #[track_caller]
    pub fn finding(&self, code: &str) -> &Value {
        self.find(code).unwrap_or_else(|| panic!("no {code} in {:#?}", self.other))
    }

    /// The owners of memory.
    #[track_caller]
    pub fn owners(&self) -> &[Value] {
        self.other["memory"]["owners"].as_array().expect("a list of owners")
    }

    /// The one owner whose memory grows.
    #[track_caller]
    pub fn growing_owner(&self) -> &Value {
        let growing = Vec::from_iter(self.owners().iter().filter(|owner| owner["growing"] == true));
        assert_eq!(
            growing.len(),
            1,
            "{:#} in steps {:#}",
            self.other["memory"],
            self.other["steps"]
        );
        growing[0]
    }
}
