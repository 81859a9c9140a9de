//! Writing a summary for people or for programs.

pub(crate) mod annotate;
pub(crate) mod answer;
pub(crate) mod columns;
mod cut;
mod data;
pub(crate) mod figures;
pub(crate) mod grid;
mod memory;
mod metrics;
pub(crate) mod modes;
mod remarks;
mod screen;
mod sections;
pub(crate) mod table;

pub use annotate::{Annotation, annotate};
pub(crate) use data::csv_error;
pub use data::{csv, json};
pub use metrics::metrics;
pub use remarks::{Remark, remarks};
pub use screen::screen;
pub use table::{Extent, Terminal, table};
