//! The build script.

mod inert;
mod injected;
mod preload;
mod shaders;

fn main() {
    shaders::compile_file("src/demo/kernels.wgsl");
    inert::build().expect("the build folder can be written");
    preload::build().expect("the preloaded library can be built");
    injected::link().expect("the injected library can be set up");
}
