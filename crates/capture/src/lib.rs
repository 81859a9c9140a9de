//! The trigger engine of warpglass, and its driver for RenderDoc.
