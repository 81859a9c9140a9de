//! The build script.

mod injected;
mod shaders;

fn main() {
    shaders::compile_all();
    injected::link().expect("the injected library can be set up");
}
