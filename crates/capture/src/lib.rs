//! The trigger engine of warpglass, and its driver for RenderDoc.
//!
//! A [`Trigger`] says what to capture. A back end tells an [`Engine`] what the program does, and is
//! told when to start and stop its platform's capture tool. The engine knows no GPU API. A
//! [`Capturer`] joins it to a [`Tool`], such as [`RenderDoc`], and tells the user the outcome.
//!
//! ```
//! use warpglass_capture::{Action, Engine, Request, Operation};
//! use warpglass_trace::Kind;
//!
//! let mut engine = Engine::new(Request::new("blur:2".parse()?));
//! let mut actions = Vec::new();
//! for _ in 0..3 {
//!     engine.begin_submission();
//!     engine.observe(Operation::Command(Kind::Dispatch, "blur"));
//!     let before = engine.poll();
//!     // Here the submission is passed on to the driver.
//!     engine.end_submission();
//!     actions.push((before, engine.poll()));
//! }
//! assert_eq!(actions, [(None, None), (Some(Action::Start), Some(Action::Stop)), (None, None)]);
//! # Ok::<(), String>(())
//! ```

mod capturer;
mod engine;
mod monitor;
mod outcome;
mod renderdoc;
mod request;
mod seen;

pub use capturer::{Capturer, Tool};
pub use engine::{Action, Engine, Operation, Timed};
pub use monitor::{Monitor, Submission, instance_created};
pub use outcome::Outcome;
pub use renderdoc::RenderDoc;
pub use request::Request;
pub use warpglass_runtime::settings::CaptureTrigger as Trigger;
