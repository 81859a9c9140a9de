//! Choosing which submissions to time, so that recording stays within a share of the run.
