//! Getting RenderDoc into the program, beneath us.
//!
//! For Vulkan, both are implicit layers, which the loader stacks in the order of its search. Ours is found
//! through `XDG_CONFIG_DIRS`, before every folder that RenderDoc registers itself in.

use crate::back_end::Problem;
use crate::variables::Variables;
use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, fs};
use warpglass_capture::RenderDoc;
use warpglass_runtime::warn;

const LAYER: &str = "VK_LAYER_RENDERDOC_Capture";
const INSTALL: &str = "install renderdoc, or register a downloaded one with `renderdoccmd vulkanlayer --register --user`";

/// The description of its Vulkan layer, if that is registered.
fn layer() -> Option<serde_json::Value> {
    let files = layer_folders().into_iter().flat_map(|folder| {
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).chain([folder]).filter(|path| path.is_file())
    });
    files
        .filter_map(|path| serde_json::from_slice::<serde_json::Value>(&fs::read(path).ok()?).ok())
        .map(|manifest| manifest["layer"].clone())
        .find(|layer| layer["name"] == LAYER)
}

/// Its library, which is also the layer's.
pub fn library() -> Option<PathBuf> {
    Some(PathBuf::from(layer()?["library_path"].as_str()?)).filter(|path| path.is_file())
}

/// Why the Vulkan loader would not load RenderDoc, if it would not.
pub fn obstacle() -> Option<Problem> {
    let Some(layer) = layer() else {
        return Some(Problem::new("RenderDoc's Vulkan layer is not installed", INSTALL));
    };
    let switches = layer["disable_environment"].as_object()?;
    let name = switches.keys().find(|name| env::var_os(name).is_some())?;
    Some(Problem::new(format!("{name} switches RenderDoc off"), format!("unset {name}")))
}

pub fn enable_layer(variables: &mut Variables) {
    variables.set(RenderDoc::ENABLE, "1");
    guard_port();
}

/// For OpenGL it must be preloaded, and so is in every process.
#[cfg(target_os = "linux")]
pub fn preload(variables: &mut Variables) -> anyhow::Result<()> {
    let Some(library) = library() else {
        anyhow::bail!(
            "OpenGL cannot be captured: {}",
            Problem::new("RenderDoc is not installed", INSTALL)
        );
    };
    variables.preload(&library);
    // As it loads, it overwrites each of these with the other.
    for (name, kept) in
        [("LD_PRELOAD", "RENDERDOC_ORIGPRELOAD"), ("LD_LIBRARY_PATH", "RENDERDOC_ORIGLIBPATH")]
    {
        variables.get(name).inspect(|value| variables.set(kept, value));
    }
    guard_port();
    Ok(())
}

fn guard_port() {
    if RenderDoc::may_listen() {
        warn(
            "RenderDoc listens on every network interface while the program runs, with no password",
        );
    } else {
        RenderDoc::reserve_ports();
    }
}

/// Where the loader looks for implicit layers. An entry may also be a manifest itself.
fn layer_folders() -> Vec<PathBuf> {
    let list = |name: &str, default: OsString| {
        let value = env::var_os(name).filter(|value| !value.is_empty()).unwrap_or(default);
        env::split_paths(&value).collect::<Vec<_>>()
    };
    let home = env::home_dir().unwrap_or_default();
    let roots = [
        list("XDG_CONFIG_HOME", home.join(".config").into()),
        list("XDG_CONFIG_DIRS", "/etc/xdg".into()),
        vec!["/etc".into()],
        list("XDG_DATA_HOME", home.join(".local/share").into()),
        list("XDG_DATA_DIRS", "/usr/local/share:/usr/share".into()),
    ];
    let standard = roots.into_iter().flatten().map(|root| root.join("vulkan/implicit_layer.d"));
    let named = ["VK_IMPLICIT_LAYER_PATH", "VK_ADD_IMPLICIT_LAYER_PATH"];
    named.into_iter().flat_map(|name| list(name, OsString::new())).chain(standard).collect()
}
