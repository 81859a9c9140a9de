//! Any bytes as a stream or a packed file.

#![no_main]

mod reading;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = reading::fresh_folder();
    std::fs::write(folder.join("a.wgs"), bytes).unwrap();
    reading::read(&folder, false);
});
