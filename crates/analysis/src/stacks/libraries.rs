//! Telling frameworks and the system from the user's own code, by where they are installed.

use super::model::file_name;
use warpglass_trace::Module;

/// Where Python's packages and its standard library lie, and the code that frameworks generate.
const PYTHON: [&str; 6] = [
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "/lib64/python3",
    "/torchinductor_",
    "/warpglass/_",
];

/// The beginnings of the paths of the system's libraries, headers and sources.
const SYSTEM: [&str; 10] = [
    "/lib/",
    "/lib64/",
    "/usr/lib",
    "/usr/include/",
    "/usr/local/lib",
    "/usr/local/include/",
    "/usr/local/nvidia/",
    "/usr/local/cuda",
    "/opt/intel/",
    "/rustc/",
];

/// Parts of the paths of libraries' sources that are compiled into a program.
const COMPILED_IN: [&str; 10] = [
    "/.cargo/registry/",
    "/cargo/registry/",
    "/git/checkouts/",
    "/rustlib/src/",
    "/include/c++/",
    "-linux/include/",
    "/sysdeps/",
    "/_deps/",
    "/vcpkg_installed/",
    ".cudafe1.stub.c",
];

/// The beginnings of the names of loaders, drivers and runtimes, wherever they are installed.
const RUNTIMES: [&str; 23] = [
    "ld-linux",
    "libc.so",
    "libstdc++",
    "libffi",
    "libpython",
    "libvulkan",
    "libVkLayer",
    "libOpenCL",
    "libpocl",
    "libze_",
    "libGL",
    "libEGL",
    "libOpenGL",
    "libcuda",
    "libcupti",
    "libcublas",
    "libcudnn",
    "libnccl",
    "libnv",
    "libtorch",
    "libc10",
    "libwarpglass",
    "warpglass",
];

/// Whether Python code belongs to a library. Code without a file has a name in angle brackets.
pub fn is_python_library(file: &str) -> bool {
    let is_typed =
        ["<stdin>", "<python-input", "<ipython-input"].iter().any(|it| file.starts_with(it));
    (file.starts_with('<') && !is_typed) || PYTHON.iter().any(|part| file.contains(part))
}

/// Whether all of a module is a library's. The program itself is not, unless it is Python.
pub fn is_library_module(module: &Module) -> bool {
    let (path, name) = (module.path.as_str(), file_name(&module.path));
    if module.is_program {
        return name.starts_with("python");
    }
    !path.starts_with('/')
        || SYSTEM.iter().any(|start| path.starts_with(start))
        || PYTHON.iter().any(|part| path.contains(part))
        || RUNTIMES.iter().any(|start| name.starts_with(start))
}

/// Whether a source file of the user's module comes from a library.
pub fn is_library_source(file: &str) -> bool {
    SYSTEM.iter().any(|start| file.starts_with(start))
        || COMPILED_IN.iter().chain(&PYTHON).any(|part| file.contains(part))
}

/// Whether a function of the user's module, of which only the name is known, comes from a library.
/// `main_crate` is that of a Rust program.
pub fn is_library_function(name: &str, main_crate: Option<&str>) -> bool {
    let name = name.trim_start_matches('<');
    match main_crate {
        Some(own) => name.split("::").next() != Some(own),
        None => ["_", "std::", "cuda", "libcudart", "cl::", "vk::"]
            .iter()
            .any(|it| name.starts_with(it)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_the_users_unless_it_lies_where_libraries_are_installed() {
        for own in
            ["/home/ada/lib/train.py", "/usr/src/app/main.py", "<stdin>", "/tmp/ipykernel_7/4.py"]
        {
            assert!(!is_python_library(own), "{own}");
        }
        for library in
            ["/v/lib/python3.12/site-packages/torch/_tensor.py", "<frozen runpy>", "<string>"]
        {
            assert!(is_python_library(library), "{library}");
        }
        assert!(is_library_source("/home/ada/.cargo/registry/src/x/wgpu-31.0.0/src/lib.rs"));
        assert!(is_library_source("/usr/include/c++/12/bits/invoke.h"));
        assert!(!is_library_source("/usr/src/app/main.c"));
        let module =
            |path: &str, is_program| Module { path: path.into(), is_program, ..Module::default() };
        assert!(!is_library_module(&module("/usr/bin/vkcube", true)));
        assert!(!is_library_module(&module("/home/ada/build/libengine.so", false)));
        assert!(is_library_module(&module("/usr/bin/python3.11", true)));
        assert!(is_library_module(&module("/home/ada/sdk/libvulkan.so.1", false)));
        assert!(is_library_function("wgpu_hal::vulkan::Queue::submit", Some("game")));
        assert!(!is_library_function("<game::Scene as core::ops::Drop>::drop", Some("game")));
    }
}
