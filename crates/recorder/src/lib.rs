//! What every warpglass back end records in the same way.
//!
//! `warpglass_runtime` gives a back end its `Session` and calls its `Collector`. This crate holds the
//! parts of recording that do not depend on the API.
//!
//! **Host calls.** When a call of the program returns, its hook makes a [`HostCall`] and pushes it,
//! alone or inside a message of the back end's own, into an [`Inbox`]. The collector takes the batch
//! and writes [`HostCall::span`]. A back end that already holds its writer's lock writes it at once.
//! The call has its [stack](stacks). Give each span of a submission the call's [`HostCall::caller`].
//!
//! **Clocks.** Keep a [`clock::Schedule`] for each device. In each round that has work to place, call
//! [`read_if_due`](clock::Schedule::read_if_due), whose reader is [`clock::tightest`] of single
//! [readings](clock::Reading::take). Give the result to `LiveClock::observe`, and store the sample.
//! Before placing a piece of work, call [`anchor_on_work`](clock::Schedule::anchor_on_work), which
//! serves devices whose clock cannot be read.
//!
//! **Memory.** Keep an [`Allocations`] for each device or context, and tell it of what the program
//! allocates, binds, names and frees. Owners and the total are written without the back end's help.
//!
//! **Groups.** Count the commands that share one interval in a [`Tally`]. If they are not
//! [uniform](Tally::uniform), [`GroupNames`] gives the group's kernel.
//!
//! **Kernel names.** Match what the user typed with `Pattern::matches_kernel`, or with
//! [`counters::Request::covers`]. Both take the symbol as the driver gives it. Cache the answer.
//!
//! **Vendors' libraries.** Load them with `warpglass_runtime::library`.
//!
//! **The end of the process.** Exit handlers and static destructors may use the GPU after
//! `Collector::finish`, and a process may leave by `_exit` or `exec`. The runtime notices all of
//! these. A back end does three things:
//!
//! 1. It implements `Collector::flush`: write all finished work now, and list the pending work with
//!    `EventWriter::in_flight`, which a later span withdraws.
//! 2. It keeps recording after `Collector::finish`, if its driver can still be used then. So `finish`
//!    should list pending work as `flush` does, and not give it up.
//! 3. It calls `Session::after_call` at the end of each hook that submits or waits, with none of its
//!    locks held. That costs one load until the process begins to exit, and flushes from then on.
//!
//! The [`budget`], the [`counters`], the [`draw_sampler`], the [`frames`], the [`lines`] and the [`ranges`] have
//! their own introductions.

pub mod budget;
pub mod clock;
pub mod counters;
pub mod draw_sampler;
pub mod frames;
mod group;
mod host_call;
mod inbox;
pub mod lines;
mod memory;
pub mod random;
pub mod ranges;
pub mod stacks;

pub use group::{GroupNames, Tally, group_name};
pub use host_call::HostCall;
pub use inbox::{Batch, Inbox};
pub use memory::{Allocations, Object};

/// The settings of the property tests: quick, and the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
