//! The Vulkan layer and `record`, end to end on lavapipe.

use warpglass_tests as support;

mod budget;
mod buffers;
mod clocks;
mod command_line;
mod damage;
mod devices;
mod endings;
mod failures;
mod frames;
mod graphics;
mod names;
mod programs;
mod sampled_draws;
mod timing;
use support::trial;
mod validation;
