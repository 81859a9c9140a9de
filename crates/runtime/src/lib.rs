//! What every warpglass back end shares inside a recorded program.
