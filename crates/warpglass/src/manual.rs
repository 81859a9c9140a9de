//! `warpglass completions` and `warpglass man`.

use crate::destination::Destination;
use clap::Command;
use clap_complete::{Generator, Shell};
use clap_mangen::roff::{Roff, bold, roman};
use std::io::{self, Write};
use std::process::ExitCode;
use warpglass_runtime::settings::{self, Form};

/// Print a shell's completions
#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self, command: Command) -> anyhow::Result<ExitCode> {
        let mut command = command.bin_name("warpglass");
        command.build();
        // Some generators panic on a closed pipe.
        let mut script = Vec::new();
        self.shell.try_generate(&command, &mut script)?;
        Destination::stdout().fill(|out| out.write_all(&script))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Print the manual page; `warpglass man | man -l -` shows it
#[derive(clap::Args)]
pub struct Man {}

impl Man {
    pub fn run(self, command: Command) -> anyhow::Result<ExitCode> {
        Destination::stdout().fill(|out| write_page(command, out))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// One page, with a section for each command.
fn write_page(command: Command, out: &mut dyn Write) -> io::Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let page = clap_mangen::Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
        let (page, mut text) = (clap_mangen::Man::new(subcommand.clone()), Vec::new());
        page.render_synopsis_section(&mut text)?;
        page.render_description_section(&mut text)?;
        page.render_options_section(&mut text)?;
        if let Some(examples) = subcommand.get_after_help().map(ToString::to_string) {
            let mut section = Roff::new();
            section.control("SH", ["EXAMPLES"]).control("nf", []);
            for line in examples.lines().skip(1) {
                section.text([roman(line.trim())]);
            }
            section.control("fi", []).to_writer(&mut text)?;
        }
        writeln!(out, ".SH \"WARPGLASS {}\"", subcommand.get_name().to_uppercase())?;
        out.write_all(String::from_utf8_lossy(&text).replace("\n.SH ", "\n.SS ").as_bytes())?;
    }
    write_environment(out)
}

/// The variables that users may set.
fn write_environment(out: &mut dyn Write) -> io::Result<()> {
    let mut section = Roff::new();
    section.control("SH", ["ENVIRONMENT"]);
    for entry in settings::ALL {
        let meaning = match entry.form {
            Form::Flag(flag) => format!("The same as --{}.", flag.long),
            Form::Variable => entry.help.to_owned(),
            Form::Internal => continue,
        };
        section.control("TP", []).text([bold(entry.variable)]).text([roman(meaning)]);
    }
    section.to_writer(out)
}
