@group(0) @binding(0) var<storage, read_write> values: array<f32>;

@compute @workgroup_size(64)
fn simulate(@builtin(global_invocation_id) id: vec3u) {
    var f = f32(id.x);
    for (var i = 0; i < 2000; i++) {
        f = sin(f) + exp(-abs(f)) + log(abs(f) + 2.0); // simulated
    }
    values[id.x] = f;
}

// One triangle covers the screen, at a depth of a tenth of its instance.
@vertex
fn cover(@builtin(vertex_index) corner: u32, @builtin(instance_index) instance: u32) -> @builtin(position) vec4f {
    return vec4f(f32(corner / 2u) * 4.0 - 1.0, f32(corner % 2u) * 4.0 - 1.0, f32(instance) / 10.0, 1.0);
}

@fragment
fn shade(@builtin(position) at: vec4f) -> @location(0) vec4f {
    var f = at.x * at.y / 100.0;
    for (var i = 0; i < 1500; i++) {
        f = sin(f) + exp(-abs(f)) + log(abs(f) + 2.0) + at.x / 99.0; // shaded
    }
    return vec4f(fract(f), dpdx(at.x * at.x) / 256.0, dpdy(at.x * at.y) / 128.0, 1.0);
}

@fragment
fn plain(@builtin(position) at: vec4f) -> @location(0) vec4f {
    return vec4f(at.xy / 128.0, 0.0, 1.0);
}

@fragment
fn cut_out(@builtin(position) at: vec4f) -> @location(0) vec4f {
    if (u32(at.x) % 4u != 0u) {
        discard;
    }
    return vec4f(1.0, at.y / 128.0, 1.0, 1.0); // kept
}
