//! `record` as the parent of a program: its settings, its signals, and what it could not record.

use warpglass_tests as support;

mod command_line;
mod settings;
mod signals;
mod unrecorded;
