// Draws the Mandelbrot set, finds its edges and counts them by strength.
// All arithmetic is on integers, so that every driver must match reference.rs exactly.

const SIDE = 512;
const PIXELS = SIDE * SIDE;
const ONE = 4096;

struct Data {
    histogram: array<atomic<u32>, 256>,
    escape: array<i32, PIXELS>,
    blurred: array<i32, PIXELS>,
    edges: array<i32, PIXELS>,
}

@group(0) @binding(0) var<storage, read_write> data: Data;
var<immediate> pan: i32;

fn at(p: vec2i) -> i32 {
    let inside = clamp(p, vec2(0), vec2(SIDE - 1));
    return inside.y * SIDE + inside.x;
}

@compute @workgroup_size(8, 8)
fn mandelbrot(@builtin(global_invocation_id) id: vec3u) {
    let p = vec2i(id.xy);
    let c = (p - vec2(SIDE * 3 / 4 - pan, SIDE / 2)) * 24;
    var z = vec2(0);
    var steps = 0;
    while steps < 255 && dot(z, z) < 4 * ONE * ONE {
        z = vec2((z.x * z.x - z.y * z.y) >> 12, (z.x * z.y) >> 11) + c;
        steps++;
    }
    data.escape[at(p)] = steps;
}

@compute @workgroup_size(8, 8)
fn blur(@builtin(global_invocation_id) id: vec3u) {
    let p = vec2i(id.xy);
    var sum = 0;
    for (var i = 0; i < 9; i++) {
        sum += data.escape[at(p + vec2(i % 3 - 1, i / 3 - 1))];
    }
    data.blurred[at(p)] = sum / 9;
}

@compute @workgroup_size(8, 8)
fn gradient(@builtin(global_invocation_id) id: vec3u) {
    let p = vec2i(id.xy);
    let here = data.blurred[at(p)];
    let across = abs(data.blurred[at(p + vec2(1, 0))] - here);
    let down = abs(data.blurred[at(p + vec2(0, 1))] - here);
    data.edges[at(p)] = max(across, down);
}

@compute @workgroup_size(8, 8)
fn histogram(@builtin(global_invocation_id) id: vec3u) {
    let strength = data.edges[at(vec2i(id.xy))];
    if strength > 0 {
        atomicAdd(&data.histogram[strength], 1u);
    }
}
