"""Draws to one framebuffer, inside and outside Python's zones."""

import moderngl
import warpglass

context = moderngl.create_context(standalone=True, backend="egl", require=430)
context.simple_framebuffer((64, 64)).use()
program = context.program(
    vertex_shader="#version 430\nvoid main() { gl_Position = vec4(0); }",
    fragment_shader="#version 430\nout vec4 colour; void main() { colour = vec4(1); }",
)
triangle = context.vertex_array(program, [])
triangle.render(vertices=3)
with warpglass.zone("step"):
    triangle.render(vertices=3)
    with warpglass.zone("inner"), context.debug_scope("group"):
        triangle.render(vertices=3)  # draws
triangle.render(vertices=3)
context.finish()
