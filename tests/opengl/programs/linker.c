/* Asks the dynamic linker what a preloaded library could change, and prints the answers. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#if defined(WRAPPER)
/* Another preload. A dlsym that took us for its caller would hand this function back to it. */
int isatty(int file) { return 100 + ((int (*)(int))dlsym(RTLD_NEXT, "isatty"))(file); }

#elif defined(DLSYM_HOOK)
/* Another hook on dlsym, which must still be called. */
void *dlsym(void *handle, const char *name) {
    void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    return strcmp(name, "invented") ? real(handle, name) : "by the other hook";
}

#elif defined(EARLY)
/* A linked library starts before a preloaded one. It reads one error, and leaves one for main. */
__attribute__((constructor)) static void try_libraries(void) {
    if (!dlopen("libfirst.so", RTLD_NOW)) puts(dlerror());
    dlopen("libsecond.so", RTLD_NOW);
}

#elif defined(PLUGIN)
int whose(void) { return 2; }
int only_in_plugin(void) { return 3; }
int ask(void) {
    int (*own)(void) = dlsym(RTLD_DEFAULT, "only_in_plugin"),
        (*first)(void) = dlsym(RTLD_DEFAULT, "whose");
    return whose() * 100 + first() * 10 + own();
}

#else
int whose(void) { return 1; }

static int is_agent(struct dl_phdr_info *object, size_t size, void *data) {
    return strstr(object->dlpi_name, "warpglass-agent") != NULL;
}

static void say(const char *what) {
    const char *error = dlerror();
    printf("%s: %s\n", what, error ? error : "no error");
}

int main(int count, char **arguments) {
    say("at the start");
    printf("isatty %d\n", isatty(-1));
    const char *invented = dlsym(RTLD_DEFAULT, "invented");
    say(invented ? invented : "not invented");
    const char *names[] = {"eglGetProcAddress", "glXCreateContext", "glClear", "puts"};
    void *handles[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW)};
    for (int i = 0; i < 12; i++) say(dlsym(handles[i % 3], names[i / 3]) ? "found" : "missing");
    for (int is_deep = 0; is_deep < 2 && count > 1; is_deep++) {
        void *plugin = dlopen(arguments[1], RTLD_NOW | (is_deep ? RTLD_DEEPBIND : 0));
        printf("plugin %d\n", ((int (*)(void))dlsym(plugin, "ask"))());
        dlclose(plugin);
    }
    printf("agent %d\n", dl_iterate_phdr(is_agent, NULL));
}
#endif
