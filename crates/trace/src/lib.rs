//! The warpglass trace: event model, crash-safe writer, reader and clock fitting.
