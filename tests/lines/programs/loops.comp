#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint words[]; };
layout(push_constant) uniform Push { uint n; };
shared uint sums[64];

uint mixed(uint x) { return x * 1664525u + 1013904223u; } // helper

uint search(uint x) {
    for (uint i = 0; ; i++) {
        x = mixed(x); // search
        if (i == 4) return x;
    }
    return 0u;
}

void main() {
    uint id = gl_LocalInvocationID.x, x = gl_GlobalInvocationID.x;
    for (uint i = 0; i < n; i++) { // header
        x += i; // outer
        for (uint j = 0; j < 7; j++) {
            if (j == 2) continue;
            x ^= x >> 3; // inner
        }
        if (id % 4 == i % 4)
            x = mixed(x); // quarter
    }
    if (n == 12345)
        x *= 3; // never
    sums[id] = search(x) + search(x + 1);
    barrier();
    atomicAdd(words[gl_GlobalInvocationID.x % 1024], sums[63 - id]); // last
}
