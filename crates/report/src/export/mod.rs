//! Writing events for other tools. Every export streams.

mod chrome;
mod columns;
mod flame;
mod lanes;
mod parquet;
mod perfetto;
mod perfetto_stacks;
mod protobuf;
mod text;
pub(crate) mod timeline;
mod visit;

pub use self::parquet::parquet;
pub use chrome::chrome;
pub use flame::{folded, pprof};
pub use perfetto::perfetto;
pub use text::{csv, jsonl};

pub use visit::{Exported, Options};
