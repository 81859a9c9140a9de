//! The build script.

mod shaders;

fn main() {
    shaders::compile_all();
}
