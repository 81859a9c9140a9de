"""Draws 300 frames with OpenGL, and saves the game in frames 150 and 250."""

import json
import tempfile

import glfw
import moderngl

VERTEX = """#version 330
uniform float time;
out vec3 colour;
void main() {
    float angle = time + 2.094 * gl_VertexID;
    colour = vec3(equal(ivec3(gl_VertexID), ivec3(0, 1, 2)));
    gl_Position = vec4(cos(angle), sin(angle), 0, 1);
}"""
FRAGMENT = """#version 330
in vec3 colour;
out vec4 pixel;
void main() { pixel = vec4(colour, 1); }"""

world = [{"id": n, "position": [n, 0, -n], "health": 100} for n in range(30_000)]


def autosave() -> None:
    with tempfile.TemporaryFile("w") as file:
        json.dump(world, file)


glfw.init()
window = glfw.create_window(1280, 720, "game", None, None)
glfw.make_context_current(window)
context = moderngl.create_context()
program = context.program(vertex_shader=VERTEX, fragment_shader=FRAGMENT)
ship = context.vertex_array(program, [])

# Opening the window has shown frame 1.
for frame in range(2, 301):
    if frame in (150, 250):
        autosave()
    program["time"] = frame / 60
    context.clear()
    ship.render(vertices=3)
    glfw.swap_buffers(window)
    glfw.poll_events()
glfw.terminate()
