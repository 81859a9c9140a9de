/* OpenGL programs with known answers: `scenarios NAME`. They use EGL with no window.
 *
 * Each prints every error and debug message that it gets, so a run that we disturb prints more.
 * Lines that begin with "time" differ from run to run. */
#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/gl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIDE = 64, GPU_DISJOINT = 0x8FBB };

static EGLDisplay display;
static EGLConfig config;
static EGLSurface surface;
static EGLContext context;
static int is_es, is_core;

static void report(GLenum source, GLenum type, GLuint id, GLenum severity, GLsizei length,
                   const char *message, const void *data) {
    if (type == GL_DEBUG_TYPE_ERROR) printf("message: %s\n", message);
}

static void check(const char *place) { printf("%s: error %#x\n", place, glGetError()); }

static EGLContext new_context(EGLContext sibling) {
    EGLint attributes[] = {EGL_CONTEXT_MAJOR_VERSION,
                           3,
                           EGL_CONTEXT_MINOR_VERSION,
                           is_core ? 3 : 0,
                           EGL_CONTEXT_OPENGL_DEBUG,
                           1,
                           EGL_NONE};
    eglBindAPI(is_es ? EGL_OPENGL_ES_API : EGL_OPENGL_API);
    return eglCreateContext(display, config, sibling, attributes);
}

static void use(EGLContext which, EGLSurface target) {
    if (!eglMakeCurrent(display, target, target, which)) exit(3);
    if (!which) return;
    glEnable(GL_DEBUG_OUTPUT_SYNCHRONOUS);
    glDebugMessageCallback(report, NULL);
}

static void set_up(void) {
    EGLint count, wanted[] = {EGL_SURFACE_TYPE, EGL_PBUFFER_BIT, EGL_RENDERABLE_TYPE,
                              EGL_OPENGL_BIT,   EGL_RED_SIZE,    8,
                              EGL_NONE};
    display = eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, NULL, NULL);
    if (!eglInitialize(display, NULL, NULL)) exit(2);
    eglChooseConfig(display, wanted, &config, 1, &count);
    EGLint size[] = {EGL_WIDTH, SIDE, EGL_HEIGHT, SIDE, EGL_NONE};
    surface = eglCreatePbufferSurface(display, config, size);
    use(context = new_context(NULL), surface);
    GLuint vertices;
    if (is_core) glGenVertexArrays(1, &vertices), glBindVertexArray(vertices);
}

static void attach(GLuint program, GLenum stage, const char *body) {
    const char *parts[] = {is_es ? "#version 310 es\nprecision highp float;\n" : "#version 430\n",
                           body};
    GLuint shader = glCreateShader(stage);
    glShaderSource(shader, 2, parts, NULL);
    glCompileShader(shader);
    glAttachShader(program, shader);
    glDeleteShader(shader);
}

static GLuint finish_program(GLuint program, const char *label) {
    glLinkProgram(program); // links
    if (label) glObjectLabel(GL_PROGRAM, program, -1, label);
    return program;
}

/* Covers the framebuffer with three vertices, and loops `rounds` times in each pixel. */
static GLuint painter(const char *label, int rounds) {
    char body[256];
    GLuint program = glCreateProgram();
    attach(program, GL_VERTEX_SHADER,
           "void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, "
           "0, 1); }");
    snprintf(body, sizeof body,
             "out vec4 colour; void main() { float x = gl_FragCoord.x;"
             "for (int i = 0; i < %d; i++) x = sin(x) + 0.5; colour = vec4(x * 0.25); }",
             rounds);
    attach(program, GL_FRAGMENT_SHADER, body);
    return finish_program(program, label);
}

static GLuint framebuffer(const char *label) {
    GLuint name, texture;
    glGenTextures(1, &texture);
    glBindTexture(GL_TEXTURE_2D, texture);
    glTexStorage2D(GL_TEXTURE_2D, 1, GL_RGBA8, SIDE, SIDE);
    glGenFramebuffers(1, &name);
    glBindFramebuffer(GL_FRAMEBUFFER, name);
    glFramebufferTexture2D(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, texture, 0);
    glViewport(0, 0, SIDE, SIDE);
    if (label) glObjectLabel(GL_FRAMEBUFFER, name, -1, label);
    return name;
}

static void draw(int times) {
    while (times--) glDrawArrays(GL_TRIANGLES, 0, 3);
}

static void push(const char *name) { glPushDebugGroup(GL_DEBUG_SOURCE_APPLICATION, 0, -1, name); }

static void print_pixel(void) {
    unsigned pixel = 0;
    glReadPixels(1, 1, 1, 1, GL_RGBA, GL_UNSIGNED_BYTE, &pixel);
    printf("pixel %08x\n", pixel);
}

static GLuint buffer(GLenum target, size_t bytes, const void *data) {
    GLuint name;
    glGenBuffers(1, &name);
    glBindBuffer(target, name);
    glBufferData(target, bytes, data, GL_DYNAMIC_DRAW);
    return name;
}

static void frames_of(int count) {
    GLuint shadows = framebuffer("shadows"), first = framebuffer(NULL), second = framebuffer(NULL);
    GLuint sky = painter("sky", 1), plain = painter(NULL, 2);
    float uniforms[4] = {0};
    buffer(GL_UNIFORM_BUFFER, sizeof uniforms, NULL);
    eglSwapInterval(display, 0);
    while (count--) {
        push("frame");
        glBindFramebuffer(GL_FRAMEBUFFER, shadows);
        glClear(GL_COLOR_BUFFER_BIT);
        glUseProgram(sky), draw(2);
        glBufferSubData(GL_UNIFORM_BUFFER, 0, sizeof uniforms, uniforms);
        glUseProgram(plain), glDrawArraysInstanced(GL_TRIANGLES, 0, 3, 2);
        glUseProgram(sky);
        glBindFramebuffer(GL_FRAMEBUFFER, first), draw(1);
        glBindFramebuffer(GL_FRAMEBUFFER, second), draw(1);
        push("overlay");
        glBindFramebuffer(GL_FRAMEBUFFER, 0), draw(1);
        glPopDebugGroup();
        glPopDebugGroup();
        eglSwapBuffers(display, surface);
    }
    print_pixel();
}

static void frames(void) { frames_of(10); }
static void many_frames(void) { frames_of(400); }

static void commands(void) {
    static char bytes[1 << 17];
    GLuint program = glCreateProgram(), source = framebuffer(NULL);
    attach(program, GL_COMPUTE_SHADER,
           "layout(local_size_x = 8, local_size_y = 4) in;"
           "layout(std430, binding = 0) buffer B { uint count; }; void main() { atomicAdd(count, "
           "1u); }");
    glUseProgram(finish_program(program, "count"));
    glBindBufferBase(GL_SHADER_STORAGE_BUFFER, 0,
                     buffer(GL_SHADER_STORAGE_BUFFER, sizeof bytes, bytes));
    for (int i = 0; i < 3; i++) glDispatchCompute(2, 3, 1), glMemoryBarrier(GL_ALL_BARRIER_BITS);
    glGetBufferSubData(GL_SHADER_STORAGE_BUFFER, 0, 4, bytes);
    printf("count %d\n", *(int *)bytes);
    glTexSubImage2D(GL_TEXTURE_2D, 0, 0, 0, 8, 4, GL_RGBA, GL_UNSIGNED_BYTE, bytes);
    glBufferSubData(GL_SHADER_STORAGE_BUFFER, 0, 16, bytes);
    glBindFramebuffer(GL_FRAMEBUFFER, 0);
    glClearBufferfv(GL_COLOR, 0, (float[]){1, 0, 0, 1});
    glBindFramebuffer(GL_READ_FRAMEBUFFER, source);
    glBlitFramebuffer(0, 0, 8, 4, 1, 1, 9, 5, GL_COLOR_BUFFER_BIT, GL_NEAREST);
    glBindFramebuffer(GL_READ_FRAMEBUFFER, 0);
    print_pixel();
    /* This one goes to a buffer, and does not wait. */
    buffer(GL_PIXEL_PACK_BUFFER, 16, NULL);
    glReadPixels(0, 0, 2, 2, GL_RGBA, GL_UNSIGNED_BYTE, NULL);
    glFinish();
}

/* The program's own timestamps lie outside the pass, and round its one heavy draw. */
static void own_timers(void) {
    GLuint queries[5], light = painter("light", 1), heavy = painter("heavy", 2000);
    GLuint64 times[5];
    framebuffer("scene");
    glGenQueries(5, queries);
    glQueryCounter(queries[0], GL_TIMESTAMP);
    glBeginQuery(GL_TIME_ELAPSED, queries[4]);
    glUseProgram(light), draw(1);
    glQueryCounter(queries[1], GL_TIMESTAMP);
    glUseProgram(heavy), draw(1);
    glQueryCounter(queries[2], GL_TIMESTAMP);
    glBindFramebuffer(GL_FRAMEBUFFER, 0);
    glEndQuery(GL_TIME_ELAPSED);
    glQueryCounter(queries[3], GL_TIMESTAMP);
    for (int i = 0; i < 5; i++) glGetQueryObjectui64v(queries[i], GL_QUERY_RESULT, &times[i]);
    printf("time %lu %lu\n", times[2] - times[1], times[3] - times[0]);
}

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* One framebuffer, and a sleep inside the pass. */
static void sleeps(void) {
    glUseProgram(painter("heavy", 2000));
    draw(1), glFinish();
    push("slept");
    long start = now();
    draw(1);
    long drawn = now();
    usleep(300000);
    long woken = now();
    glFinish();
    printf("time %ld\n", now() - start - (woken - drawn));
    glPopDebugGroup();
}

static void query_buffer(void) {
    GLuint values[4] = {1, 2, 3, 4}, name = buffer(GL_QUERY_BUFFER, sizeof values, values);
    GLint bound;
    glUseProgram(painter("sky", 1));
    for (int i = 0; i < 3; i++) draw(1), glFinish();
    glGetIntegerv(GL_QUERY_BUFFER_BINDING, &bound);
    glGetBufferSubData(GL_QUERY_BUFFER, 0, sizeof values, values);
    printf("bound %d, holds %u %u %u %u\n", bound == name, values[0], values[1], values[2],
           values[3]);
}

static void triangle(void) {
    glBegin(GL_TRIANGLES);
    glVertex2f(-1, -1), glVertex2f(3, -1), glVertex2f(-1, 3);
    glEnd();
}

/* 9 draws run. */
static void lists(void) {
    triangle();
    glNewList(1, GL_COMPILE), glClear(GL_COLOR_BUFFER_BIT), triangle(), triangle(), glEndList();
    glNewList(2, GL_COMPILE), glVertex2f(0, 0), glEndList();
    glNewList(3, GL_COMPILE), glBegin(GL_POINTS), glEndList();
    glNewList(4, GL_COMPILE), glEnd(), glEndList();
    check("compiled");
    glCallList(1), glCallList(1);
    glCallLists(2, GL_UNSIGNED_BYTE, "\1\1");
    glBegin(GL_POINTS), glCallList(2), glEnd();
    glCallList(3), glVertex2f(0, 0), glEnd();
    glBegin(GL_POINTS), glVertex2f(0, 0), glCallList(4);
    glRectf(-1, -1, 1, 1);
    check("called");
    glNewList(5, GL_COMPILE_AND_EXECUTE), triangle(), glEndList();
    print_pixel();
}

static void picked_names(void) {
    glUseProgram(painter("sky", 1));
    draw(1), glFinish(), draw(1);
    GLuint known = 0, samples = 0, total = 0;
    for (GLuint name = 1; name <= 8; name++) known += glIsQuery(name * 4);
    for (GLuint name = 1; name <= 80; name++) {
        glBeginQuery(GL_SAMPLES_PASSED, name), draw(1), glEndQuery(GL_SAMPLES_PASSED);
        glGetQueryObjectuiv(name, GL_QUERY_RESULT, &samples), total += samples;
    }
    for (GLuint name = 1; name <= 200; name++) glDeleteQueries(1, &name);
    draw(1), glFinish();
    printf("%u known, %u samples\n", known, total);
}

static void own_errors(void) {
    glUseProgram(painter("sky", 1));
    glDrawArrays(GL_TRIANGLES, 0, -1);
    draw(1), glFinish();
    check("first");
    glShaderSource(12345, -1, NULL, NULL), glDeleteTextures(-1, NULL), glPopDebugGroup();
    glBufferData(GL_TEXTURE_2D, -5, NULL, GL_STATIC_DRAW), glNewList(0, GL_COMPILE);
    glDispatchCompute(1, 1, 1);
    glBegin(GL_POINTS), glFinish(), glClear(GL_COLOR_BUFFER_BIT), glEnd();
}

static GLuint shared_program;

static void *draw_in_own_context(void *unused) {
    EGLContext own = new_context(context);
    use(own, NULL);
    framebuffer("worker"), glUseProgram(shared_program);
    for (int i = 0; i < 5; i++) draw(2), glFlush();
    draw(2), glFinish();
    if (glGetError()) puts("error");
    use(NULL, NULL);
    eglDestroyContext(display, own);
    return NULL;
}

static void *borrow_context(void *keeps_it) {
    eglBindAPI(EGL_OPENGL_API);
    use(context, surface), draw(1);
    keeps_it ? glFinish() : use(NULL, NULL);
    return NULL;
}

static void threads(void) {
    pthread_t workers[4];
    glUseProgram(shared_program = painter("sky", 1));
    glFinish();
    for (int i = 0; i < 4; i++) pthread_create(&workers[i], NULL, draw_in_own_context, NULL);
    for (int i = 0; i < 4; i++) pthread_join(workers[i], NULL);
    check("workers"), use(NULL, NULL);
    /* The last thread ends with the context current. */
    for (long i = 0; i < 6; i++) {
        pthread_create(workers, NULL, borrow_context, (void *)(long)(i == 5));
        pthread_join(workers[0], NULL);
    }
}

static void unflushed(void) { glUseProgram(painter("sky", 1)), draw(3); }
static void destroyed(void) { unflushed(), eglDestroyContext(display, context), use(NULL, NULL); }
static void terminated(void) { unflushed(), eglTerminate(display), use(NULL, NULL); }
static void exits(void) { unflushed(), exit(0); }
static void maps(void) {
    buffer(GL_ARRAY_BUFFER, 16, NULL), unflushed();
    glMapBufferRange(GL_ARRAY_BUFFER, 0, 16, GL_MAP_READ_BIT), exit(0);
}
static void asks(void) {
    GLuint query, samples;
    glGenQueries(1, &query), glBeginQuery(GL_SAMPLES_PASSED, query), unflushed();
    glEndQuery(GL_SAMPLES_PASSED), glGetQueryObjectuiv(query, GL_QUERY_RESULT, &samples), exit(0);
}
static void abrupt(void) { unflushed(), _exit(0); }

static void forks(void) {
    int status;
    unflushed();
    if (!fork()) glUseProgram(0), _exit(0);
    wait(&status);
    printf("child %d\n", status), draw(1);
}

static void never_flushes(void) {
    GLuint targets[] = {framebuffer("even"), framebuffer("odd")};
    glViewport(0, 0, 1, 1), glUseProgram(painter("sky", 1));
    for (int i = 0; i < 3000; i++) glBindFramebuffer(GL_FRAMEBUFFER, targets[i % 2]), draw(1);
    _exit(0);
}

static void memory(void) {
    GLuint textures[3], renderbuffer, gone = buffer(GL_ARRAY_BUFFER, 5000, NULL);
    glDeleteBuffers(1, &gone);
    buffer(GL_ARRAY_BUFFER, 1, NULL);
    glBufferData(GL_ARRAY_BUFFER, 100000, NULL, GL_STATIC_DRAW);
    glGenTextures(3, textures);
    glBindTexture(GL_TEXTURE_2D, textures[0]);
    glTexStorage2D(GL_TEXTURE_2D, 2, GL_RGBA16F, 64, 64);
    glBindTexture(GL_TEXTURE_CUBE_MAP, textures[1]);
    for (int i = 0; i < 12; i++)
        glTexImage2D(GL_TEXTURE_CUBE_MAP_POSITIVE_X + i % 6, 0, GL_RGBA, 16, 16, 0, GL_RGBA,
                     GL_UNSIGNED_BYTE, NULL);
    glTexImage2D(GL_PROXY_TEXTURE_2D, 0, GL_RGBA8, 8192, 8192, 0, GL_RGBA, GL_UNSIGNED_BYTE, NULL);
    glGenRenderbuffers(1, &renderbuffer);
    glBindRenderbuffer(GL_RENDERBUFFER, renderbuffer);
    glRenderbufferStorageMultisample(GL_RENDERBUFFER, 4, GL_DEPTH24_STENCIL8, 32, 32);
    glObjectLabel(GL_TEXTURE, textures[0], -1, "albedo");
    glClear(GL_COLOR_BUFFER_BIT), glFinish();
}

/* These calls do not say what kind of texture they fill. */
static void named_storage(void) {
    GLuint cube, volume;
    glCreateTextures(GL_TEXTURE_CUBE_MAP, 1, &cube), glCreateTextures(GL_TEXTURE_3D, 1, &volume);
    glTextureStorage2D(cube, 1, GL_RGBA8, 16, 16);
    glTextureStorage3D(volume, 2, GL_RGBA8, 8, 8, 8);
    glClear(GL_COLOR_BUFFER_BIT), glFinish();
}

static void egl_error(void) {
    eglDestroySurface(display, NULL);
    buffer(GL_ARRAY_BUFFER, 64 << 20, NULL), glClear(GL_COLOR_BUFFER_BIT), glFinish();
    printf("EGL error %#x\n", eglGetError());
}

/* Mesa refuses both without trying. */
static void refused(void) {
    GLuint texture;
    glDebugMessageCallback(NULL, NULL);
    buffer(GL_ARRAY_BUFFER, 64 << 20, NULL);
    glGenTextures(1, &texture), glBindTexture(GL_TEXTURE_2D, texture);
    glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA8, 1 << 20, 1 << 10, 0, GL_RGBA, GL_UNSIGNED_BYTE, NULL);
    check("texture");
    buffer(GL_ARRAY_BUFFER, 1ul << 40, NULL), check("buffer");
    glClear(GL_COLOR_BUFFER_BIT), glFinish();
}

/* Each frame gives one buffer new storage, leaks another, and waits. */
static void planted(void) {
    GLuint stream, leaked;
    glUseProgram(painter("sky", 1));
    glGenBuffers(1, &stream), glBindBuffer(GL_ARRAY_BUFFER, stream);
    glObjectLabel(GL_BUFFER, stream, -1, "stream");
    for (int i = 0; i < 60; i++) {
        glBindBuffer(GL_ARRAY_BUFFER, stream);
        glBufferData(GL_ARRAY_BUFFER, 1000, NULL, GL_STREAM_DRAW); // streams
        glGenBuffers(1, &leaked), glBindBuffer(GL_ARRAY_BUFFER, leaked);
        glBufferData(GL_ARRAY_BUFFER, 1 << 20, NULL, GL_STATIC_DRAW); // allocates
        glObjectLabel(GL_BUFFER, leaked, -1, "decal");
        glBufferSubData(GL_ARRAY_BUFFER, 0, sizeof i, &i);
        glDrawArrays(GL_TRIANGLES, 0, 3); // draws
        glFinish();                       // waits
        eglSwapBuffers(display, surface);
    }
}

/* For each number that it reads, it makes so many frames of two draws. After a 0 it leaves a pass open. */
static void serves(void) {
    glUseProgram(painter("sky", 1));
    for (int frames, line = 1; scanf("%d", &frames) == 1; line++) {
        if (!frames) draw(7);
        while (frames--)
            push("frame"), draw(2), glPopDebugGroup(), eglSwapBuffers(display, surface), glFinish();
        printf("done %d\n", line);
    }
}

/* A draw's number of vertices is three times its frame's number. */
static void numbered(void) {
    GLuint sky = painter("sky", 1), grass = painter("grass", 2);
    for (int frame = 1; frame <= 4; frame++) {
        glUseProgram(sky), glDrawArrays(GL_TRIANGLES, 0, 3 * frame);
        push("ground"), glUseProgram(grass);
        glDrawArrays(GL_TRIANGLES, 0, 3 * frame), glDrawArrays(GL_TRIANGLES, 0, 3 * frame);
        glPopDebugGroup(), eglSwapBuffers(display, surface), glFinish();
    }
    print_pixel();
}

/* One pass after each way to set the viewport. */
static void viewports(void) {
    glUseProgram(painter("sky", 1));
    glViewportIndexedf(0, 1, 2, 10, 11), glViewportIndexedf(1, 0, 0, 9, 9), draw(1), glFinish();
    glViewportIndexedfv(0, (float[]){1, 2, 20, 21}), draw(1), glFinish();
    glViewportArrayv(0, 2, (float[]){1, 2, 30, 31, 0, 0, 9, 9}), draw(1), glFinish();
    glViewport(1, 2, 40, 41), glPushAttrib(GL_VIEWPORT_BIT), glViewport(0, 0, 9, 9);
    glPushAttrib(GL_FOG_BIT), glViewport(1, 2, 50, 51), glPopAttrib(), draw(1), glFinish();
    glPopAttrib(), draw(1), glFinish();
}

/* One pass, in which the program with fewer draws takes far longer. */
static void mixed(void) {
    GLuint light = painter("light", 1), heavy = painter("heavy", 600);
    for (int i = 0; i < 120; i++) {
        glUseProgram(light), draw(3), glUseProgram(heavy), draw(1);
        eglSwapBuffers(display, surface), glFinish();
    }
}

static void pipelines(void) {
    const char *vertex = "#version 430\nout gl_PerVertex { vec4 gl_Position; }; void main() { "
                         "gl_Position = vec4(0); }";
    const char *fragment = "#version 430\nout vec4 colour; void main() { colour = vec4(1); }";
    GLuint pipeline, stages[] = {glCreateShaderProgramv(GL_VERTEX_SHADER, 1, &vertex),
                                 glCreateShaderProgramv(GL_FRAGMENT_SHADER, 1, &fragment)};
    glObjectLabel(GL_PROGRAM, stages[0], -1, "skin"),
        glObjectLabel(GL_PROGRAM, stages[1], 4, "toon shading");
    glGenProgramPipelines(1, &pipeline), glBindProgramPipeline(pipeline);
    glUseProgramStages(pipeline, GL_VERTEX_SHADER_BIT, stages[0]);
    glUseProgramStages(pipeline, GL_FRAGMENT_SHADER_BIT, stages[1]);
    draw(1);
    glObjectLabel(GL_PROGRAM_PIPELINE, pipeline, -1, "hero"), draw(2);
    GLuint program = painter("deleted", 1);
    glUseProgram(program), glDeleteProgram(program), draw(3);
    glMultiDrawArrays(GL_TRIANGLES, (int[]){0, 0}, (int[]){3, 6}, 2);
    glFinish();
}

/* These three need the driver of faults.c, which takes its orders through glHint. */
static void disjoint(void) {
    GLint flag = -1;
    glUseProgram(painter("sky", 1));
    push("before"), draw(1), glPopDebugGroup(), glFinish();
    push("we read"), draw(1), glPopDebugGroup(), glHint(GPU_DISJOINT, 0), glFinish();
    for (int i = 0; i < 2; i++) glGetIntegerv(GPU_DISJOINT, &flag), printf("disjoint %d\n", flag);
    push("it reads"), draw(1), glPopDebugGroup(), glHint(GPU_DISJOINT, 0);
    glGetIntegerv(GPU_DISJOINT, &flag), printf("disjoint %d\n", flag), glFinish();
    push("after"), draw(1), glPopDebugGroup(), glFinish();
}

static void lost(void) {
    glUseProgram(painter("sky", 1));
    push("before"), draw(1), glPopDebugGroup(), glFinish();
    push("pending"), draw(1), glPopDebugGroup(), glHint(GL_CONTEXT_LOST, 0);
    printf("status %#x\n", glGetGraphicsResetStatus());
    push("after"), draw(1), glPopDebugGroup(), glFinish();
}

static void leave(int signal) { puts("leaves"), exit(0); }

static void interrupted(void) {
    signal(SIGALRM, leave);
    glUseProgram(painter("sky", 1)), draw(1), glFinish();
    glHint(SIGALRM, 0), draw(1);
    puts("no timestamp"), raise(SIGALRM);
}

int main(int count, char **arguments) {
#define SCENARIO(name) \
    {                  \
        #name, name    \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(frames),        SCENARIO(many_frames),   SCENARIO(commands),
        SCENARIO(own_timers),    SCENARIO(sleeps),        SCENARIO(query_buffer),
        SCENARIO(lists),         SCENARIO(picked_names),  SCENARIO(own_errors),
        SCENARIO(threads),       SCENARIO(exits),         SCENARIO(maps),
        SCENARIO(asks),          SCENARIO(unflushed),     SCENARIO(destroyed),
        SCENARIO(terminated),    SCENARIO(abrupt),        SCENARIO(forks),
        SCENARIO(never_flushes), SCENARIO(memory),        SCENARIO(pipelines),
        SCENARIO(disjoint),      SCENARIO(lost),          SCENARIO(refused),
        SCENARIO(mixed),         SCENARIO(planted),       SCENARIO(serves),
        SCENARIO(numbered),      SCENARIO(named_storage), SCENARIO(egl_error),
        SCENARIO(interrupted),   SCENARIO(viewports),
    };
    setvbuf(stdout, NULL, _IOLBF, 0);
    is_es = count > 2 && !strcmp(arguments[2], "es");
    is_core = count > 2 && !strcmp(arguments[2], "core");
    for (size_t i = 0; count > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(arguments[1], scenarios[i].name)) continue;
        set_up();
        scenarios[i].run();
        if (eglGetCurrentContext()) check("end"), use(NULL, NULL);
        return 0;
    }
    return 1;
}
