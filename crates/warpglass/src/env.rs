//! `warpglass env`: the variables that record a program started by something else.

use crate::agent::Agent;
use crate::injection;
use crate::options::Options;
use crate::record::Destination;
use anyhow::{Result, ensure};
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use warpglass_capture::RenderDoc;
use warpglass_runtime::settings;

/// Print the variables that record a program started by something else
///
/// The trace stays a folder, which every command reads:
///
///   eval "$(warpglass env -o game.wgt)"; ./launcher; warpglass report game.wgt
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Env {
    #[command(flatten)]
    options: Options,
    /// How to print them
    #[arg(long, value_enum, default_value_t = Format::Shell)]
    format: Format,
    /// Only so that it can be refused with advice
    #[arg(long, hide = true, env = settings::KEEP_LAST.entry.variable)]
    keep_last: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// `export NAME=VALUE`, quoted for a POSIX shell
    Shell,
    /// `NAME=VALUE`, unquoted, as in a container's env file
    Plain,
}

impl Env {
    pub fn run(self) -> Result<ExitCode> {
        ensure!(
            self.keep_last.is_none(),
            "--keep-last needs a process that trims the trace, which variables cannot start: leave \
             it out here, and run `warpglass watch TRACE --keep-last ...` beside the program"
        );
        let mut variables = injection::variables(&self.options, &Agent::locate()?)?;
        ensure!(
            variables.get(RenderDoc::ENABLE).is_none() || RenderDoc::may_listen(),
            "RenderDoc would listen on the network with no password for a while, which only `warpglass \
             record` can prevent: use that for --capture, or set {}=1 to allow it",
            settings::RENDERDOC_LISTEN
        );
        let breaks_line = |(_, value): &(_, &OsStr)| value.as_bytes().contains(&b'\n');
        if let Some((name, _)) = variables.iter().find(breaks_line) {
            ensure!(
                self.format != Format::Plain,
                "{} would hold several lines, which --format plain cannot show: use --format shell",
                name.display()
            );
        }
        variables.set(settings::STDERR, warpglass_runtime::stderr::UNKNOWN);
        if self.options.stands_by() {
            #[cfg(target_os = "linux")]
            crate::standby::warn_of_unused_output(&self.options);
        } else {
            let mut destination = Destination::claim(&self.options, "warpglass")?;
            variables.set(settings::OUTPUT, settings::escape_placeholders(destination.path()));
            destination.keep();
            if let Some(stream) = destination.stream() {
                stream.end();
            }
        }
        let mut text = Vec::new();
        for (name, value) in variables.iter() {
            text.extend(match self.format {
                Format::Shell => {
                    [b"export ", name.as_bytes(), b"=", &quote(value.as_bytes()), b"\n"].concat()
                }
                Format::Plain => [name.as_bytes(), b"=", value.as_bytes(), b"\n"].concat(),
            });
        }
        io::stdout().write_all(&text)?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn quote(word: &[u8]) -> Vec<u8> {
    if !word.is_empty()
        && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-:,+".contains(byte))
    {
        return word.to_vec();
    }
    let parts: Vec<&[u8]> = word.split(|&byte| byte == b'\'').collect();
    [b"'", &parts.join(&br"'\''"[..])[..], b"'"].concat()
}
