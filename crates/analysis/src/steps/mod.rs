//! Cutting each process's run into steps, and measuring the steady ones.
//!
//! A process's events are gathered in a window of bounded size and sorted. The first window that
//! has a pattern decides what begins a step, which kinds of step there are, and where warm-up ends.
//! Each step is then measured and added to the process's totals, and the window moves on.

mod activity;
mod batches;
mod cut;
mod finder;
mod intervals;
mod kinds;
mod model;
mod order;
mod pattern;
mod pool;
mod process;
mod sample;
mod series;
mod signature;
mod split;
mod thinned;
mod totals;
mod warm_up;
mod window;

pub(crate) use activity::{NO_ROW, is_collective, is_pageable};
pub use batches::Batches;
pub(crate) use finder::Finder;
pub use model::*;
pub(crate) use pool::Found;
pub(crate) use series::Options;
pub(crate) use totals::{HostGap, Totals, entry};
