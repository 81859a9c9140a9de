//! Metal has no loader: the dynamic linker gives us the functions that hand out devices.

warpglass_metal::entry_points!();
