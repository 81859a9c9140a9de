//! What an entry of the table of settings holds, and reading one from the environment.

use crate::stderr::warn;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::{env, fmt};

/// Which commands take a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// `record`, `demo` and `env`, which act on it themselves.
    Destination,
    /// `record`, `demo` and `env`, which pass it on to the program in its variable.
    Program,
    /// `record`, `demo` and `watch`.
    Flight,
    /// `record` and `demo`.
    Recorder,
    /// Only `record`.
    Runs,
}

/// A setting's form on the command line.
#[derive(Clone, Copy, Debug)]
pub struct Flag {
    /// The commands that take it.
    pub group: Group,
    /// The heading that the help lists it under.
    pub heading: &'static str,
    /// Its name, without the dashes.
    pub long: &'static str,
    /// Its one-letter name.
    pub short: Option<char>,
    /// What the help calls its value. A switch has none.
    pub value_name: Option<&'static str>,
    /// Its value where none is given.
    pub default: Option<&'static str>,
    /// If it may be repeated, what stands between its values in the variable.
    pub separator: Option<&'static str>,
    /// Whether this system has it.
    pub is_offered: bool,
}

/// How a setting is given.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    /// As a flag or as its variable.
    Flag(Flag),
    /// Only as its variable.
    Variable,
    /// One part of warpglass sets the variable for another, and the manual leaves it out.
    Internal,
}

impl Form {
    pub(super) const fn switch(group: Group, long: &'static str) -> Self {
        let (short, value_name, default, separator) = (None, None, None, None);
        let heading = match group {
            Group::Destination => "The trace",
            Group::Program => "What to record",
            Group::Flight => "Flight recorder",
            Group::Recorder | Group::Runs => "The run",
        };
        let is_offered = true;
        Self::Flag(Flag { group, heading, long, short, value_name, default, separator, is_offered })
    }

    pub(super) const fn flag(group: Group, long: &'static str, value_name: &'static str) -> Self {
        Self::Flag(Flag { value_name: Some(value_name), ..Self::switch(group, long).into_flag() })
    }

    pub(super) const fn short(self, letter: char) -> Self {
        Self::Flag(Flag { short: Some(letter), ..self.into_flag() })
    }

    pub(super) const fn under(self, heading: &'static str) -> Self {
        Self::Flag(Flag { heading, ..self.into_flag() })
    }

    pub(super) const fn default(self, value: &'static str) -> Self {
        Self::Flag(Flag { default: Some(value), ..self.into_flag() })
    }

    pub(super) const fn repeatable(self, separator: &'static str) -> Self {
        Self::Flag(Flag { separator: Some(separator), ..self.into_flag() })
    }

    pub(super) const fn linux_only(self) -> Self {
        Self::Flag(Flag { is_offered: cfg!(target_os = "linux"), ..self.into_flag() })
    }

    /// The table is constant, so a mistake here fails the build.
    const fn into_flag(self) -> Flag {
        let Self::Flag(flag) = self else { panic!("only a flag has this property") };
        flag
    }
}

/// A setting without its type, as the command line and the manual page see it.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// The name of its variable.
    pub variable: &'static str,
    /// How it is given.
    pub form: Form,
    /// What it does, in sentences.
    pub help: &'static str,
    /// Says why a text is no value of it.
    pub check: fn(&OsStr) -> Result<(), String>,
}

/// One setting, whose values are of type `T`. As text, it is the name of its variable.
#[derive(Debug)]
pub struct Setting<T> {
    /// All but its type.
    pub entry: Entry,
    pub(super) parse: fn(&OsStr) -> Result<T, String>,
}

impl<T> Setting<T> {
    /// Reads a value, as it is typed after the flag or in the variable.
    pub fn parse(&self, text: impl AsRef<OsStr>) -> Result<T, String> {
        (self.parse)(text.as_ref())
    }

    /// The variable's value in this process. A bad value is warned of and ignored.
    pub fn get(&self) -> Option<T> {
        self.get_with(Ok)
    }

    /// As [`Self::get`], where the caller has more to read in the value or to check.
    pub fn get_with<U>(&self, refine: impl FnOnce(T) -> Result<U, String>) -> Option<U> {
        let text = self.text()?;
        let value = self.parse(&text).and_then(refine);
        value.inspect_err(|problem| warn(&format!("ignoring {self}={text:?}: {problem}"))).ok()
    }

    /// As [`Self::get`], but silent, for a value that is read again later.
    pub fn peek(&self) -> Option<T> {
        self.parse(self.text()?).ok()
    }

    /// Whether the variable holds anything but spaces.
    pub fn is_set(&self) -> bool {
        self.text().is_some()
    }

    fn text(&self) -> Option<OsString> {
        env::var_os(self).filter(|text| !text.to_string_lossy().trim().is_empty())
    }
}

impl<T> AsRef<OsStr> for Setting<T> {
    fn as_ref(&self) -> &OsStr {
        self.entry.variable.as_ref()
    }
}

impl<T> fmt::Display for Setting<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.entry.variable)
    }
}

/// What a parser of the table takes: text without the spaces round it, or the exact bytes.
pub(super) trait Input {
    fn read<T>(text: &OsStr, parse: impl FnOnce(&Self) -> Result<T, String>) -> Result<T, String>;
}

impl Input for str {
    fn read<T>(text: &OsStr, parse: impl FnOnce(&Self) -> Result<T, String>) -> Result<T, String> {
        parse(text.to_str().ok_or("it is not UTF-8")?.trim())
    }
}

impl Input for OsStr {
    fn read<T>(text: &OsStr, parse: impl FnOnce(&Self) -> Result<T, String>) -> Result<T, String> {
        parse(text)
    }
}

/// Reads a path, which need not be UTF-8.
pub(super) fn parse_path(text: &OsStr) -> Result<PathBuf, String> {
    if text.is_empty() { Err("expected a path".to_owned()) } else { Ok(text.into()) }
}

/// Declares a constant for each setting, and `ALL`. A setting's doc comment is its help.
macro_rules! table {
    ($($(#[doc = $help:literal])+ $name:ident: $type:ty = $variable:expr, $parse:expr, $form:expr;)+) => {
        $(
            $(#[doc = $help])+
            pub const $name: Setting<$type> = Setting {
                entry: Entry {
                    variable: $variable,
                    form: $form,
                    help: concat!($($help),+).trim_ascii(),
                    check: |text| Input::read(text, $parse).map(|_: $type| ()),
                },
                parse: |text| Input::read(text, $parse),
            };
        )+

        /// Every setting, in the order of the help.
        pub const ALL: &[Entry] = &[$($name.entry),+];
    };
}

pub(super) use table;
