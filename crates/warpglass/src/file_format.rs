//! Telling the format of an output from the name of its file.

use clap::ValueEnum;
use std::path::Path;

/// The format whose name is the extension of `path`, or which `aliases` give for that extension.
pub fn named_by<F: ValueEnum>(path: &Path, aliases: &[(&str, F)]) -> Option<F> {
    let name = path.file_name()?.to_str()?.to_ascii_lowercase();
    let alias = aliases.iter().find(|(ending, _)| name.ends_with(ending));
    alias
        .map(|(_, format)| format.clone())
        .or_else(|| F::from_str(name.rsplit_once('.')?.1, true).ok())
}
