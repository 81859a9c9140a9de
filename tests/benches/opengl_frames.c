/* Frames of 2,000 draws in 10 passes, with no window: `opengl_frames SIZE FRAMES [queries]`.
 *
 * SIZE is a triangle's side, as a part of the framebuffer's. With 0, a frame is one pass of draws without
 * vertices, which the driver drops at once. `queries` puts a timestamp after each pass.
 *
 * It prints a frame's median nanoseconds, and its mean CPU time in this thread, CPU time in all threads
 * and time between its timestamps. */
#define _GNU_SOURCE
#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glcorearb.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { PASSES = 10, DRAWS = 200, SIDE = 512, WARM_UP = 5 };

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int by_value(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static int open_context(void) {
    PFNEGLQUERYDEVICESEXTPROC list = (void *)eglGetProcAddress("eglQueryDevicesEXT");
    EGLDeviceEXT device;
    EGLint count = 0,
           wanted[] = {EGL_CONTEXT_MAJOR_VERSION, 4, EGL_CONTEXT_MINOR_VERSION, 5, EGL_NONE};
    if (!list || !list(1, &device, &count) || !count) return 0;
    EGLDisplay display = eglGetPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, device, NULL);
    eglInitialize(display, NULL, NULL), eglBindAPI(EGL_OPENGL_API);
    EGLContext context = eglCreateContext(display, NULL, NULL, wanted);
    return context && eglMakeCurrent(display, NULL, NULL, context);
}

/* Cores differ by more than the costs being measured, so every run takes the same one. */
static void keep_to_one_core(void) {
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    for (int core = 0; CPU_COUNT(&cores) > 1; core++) CPU_CLR(core, &cores);
    sched_setaffinity(0, sizeof cores, &cores);
}

static GLuint painter(void) {
    const char *texts[] = {"#version 450\nlayout(location = 0) uniform vec3 at;"
                           "void main() { gl_Position = vec4(at.xy + at.z * vec2(gl_VertexID & 1, "
                           "gl_VertexID >> 1), 0, 1); }",
                           "#version 450\nout vec4 colour; void main() { float x = gl_FragCoord.x;"
                           "for (int i = 0; i < 40; i++) x = sin(x) + 1; colour = vec4(x); }"};
    GLuint program = glCreateProgram();
    for (int i = 0; i < 2; i++) {
        GLuint shader = glCreateShader(i ? GL_FRAGMENT_SHADER : GL_VERTEX_SHADER);
        glShaderSource(shader, 1, &texts[i], NULL), glCompileShader(shader),
            glAttachShader(program, shader);
    }
    glLinkProgram(program);
    return program;
}

int main(int count, char **arguments) {
    if (count < 3 || !open_context()) return 1;
    float size = 2 * atof(arguments[1]);
    int frames = atoi(arguments[2]), has_queries = count > 3;
    GLuint vertices, targets[PASSES], textures[PASSES], queries[PASSES + 1];
    glUseProgram(painter()), glViewport(0, 0, SIDE, SIDE), glGenQueries(PASSES + 1, queries);
    glCreateVertexArrays(1, &vertices), glBindVertexArray(vertices);
    glCreateFramebuffers(PASSES, targets), glCreateTextures(GL_TEXTURE_2D, PASSES, textures);
    for (int i = 0; i < PASSES; i++) {
        glTextureStorage2D(textures[i], 1, GL_RGBA8, SIDE, SIDE);
        glNamedFramebufferTexture(targets[i], GL_COLOR_ATTACHMENT0, textures[i], 0);
    }
    keep_to_one_core();
    double *wall = calloc(frames, sizeof *wall), thread = 0, process = 0, timed = 0;
    for (int frame = -WARM_UP; frame < frames; frame++) {
        if (!frame)
            thread = now(CLOCK_THREAD_CPUTIME_ID), process = now(CLOCK_PROCESS_CPUTIME_ID),
            timed = 0;
        double start = now(CLOCK_MONOTONIC);
        if (has_queries) glQueryCounter(queries[PASSES], GL_TIMESTAMP);
        for (int pass = 0; pass < PASSES; pass++) {
            glBindFramebuffer(GL_FRAMEBUFFER, targets[size ? pass : 0]);
            for (int i = 0; i < DRAWS; i++) {
                if (size) glUniform3f(0, i % 15 * 0.1 - 1, i / 15 * 0.1 - 1, size);
                glDrawArrays(GL_TRIANGLES, 0, size ? 3 : 0);
            }
            if (has_queries) glQueryCounter(queries[pass], GL_TIMESTAMP);
        }
        if (size || frame % 50 == 0) glFinish();
        GLuint64 times[PASSES + 1] = {0};
        for (int i = 0; has_queries && i <= PASSES; i++)
            glGetQueryObjectui64v(queries[i], GL_QUERY_RESULT, &times[i]);
        timed += times[PASSES - 1] - times[PASSES];
        if (frame >= 0) wall[frame] = now(CLOCK_MONOTONIC) - start;
    }
    thread = now(CLOCK_THREAD_CPUTIME_ID) - thread,
    process = now(CLOCK_PROCESS_CPUTIME_ID) - process;
    qsort(wall, frames, sizeof *wall, by_value);
    printf("%.0f %.0f %.0f %.0f\n", wall[frames / 2], thread / frames, process / frames,
           timed / frames);
}
