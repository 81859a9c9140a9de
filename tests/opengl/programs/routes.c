/* Reaches OpenGL in each way that programs do, and draws once in each. */
#define _GNU_SOURCE
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/gl.h>
#include <dlfcn.h>
#include <stdio.h>

typedef void Draw(GLenum, GLint, GLsizei);

#ifdef PLUGIN
void draw(void) { glDrawArrays(GL_POINTS, 0, 1); }
#else
/* The dynamic linker fills this in before any of our code runs. */
Draw *volatile in_table = glDrawArrays;

static void say(const char *what) {
    const char *error = dlerror();
    printf("%s: %s\n", what, error ? error : "no error");
}

int run(const char *plugin) {
    EGLDisplay display = eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, NULL, NULL);
    eglInitialize(display, NULL, NULL), eglBindAPI(EGL_OPENGL_API);
    dlopen("/no/such/library", RTLD_NOW);
    Draw *asked_for = (Draw *)eglGetProcAddress("glDrawArrays");
    say("after the first call");
    say("once more");
    EGLContext context = eglCreateContext(display, NULL, NULL, NULL);
    dlsym(RTLD_DEFAULT, "no_such_symbol");
    eglMakeCurrent(display, NULL, NULL, context);
    glDrawArrays(GL_POINTS, 0, 1);
    say("after the first draw");
    asked_for(GL_POINTS, 0, 1);
    in_table(GL_POINTS, 0, 1);
    ((Draw *)dlsym(dlopen("libGL.so.1", RTLD_NOW), "glDrawArrays"))(GL_POINTS, 0, 1);
    /* This one brings a library that was not there yet, and looks in it before it looks at ours. */
    ((void (*)(void))dlsym(dlopen(plugin, RTLD_NOW | RTLD_DEEPBIND), "draw"))();
    printf("unknown %d\n", eglGetProcAddress("glNoSuchCall") != NULL);
    glFinish();
    return 0;
}

int main(int count, char **arguments) { return run(arguments[1]); }
#endif
