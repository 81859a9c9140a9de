/* The library that `record` preloads into every process, so that OpenGL can be recorded.
 *
 * OpenGL has no layers. This library only notices that a program begins to use it, and then loads
 * the agent, which redirects the functions of the OpenGL libraries. Everything else must behave as
 * it does without it:
 *
 * - Each hook leaves by a jump, because dlsym tells its caller by the return address.
 * - It is linked against no version of glibc, and allocates nothing. Sanitisers and allocators call
 *   dlsym before they work, so that path calls no function which they intercept.
 * - Its OpenGL functions have a hidden symbol version. Linked calls bind to them, and dlsym does
 *   not see them. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

/* Each with the position of its environment among its arguments, or 0 if it uses the process's. */
// clang-format off
#define STARTERS(X) \
    X(execve, 2) \
    X(fexecve, 2) \
    X(execvpe, 2) \
    X(posix_spawn, 5) \
    X(posix_spawnp, 5) \
    X(execv, 0) \
    X(execvp, 0) \
    X(execl, 0) \
    X(execlp, 0) \
    X(execle, 0) \
    X(system, 0) \
    X(popen, 0)

/* A program that is linked against OpenGL calls one of these before it can draw. */
#define OPENERS(X) \
    X(eglCreateContext, 0) \
    X(eglGetProcAddress, 0) \
    X(glXCreateContext, 0) \
    X(glXCreateContextAttribsARB, 0) \
    X(glXCreateContextWithConfigSGIX, 0) \
    X(glXCreateNewContext, 0) \
    X(glXGetProcAddress, 0) \
    X(glXGetProcAddressARB, 0)
// clang-format on

#define COUNT(name, environment) +1
#define DESCRIBE(name, environment) {#name, environment},
enum { DLSYM, FIRST_STARTER, FIRST_OPENER = FIRST_STARTER STARTERS(COUNT) };
static const struct {
    char name[31], environment;
} hooks[] = {{"dlsym", 0}, STARTERS(DESCRIBE) OPENERS(DESCRIBE)};

/* What `forward` has saved. */
struct Call {
    void *arguments[7], *return_address;
};

#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#define ENTER "endbr64; mov $hook_number, %r11d; jmp forward\n"
#define FORWARD                                                                   \
    "push %rax; push %r9; push %r8; push %rcx; push %rdx; push %rsi; push %rdi\n" \
    ".cfi_adjust_cfa_offset 56\n"                                                 \
    "mov %r11d, %edi; mov %rsp, %rsi; call prepare; mov %rax, %r11\n"             \
    "pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %r8; pop %r9; pop %rax\n"        \
    ".cfi_adjust_cfa_offset -56\n"                                                \
    "jmp *%r11\n"
#elif defined(__aarch64__)
#define FIRST_GLIBC "GLIBC_2.17"
#define ENTER "hint #34; mov x16, #hook_number; b forward\n"
#define FORWARD                                                               \
    "stp x0, x1, [sp, #-80]!; stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]\n" \
    "stp x6, x30, [sp, #48]; str x7, [sp, #64]\n"                             \
    ".cfi_adjust_cfa_offset 80; .cfi_offset x30, -24\n"                       \
    "mov x0, x16; mov x1, sp; bl prepare; mov x16, x0\n"                      \
    "ldr x7, [sp, #64]; ldp x6, x30, [sp, #48]\n"                             \
    "ldp x4, x5, [sp, #32]; ldp x2, x3, [sp, #16]; ldp x0, x1, [sp], #80\n"   \
    ".cfi_adjust_cfa_offset -80; .cfi_restore x30\n"                          \
    "br x16\n"
#endif

#define HOOK(name, environment)                                       \
    ".globl " #name "; .type " #name ", %function\n" #name ": " ENTER \
    ".set hook_number, hook_number + 1\n"
#define HIDDEN_HOOK(name, environment) \
    HOOK(hidden_##name, environment) ".symver hidden_" #name ", " #name "@WARPGLASS\n"
__asm__(".pushsection .text; .balign 16; .set hook_number, 0; .cfi_startproc\n" HOOK(dlsym, 0)
            STARTERS(HOOK) OPENERS(HIDDEN_HOOK) "forward: " FORWARD ".cfi_endproc; .popsection");

static void *(*libc_dlsym)(void *, const char *);
static void *next[FIRST_OPENER];
static char *(*next_dlerror)(void);
static const char *own_path;

/* What follows `prefix` in `text`, or null if `text` begins otherwise. */
static const char *after(const char *text, const char *prefix) {
    while (*prefix)
        if (*text++ != *prefix++) return NULL;
    return text;
}

static int is_set_up(void) { return __atomic_load_n(&next[DLSYM], __ATOMIC_ACQUIRE) != NULL; }

static void set_up(void) {
    if (is_set_up()) return;
    void *found = dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
    /* If the C library itself is preloaded before this one, only a version tells its functions from
     * ours. */
    libc_dlsym = found ? found : dlvsym(RTLD_DEFAULT, "dlsym", FIRST_GLIBC);
    next_dlerror =
        found ? libc_dlsym(RTLD_NEXT, "dlerror") : dlvsym(RTLD_DEFAULT, "dlerror", FIRST_GLIBC);
    for (int hook = FIRST_STARTER; hook < FIRST_OPENER; hook++)
        next[hook] = libc_dlsym(RTLD_NEXT, hooks[hook].name);
    void *next_dlsym = found ? libc_dlsym(RTLD_NEXT, "dlsym") : (void *)libc_dlsym;
    __atomic_store_n(&next[DLSYM], next_dlsym, __ATOMIC_RELEASE);
}

/* gcc's AddressSanitizer ends a program in which another library is loaded before it. */
EXPORT const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

/* Using the dynamic linker clears the error that the program has not read yet. So that error is
 * raised again afterwards, as the name of a missing symbol, which dlerror takes out of its message. */
#define KEPT_ERROR "\1kept by warpglass: "

static void keep_dlerror(void (*work)(void *), void *data) {
    char kept[2048] = KEPT_ERROR, *end = kept + sizeof KEPT_ERROR - 1;
    const char *pending = dlerror();
    for (const char *from = pending; from && *from && end < kept + sizeof kept - 1;)
        *end++ = *from++;
    work(data);
    next_dlerror();
    if (pending) libc_dlsym(RTLD_DEFAULT, kept);
}

static const void *table_of(const struct link_map *library, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag; entry++) {
        /* The loader has added the base already, unless the section is read-only. */
        ElfW(Addr) at = entry->d_un.d_ptr, base = library->l_addr;
        if (entry->d_tag == tag) return (const void *)(at < base ? base + at : at);
    }
    return NULL;
}

/* Reads the address from the C library's table of symbols, because dlsym would clear the error. */
static __typeof__(dlerror) *find_libc_dlerror(void) {
    Dl_info found;
    struct link_map *libc;
    if (!dladdr1(dladdr1, &found, (void **)&libc, RTLD_DL_LINKMAP)) return NULL;
    const ElfW(Sym) *symbols = table_of(libc, DT_SYMTAB);
    const char *names = table_of(libc, DT_STRTAB);
    const Elf32_Word *table = table_of(libc, DT_GNU_HASH);
    if (!table) return NULL;
    Elf32_Word hash = 5381, bucket_count = table[0], first_symbol = table[1];
    for (const char *at = "dlerror"; *at; at++) hash = hash * 33 + *at;
    const Elf32_Word *buckets = table + 4 + 2 * table[2], *hashes = buckets + bucket_count;
    for (Elf32_Word index = buckets[hash % bucket_count]; index; index++) {
        const char *rest = after(names + symbols[index].st_name, "dlerror");
        if (rest && !*rest && symbols[index].st_shndx)
            return (void *)(libc->l_addr + symbols[index].st_value);
        if (hashes[index - first_symbol] & 1) break;
    }
    return NULL;
}

static void run_set_up(void *unused) { set_up(); }

/* This sets up early, because exec may be called where dlsym may not, as in a signal handler. */
__attribute__((constructor)) static void at_load(void) {
    Dl_info found;
    if (dladdr(hooks, &found)) own_path = found.dli_fname;
    if (!is_set_up()) keep_dlerror(run_set_up, NULL);
}

EXPORT char *dlerror(void) {
    /* The constructors of the program's libraries run before ours. */
    __typeof__(dlerror) *early = is_set_up() ? NULL : find_libc_dlerror();
    if (early) return early();
    set_up();
    char *message = next_dlerror();
    for (const char *at = message, *kept; at && *at; at++)
        if ((kept = after(at, KEPT_ERROR))) return (char *)kept;
    return message;
}

/* The OpenGL libraries among those that are loaded. */
struct Libraries {
    unsigned count;
    const char *paths[32];
};

static int add_if_opengl(struct dl_phdr_info *object, size_t size, void *data) {
    static const char names[][16] = {"libGL",     "libGLX",       "libOpenGL",   "libEGL",
                                     "libGLESv2", "libGLESv1_CM", "librenderdoc"};
    struct Libraries *libraries = data;
    const char *file = object->dlpi_name, *rest;
    for (const char *at = file; *at; at++)
        if (*at == '/') file = at + 1;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        /* Python's wheels add a hash to the name of a library that they bundle. */
        if ((rest = after(file, names[i])) && (*rest == '.' || *rest == '-'))
            libraries->paths[libraries->count++] = object->dlpi_name;
    return libraries->count == sizeof libraries->paths / sizeof *libraries->paths;
}

static int read_loads(struct dl_phdr_info *object, size_t size, void *loads) {
    *(unsigned long long *)loads = object->dlpi_adds;
    return 1;
}

static int is_attached;

static void tell_agent(void *data) {
    const struct Libraries *libraries = data;
    const char *path = getenv("WARPGLASS_AGENT");
    void *agent = path ? dlopen(path, RTLD_NOW) : NULL;
    int (*attach)(const char *const *, unsigned, __typeof__(keep_dlerror) *) =
        agent ? libc_dlsym(agent, "warpglass_opengl_attach") : NULL;
    if (attach && attach(libraries->paths, libraries->count, keep_dlerror))
        __atomic_store_n(&is_attached, 1, __ATOMIC_RELAXED);
}

/* Has the agent redirect any OpenGL library that it has not seen, and says whether it records OpenGL.
 * Threads may do this at once: a lock here could deadlock with the dynamic linker's. */
EXPORT int warpglass_attach_opengl(void) {
    static __thread __attribute__((tls_model("initial-exec"))) char is_busy;
    static unsigned long long seen_loads;
    static unsigned seen_count;
    unsigned long long loads = 0;
    dl_iterate_phdr(read_loads, &loads);
    if (!is_busy && loads != __atomic_load_n(&seen_loads, __ATOMIC_ACQUIRE)) {
        is_busy = 1;
        set_up();
        struct Libraries libraries;
        libraries.count = 0;
        dl_iterate_phdr(add_if_opengl, &libraries);
        /* The agent keeps these libraries loaded, so their number only grows. */
        if (libraries.count != __atomic_load_n(&seen_count, __ATOMIC_ACQUIRE))
            keep_dlerror(tell_agent, &libraries);
        __atomic_store_n(&seen_count, libraries.count, __ATOMIC_RELEASE);
        __atomic_store_n(&seen_loads, loads, __ATOMIC_RELEASE);
        is_busy = 0;
    }
    return __atomic_load_n(&is_attached, __ATOMIC_RELAXED);
}

/* A function of OpenGL that a linked call has asked for. */
struct Search {
    const char *name, *caller;
    void *found;
};

/* A library that was loaded with RTLD_LOCAL may have an OpenGL of its own, which only it can see. */
static void find_opener(void *data) {
    struct Search *search = data;
    if ((search->found = libc_dlsym(RTLD_NEXT, search->name))) return;
    struct Libraries libraries;
    Dl_info caller;
    libraries.count = 0;
    if (dladdr(search->caller, &caller)) libraries.paths[libraries.count++] = caller.dli_fname;
    dl_iterate_phdr(add_if_opengl, &libraries);
    for (unsigned i = 0; i < libraries.count && !search->found; i++) {
        void *library = dlopen(libraries.paths[i], RTLD_LAZY | RTLD_NOLOAD);
        if (library) search->found = libc_dlsym(library, search->name), dlclose(library);
    }
}

static void *no_opengl(void) { return NULL; }

/* After a chroot or a change of user, the next program could not load this library, and its loader
 * would complain on stderr. So the library takes itself out of that program's LD_PRELOAD. */
static void leave_if_unreachable(char **variables) {
    for (; variables && *variables; variables++) {
        char *list = (char *)after(*variables, "LD_PRELOAD="), *entry = list;
        for (char *at = list; at && *at; at++) {
            const char *rest = after(at, "/" FILE_NAME);
            if (*at == ':' || *at == ' ') entry = at + 1;
            if (rest && own_path && access(own_path, R_OK) != 0) {
                if (entry > list) entry--;
                else if (*rest) rest++;
                while ((*entry++ = *rest++)) {
                }
                return;
            }
        }
    }
}

/* Runs before each hooked function, and gives the address to go on to. */
__attribute__((used)) static void *prepare(int hook, struct Call *call) {
    set_up();
    if (hook == DLSYM) {
        const char *name = call->arguments[1], *rest = after(name + (*name == 'e'), "gl");
        /* A plug-in may bring another OpenGL library, and is looked into before it runs. */
        if ((rest && *rest >= 'A' && *rest <= 'Z') ||
            __atomic_load_n(&is_attached, __ATOMIC_RELAXED))
            warpglass_attach_opengl();
    } else if (hook < FIRST_OPENER) {
        int position = hooks[hook].environment;
        leave_if_unreachable(position ? call->arguments[position] : environ);
    } else {
        struct Search search = {hooks[hook].name, call->return_address, NULL};
        warpglass_attach_opengl();
        keep_dlerror(find_opener, &search);
        return search.found ? search.found : (void *)no_opengl;
    }
    return next[hook];
}
