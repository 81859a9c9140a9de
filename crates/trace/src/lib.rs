//! The warpglass trace: event model, crash-safe writer, reader and clock fitting.
//!
//! Each recorded process appends to its own *stream*, a file in the trace's folder. A stream holds
//! [definitions](definition) (devices, queues, kernels, clock samples) and [events](event) that
//! refer to them. [`pack`] turns the folder into one compressed file, and [`Trace`] reads either.
//! `docs/trace-format.md` gives the bytes.
//!
//! ```
//! use warpglass_trace::*;
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let stream = Stream::create(folder.path(), Process::default())?;
//! let device = stream.device(Device { name: "example".into(), ..Device::default() });
//! let queue = stream.queue(Queue::new(device, Api::Vulkan, "compute 0", None));
//! let blur = stream.kernel(Kernel::new(Kind::Dispatch, "blur", NameSource::Object));
//! let mut writer = stream.writer();
//! writer.span(&Span::new(queue, Kind::Dispatch, Some(blur), Ok(Interval::new(Ticks(10), Ticks(50)))));
//! writer.flush();
//! stream.end();
//!
//! let trace = Trace::open(folder.path())?;
//! let mut total_ns = 0;
//! trace.visit(Window::ALL, |_, event| {
//!     if let Event::Span(Span { time: Ok(time), .. }) = event {
//!         total_ns += time.duration_ns();
//!     }
//!     Ok::<(), ReadError>(())
//! })?;
//! assert_eq!(total_ns, 40);
//! # Ok(()) }
//! ```

pub mod clock;
pub mod code;
mod codec;
pub mod definition;
pub mod event;
mod histogram;
mod layout;
mod liveness;
pub mod names;
mod operator;
mod pack;
mod pattern;
mod platform;
mod ranges;
mod read;
mod recursion;
mod stack;
mod time;
mod totals;
mod trim;
mod trimmed;
pub mod units;
mod vocabulary;
mod write;
mod zones;

pub use definition::*;
pub use event::*;
pub use histogram::Histogram;
pub use layout::{FORMAT_VERSION, is_part_of_folder};
pub use liveness::live_writer;
pub use operator::*;
pub use pack::{SymbolSource, pack, pack_with_symbols, snapshot};
pub use pattern::Pattern;
pub use platform::confinement;
pub use read::{
    Catalog, Damage, Follower, Predecessors, ProcessKey, ReadError, Trace, waited_until,
};
pub use recursion::NestedZones;
pub use stack::*;
pub use time::{HostNs, Interval, Ticks, Window};
pub use totals::{Sampled, Total, Totals};
pub use trim::{Keep, Trimmer};
pub use vocabulary::{Api, Heap, HostKind, Kind, MemoryKind, Missing, NameSource, StackCut};
pub use write::{EventWriter, Stream};
pub use zones::{MAX_NAME_BYTES, Zones, clip_name};

/// The settings of the property tests: quick, and the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
