#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint words[]; };
layout(push_constant) uniform Push { uint n; };

void main() {
    float f = float(gl_GlobalInvocationID.x);
    if (gl_LocalInvocationID.x % 4 == 0)
        for (uint i = 0; i < n; i++)
            f = sin(f) + exp(-abs(f)); // hot
    words[gl_GlobalInvocationID.x % 1024] = uint(1000.0 * f);
}
