//! The command line's view of the table of settings.

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use warpglass_runtime::settings::{self, Entry, Flag, Form, Group, Setting};

/// The settings that the user gave, as flags or as variables: the text of each, by its variable.
#[derive(Clone, Debug, Default)]
pub struct Flags(BTreeMap<&'static str, (Group, OsString)>);

impl Flags {
    /// Adds the flags of `groups` to a command.
    pub fn declare(command: Command, groups: &[Group]) -> Command {
        command.args(flags_of(groups).map(|(entry, flag)| argument(entry, flag)))
    }

    /// What was given of the flags of `groups`, which the command has declared.
    pub fn read(matches: &ArgMatches, groups: &[Group]) -> Self {
        let given = flags_of(groups).filter_map(|(entry, flag)| {
            let text = match matches.value_source(flag.long)? {
                ValueSource::DefaultValue => return None,
                // It comes from a program that stands by, and is no wish of whoever starts us from that.
                ValueSource::EnvVariable
                    if entry.variable == settings::STANDBY.entry.variable
                        && settings::AGENT.is_set() =>
                {
                    "0".into()
                }
                ValueSource::CommandLine if flag.value_name.is_none() => "1".into(),
                _ => {
                    let values: Vec<_> = matches.get_raw(flag.long)?.collect();
                    values.join(OsStr::new(flag.separator.unwrap_or_default()))
                }
            };
            Some((entry.variable, (flag.group, text)))
        });
        Self(given.collect())
    }

    /// A setting's value, or else its default if it has one.
    pub fn get<T>(&self, setting: Setting<T>) -> Option<T> {
        let text = match (self.0.get(setting.entry.variable), setting.entry.form) {
            (Some((_, text)), _) => text.as_os_str(),
            (None, Form::Flag(flag)) => flag.default?.as_ref(),
            (None, _) => return None,
        };
        // A text that does not parse was refused with the command line.
        setting.parse(text).ok()
    }

    /// Whether a switch is on.
    pub fn is_on(&self, switch: Setting<bool>) -> bool {
        self.get(switch).unwrap_or(false)
    }

    /// Whether a setting was given, and so is not just at its default.
    pub fn is_given<T>(&self, setting: Setting<T>) -> bool {
        self.0.contains_key(setting.entry.variable)
    }

    /// The variable and the text of each setting of `group` that was given.
    pub fn given(&self, group: Group) -> impl Iterator<Item = (&'static str, &OsStr)> {
        let of_group = self.0.iter().filter(move |(_, (own, _))| *own == group);
        of_group.map(|(&variable, (_, text))| (variable, text.as_os_str()))
    }
}

fn flags_of(groups: &[Group]) -> impl Iterator<Item = (&'static Entry, Flag)> {
    settings::ALL.iter().filter_map(|entry| match entry.form {
        Form::Flag(flag) if flag.is_offered && groups.contains(&flag.group) => Some((entry, flag)),
        _ => None,
    })
}

fn argument(entry: &'static Entry, flag: Flag) -> Arg {
    let parser = OsStringValueParser::new().try_map(|text| (entry.check)(&text).map(|()| text));
    let help = entry.help.trim_end_matches('.');
    let argument =
        Arg::new(flag.long).long(flag.long).short(flag.short).env(entry.variable).help(help);
    let argument = match (flag.value_name, flag.separator) {
        (None, _) => argument.action(ArgAction::SetTrue),
        (Some(name @ "PATH"), _) => argument.value_name(name).value_hint(ValueHint::AnyPath),
        (Some(name), None) => argument.value_name(name).default_value(flag.default),
        (Some(name), Some(_)) => {
            argument.value_name(name).action(ArgAction::Append).help(format!("{help} [repeatable]"))
        }
    };
    argument.value_parser(parser).help_heading(flag.heading)
}

/// Lets a type be flattened into a command: it declares the flags of some groups, and is made from
/// them by a function.
macro_rules! from_flags {
    ($type:ty, [$($group:ident),+], $make:expr) => {
        const _: () = {
            use warpglass_runtime::settings::Group;
            use $crate::flags::Flags;

            const GROUPS: &[Group] = &[$(Group::$group),+];

            impl clap::FromArgMatches for $type {
                fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
                    let make: fn(Flags) -> Self = $make;
                    Ok(make(Flags::read(matches, GROUPS)))
                }

                fn update_from_arg_matches(
                    &mut self,
                    matches: &clap::ArgMatches,
                ) -> Result<(), clap::Error> {
                    Self::from_arg_matches(matches).map(|new| *self = new)
                }
            }

            impl clap::Args for $type {
                fn augment_args(command: clap::Command) -> clap::Command {
                    Flags::declare(command, GROUPS)
                }

                fn augment_args_for_update(command: clap::Command) -> clap::Command {
                    Self::augment_args(command)
                }
            }
        };
    };
}

pub(crate) use from_flags;
