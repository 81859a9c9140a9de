#version 460
layout(local_size_x_id = 0, local_size_y = 2) in;
struct Inner { mat3 turn; float weights[3]; };
layout(push_constant) uniform Constants { uint count; Inner inner; };
layout(binding = 0) buffer Data { float values[]; };
void main() {
    if (gl_GlobalInvocationID.x >= count) return;
    values[gl_WorkGroupID.x + gl_NumWorkGroups.x] = inner.weights[1] + inner.turn[0].x;
}
