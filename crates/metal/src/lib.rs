//! The Metal back end of warpglass.
