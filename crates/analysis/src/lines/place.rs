//! A place in source code.

use serde::Serialize;

/// A place in source code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Place {
    /// The path of its file.
    pub file: Option<String>,
    /// Its line, counting from 1.
    pub line: Option<u32>,
    /// Its function.
    pub function: Option<String>,
}

impl Place {
    /// Such as `train.py:61`.
    pub fn brief(&self) -> String {
        let file = self.file.as_deref().and_then(|path| path.rsplit(['/', '\\']).next());
        format!("{}:{}", file.unwrap_or("?"), self.line.unwrap_or(0))
    }
}
