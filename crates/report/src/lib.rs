//! Summaries and exports of warpglass traces.
