#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint words[]; };
layout(push_constant) uniform Push { uint n; };

float relax(float f) {
    for (uint i = 0; i < n; i++)
        f = sin(f) + exp(-abs(f)) + log(abs(f) + 2.0); // hot
    return f;
}

void main() {
    uint x = gl_GlobalInvocationID.x;
    for (uint i = 0; i < n / 16; i++)
        x = x * 5u + i; // cheap
    atomicAdd(words[x % 1024], uint(1000.0 * relax(float(x & 255u))));
}
