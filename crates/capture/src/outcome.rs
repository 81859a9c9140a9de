//! Telling the user what came of a trigger.

use warpglass_runtime::warn;
use warpglass_trace::Stream;

/// What came of a trigger.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "the user learns of it only when it is announced"]
pub struct Outcome {
    /// Whether there is a file.
    pub is_saved: bool,
    /// Where the file went and where in it the target is, or why there is none.
    pub message: String,
}

impl Outcome {
    /// The code of the note in a trace whose process saved a capture.
    pub const SAVED: &str = "capture";
    /// The code of the note in a trace whose process saved none.
    pub const MISSED: &str = "capture-missed";

    /// Prints the message, and leaves a note in the trace, if there is one.
    pub fn announce(&self, stream: Option<&Stream>) {
        warn(&self.message);
        let (code, note) = if self.is_saved {
            (Self::SAVED, "A capture was taken (--capture), and its tool slowed the program.")
        } else {
            (Self::MISSED, "A process that was asked for a capture (--capture) saved none.")
        };
        stream.inspect(|stream| stream.note(code, note));
    }
}
