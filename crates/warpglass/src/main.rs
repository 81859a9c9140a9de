//! The `warpglass` command.

fn main() {}
