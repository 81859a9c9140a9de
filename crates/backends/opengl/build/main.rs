//! Generates the tables of hooked functions and of texture formats from the Khronos registry.

mod formats;
mod functions;

use roxmltree::Document;
use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build");
    let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo sets OUT_DIR")?);
    let mut registries = Vec::new();
    for xml in [khronos_api::GL_XML, khronos_api::GLX_XML, khronos_api::EGL_XML] {
        registries.push(Document::parse(std::str::from_utf8(xml)?)?);
    }
    fs::write(folder.join("functions.rs"), functions::generate(&registries))?;
    fs::write(folder.join("formats.rs"), formats::generate(&registries[0]))?;
    Ok(())
}
