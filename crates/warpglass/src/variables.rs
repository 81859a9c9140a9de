//! The environment variables that make a program record itself.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};

/// Variables to set, on top of those that this command was given.
#[derive(Debug, Default)]
pub struct Variables(BTreeMap<OsString, OsString>);

impl Variables {
    /// Sets a variable.
    pub fn set(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
        self.0.insert(name.as_ref().to_owned(), value.as_ref().to_owned());
    }

    /// Sets a variable unless the user has.
    pub fn suggest(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
        if env::var_os(&name).is_none() {
            self.set(name, value);
        }
    }

    /// The value that the program would get, unless that is empty.
    pub fn get(&self, name: impl AsRef<OsStr>) -> Option<OsString> {
        self.0
            .get(name.as_ref())
            .cloned()
            .or_else(|| env::var_os(name))
            .filter(|value| !value.is_empty())
    }

    /// Puts `entry` first in a list with colons, keeping the user's entries, or else `default`.
    pub fn prepend(&mut self, name: &str, entry: impl AsRef<OsStr>, default: Option<&str>) {
        let mut list = entry.as_ref().to_owned();
        let present = self.get(name).or(default.map(OsString::from));
        for other in
            present.iter().flat_map(env::split_paths).filter(|other| other != entry.as_ref())
        {
            list.push(":");
            list.push(other);
        }
        self.set(name, list);
    }

    /// Has `library` preloaded. The user's libraries stay first, since a sanitiser's must come first.
    #[cfg(target_os = "linux")]
    pub fn preload(&mut self, library: &std::path::Path) {
        let mut preloads = self.get("LD_PRELOAD").unwrap_or_default();
        if !env::split_paths(&preloads).any(|other| other == library) {
            preloads.push(if preloads.is_empty() { "" } else { ":" });
            preloads.push(library);
        }
        self.set("LD_PRELOAD", preloads);
        let sanitiser = self.get("ASAN_OPTIONS").unwrap_or_default();
        if !sanitiser.to_string_lossy().contains("verify_asan_link_order") {
            self.prepend("ASAN_OPTIONS", "verify_asan_link_order=0", None);
        }
    }

    /// Each variable with its value, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }
}
