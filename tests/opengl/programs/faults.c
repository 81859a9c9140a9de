/* An OpenGL library that is built on another, as ANGLE may be, and has faults that Mesa lacks.
 * glHint(GL_GPU_DISJOINT_EXT) sets the disjoint flag, which reading clears. glHint(GL_CONTEXT_LOST)
 * loses the context, after which any use of a query is reported. After glHint(SIGALRM), that signal
 * arrives in the middle of each timestamp. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum { GPU_DISJOINT = 0x8FBB, CONTEXT_LOST = 0x0507, GUILTY_CONTEXT_RESET = 0x8253 };

static int is_disjoint, is_lost, interrupts;

static void *real(const char *name) {
    void *(*get)(const char *) = dlsym(RTLD_NEXT, "eglGetProcAddress");
    return get(name);
}

void glHint(unsigned fault, unsigned mode) {
    *(fault == GPU_DISJOINT ? &is_disjoint : fault == SIGALRM ? &interrupts : &is_lost) = 1;
}

unsigned glGetGraphicsResetStatus(void) { return is_lost ? GUILTY_CONTEXT_RESET : 0; }

static void get_integer(unsigned name, int *value) {
    if (name == GPU_DISJOINT) *value = is_disjoint, is_disjoint = 0;
    else ((void (*)(unsigned, int *))real("glGetIntegerv"))(name, value);
}

void glGetIntegerv(unsigned name, int *value) { get_integer(name, value); }

static void query_counter(unsigned query, unsigned target) {
    if (interrupts) raise(SIGALRM);
    if (is_lost) puts("a query in a lost context");
    ((void (*)(unsigned, unsigned))real("glQueryCounter"))(query, target);
}

unsigned eglMakeCurrent(void *display, void *draw, void *read, void *context) {
    return ((__typeof__(&eglMakeCurrent))real("eglMakeCurrent"))(display, draw, read, context);
}

void *eglGetProcAddress(const char *name) {
    if (!strcmp(name, "glGetIntegerv")) return get_integer;
    return strncmp(name, "glQueryCounter", 14) ? real(name) : query_counter;
}
