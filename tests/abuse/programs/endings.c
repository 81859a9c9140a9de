// Programs that end, or treat their process, in awkward ways. The first argument chooses one.
// API names the header of the GPU API to use.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define OK(call) ((call) ? (printf("%s failed\n", #call), exit(99)) : (void)0)
#include API

static char **arguments;

static void work(int count) {
    submit(count);
    wait_for_gpu();
}

static void start(void) {
    open_gpu();
    work(10);
}

static void more_work(void) { work(7); }

// The handler is older than the device, as a C++ global's destructor is.
static void work_at_exit(void) {
    atexit(more_work);
    start();
}

static void wait_at_exit(void) {
    atexit(wait_for_gpu);
    start();
    submit(7);
}

static void forked_workers(void) {
    for (int worker = 0; worker < 2; worker++) {
        if (fork() == 0) {
            start();
            worker ? _exit(0) : _Exit(0);
        }
    }
    for (int status; wait(&status) > 0;) OK(status);
}

static void leave(int signal) { _exit(0); }

static void exit_in_a_signal_handler(void) {
    start();
    signal(SIGTERM, leave);
    raise(SIGTERM);
}

static void expect_death_by_sigterm(void) {
    int status;
    OK(wait(&status) < 0 || !WIFSIGNALED(status) || WTERMSIG(status) != SIGTERM);
}

// As Python ends the workers of a pool. Under PoCL the signal goes to LLVM's handler first.
static void terminated(void) {
    int ready[2];
    OK(pipe(ready));
    pid_t worker = fork();
    if (worker == 0) {
        start();
        OK(write(ready[1], "", 1) != 1);
        for (;;) pause();
    }
    close(ready[1]);
    OK(read(ready[0], &(char){0}, 1) != 1 || kill(worker, SIGTERM));
    expect_death_by_sigterm();
}

static _Atomic int may_terminate;

static void *terminate(void *unused) {
    while (!may_terminate) usleep(100);
    kill(getpid(), SIGTERM);
    _exit(0);
}

// The default action ends every thread at once. A handler, such as LLVM's, would race with `_exit`.
static void terminate_from_a_thread(int main_is_late) {
    if (fork() == 0) {
        start();
        signal(SIGTERM, SIG_DFL);
        pthread_t other;
        pthread_create(&other, NULL, terminate, NULL);
        // The signal is given to the main thread, which can run no handler until this child ends.
        if (main_is_late && vfork() == 0) {
            may_terminate = 1;
            usleep(500000);
            _exit(0);
        }
        may_terminate = 1;
        for (;;) pause();
    }
    expect_death_by_sigterm();
}

static void terminates_itself(void) { terminate_from_a_thread(0); }

static void terminates_itself_while_main_cannot_run(void) { terminate_from_a_thread(1); }

// A program that takes the signal as an event does not die of it.
static void waits_for_its_own_sigterm(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_BLOCK, &set, NULL);
    start();
    OK(kill(getpid(), SIGTERM) || sigwaitinfo(&set, NULL) != SIGTERM);
    more_work();
}

static void ignores_termination(void) {
    start();
    struct sigaction action;
    OK(sigaction(SIGTERM, NULL, &action) || action.sa_handler != SIG_DFL);
    OK(signal(SIGTERM, SIG_IGN) != SIG_DFL);
    raise(SIGTERM);
    more_work();
}

static void becomes_a_daemon(void) {
    start();
    OK(daemon(1, 1));
    _exit(0);
}

#ifdef CL_TARGET_OPENCL_VERSION
static void hide_trace(void) { OK(rename(getenv("WARPGLASS_OUTPUT"), "hidden")); }

// The trace's path leads nowhere while the first queue is made, as after a chroot.
static void confined_before_its_queue(void) {
    after_context = hide_trace;
    open_gpu();
    OK(rename("hidden", getenv("WARPGLASS_OUTPUT")));
    work(10);
}
#endif

// More arguments than there are registers for.
static void replace_itself(void) {
    start();
    execlp("echo", "echo", "1", "2", "3", "4", "5", "6", "7", "8", "9", NULL);
}

// Neither a failed exec nor the child of a vfork ends the recording.
static void go_on_after_exec(void) {
    start();
    OK(execv("/no/such/program", arguments) != -1);
    if (vfork() == 0) _exit(0);
    more_work();
    puts("went on");
    fflush(stdout);
    if (arguments[2]) pause();
}

static void say_goodbye(void) { puts("goodbye"); }

static pthread_t main_thread;

static void *outlive_main(void *has_started) {
    pthread_join(main_thread, NULL);
    if (!has_started) start();
    // Several rounds of the collector must not take this thread for one of the profiler's.
    usleep(100000);
    more_work();
    close_gpu();
    return NULL;
}

static void leave_main(void *has_started) {
    pthread_t other;
    main_thread = pthread_self();
    atexit(say_goodbye);
    pthread_create(&other, NULL, outlive_main, has_started);
    pthread_exit(NULL);
}

static void main_leaves_first(void) { leave_main(NULL); }

static void main_leaves_later(void) {
    start();
    leave_main("yes");
}

// A daemon closes stderr, so its data file becomes descriptor 2.
static void closed_stderr(void) {
    close(2);
    OK(write(open("data", O_WRONLY | O_CREAT, 0600), "DATA", 4) != 4);
    // The profiler warns of this when the device is made.
    setenv("WARPGLASS_DETAIL", "nonsense", 1);
    start();
    // And it warns of this when the trace grows.
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){65536, 65536});
    for (int round = 0; round < 200; round++) work(100);
    usleep(200000);
}

// Joins the arguments into one title, as Chromium does.
static void rewritten_title(void) {
    for (int index = 1; arguments[index]; index++) arguments[index][-1] = ' ';
    start();
}

// From here on, opening a file or starting a thread kills the process.
static void filtered(void) {
    start();
#define FORBID(call)                                 \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        FORBID(SYS_openat),
        FORBID(SYS_clone),
        FORBID(SYS_clone3),
        FORBID(SYS_socket),
        FORBID(SYS_mkdirat),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter));
    for (int round = 0; round < 200; round++) work(100);
    _exit(0);
}

int main(int count, char **words) {
#define SCENARIO(name) \
    if (count > 1 && !strcmp(words[1], #name)) return name(), 0
    arguments = words;
    SCENARIO(work_at_exit);
    SCENARIO(wait_at_exit);
    SCENARIO(forked_workers);
    SCENARIO(exit_in_a_signal_handler);
    SCENARIO(terminated);
    SCENARIO(terminates_itself);
    SCENARIO(terminates_itself_while_main_cannot_run);
    SCENARIO(waits_for_its_own_sigterm);
    SCENARIO(ignores_termination);
    SCENARIO(becomes_a_daemon);
#ifdef CL_TARGET_OPENCL_VERSION
    SCENARIO(confined_before_its_queue);
#endif
    SCENARIO(replace_itself);
    SCENARIO(go_on_after_exec);
    SCENARIO(main_leaves_first);
    SCENARIO(main_leaves_later);
    SCENARIO(closed_stderr);
    SCENARIO(rewritten_title);
    SCENARIO(filtered);
    return 2;
}
