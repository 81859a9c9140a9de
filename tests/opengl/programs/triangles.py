"""Draws and computes with moderngl, which has no window and never swaps."""

import hashlib

import moderngl

context = moderngl.create_context(standalone=True, backend="egl", require=430)
target = context.simple_framebuffer((64, 64))
target.use()
program = context.program(
    vertex_shader="""#version 430
    void main() { gl_Position = vec4(gl_VertexID & 1, gl_VertexID >> 1, 0, 1); }""",
    fragment_shader="#version 430\nout vec4 colour; void main() { colour = vec4(1, 0, 1, 1); }",
)
square = context.compute_shader("""#version 430
    layout(local_size_x = 16) in;
    layout(std430, binding = 0) buffer B { uint values[]; };
    void main() { values[gl_GlobalInvocationID.x] += gl_GlobalInvocationID.x; }""")
values = context.buffer(bytes(256))
values.bind_to_storage_buffer(0)
triangle = context.vertex_array(program, [])
for _ in range(7):
    target.clear()
    for _ in range(3):
        triangle.render(vertices=3)
    square.run(4)
    context.memory_barrier()
print(hashlib.sha256(target.read() + values.read()).hexdigest(), context.error)
