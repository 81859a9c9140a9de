//! `warpglass record` and `warpglass demo`: run a program, save a trace, print the summary.

mod child;
mod command;
pub mod containers;
mod demo;
mod destination;
mod group_signal_probe;
mod live;
mod procfs;
mod recorder;
mod rescue;
pub mod sampling;
mod script;
mod terminal;
mod trace_dir_monitor;
#[cfg(feature = "tracy")]
mod tracy;
mod unrecorded;

pub use command::Record;
pub use demo::Demo;
pub use destination::Destination;
#[cfg(target_os = "linux")]
pub use {procfs::Process, recorder::not_started};
