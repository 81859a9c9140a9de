// Works on request: it carries out each line of its input, then prints "done" and the line's number.
// API names the header that launches a kernel called "tick" and checks the results.
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define OK(call) ((call) ? (printf("%s failed\n", #call), exit(99)) : (void)0)
enum { WORKERS = 4 };
#include API

static pthread_t threads[WORKERS];
static atomic_int is_busy;
static int launches;

static void *work(void *worker) {
    launch((long)worker, launches);
    while (is_busy) usleep(1000), launch((long)worker, launches);
    return NULL;
}

static void start_workers(int count) {
    launches = count;
    for (long worker = 0; worker < WORKERS; worker++)
        OK(pthread_create(&threads[worker], NULL, work, (void *)worker));
}

static void join_workers(void) {
    is_busy = 0;
    for (int worker = 0; worker < WORKERS; worker++) OK(pthread_join(threads[worker], NULL));
}

static void run_child(char *program, char *count) {
    pid_t child = fork();
    if (child == 0) execl(program, program, count, NULL), _exit(98);
    int status;
    OK(waitpid(child, &status, 0) < 0 || status);
}

// From here on, opening a file kills the process.
static void confine(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter));
}

int main(int count, char **words) {
    start_gpu();
    if (count > 1) return launch(0, atoi(words[1])), 0;
    char line[64], verb[16], number[16];
    for (int done = 1; fgets(line, sizeof line, stdin); done++) {
        OK(sscanf(line, "%15s %15s", verb, number) < 1);
        if (!strcmp(verb, "launch")) launch(0, atoi(number));
        if (!strcmp(verb, "threads")) start_workers(atoi(number)), join_workers();
        if (!strcmp(verb, "busy")) is_busy = 1, start_workers(atoi(number));
        if (!strcmp(verb, "rest")) join_workers();
        if (!strcmp(verb, "child")) run_child(words[0], number);
        if (!strcmp(verb, "confine")) confine();
        if (!strcmp(verb, "again")) again(atoi(number));
        if (!strcmp(verb, "hold")) hold(atoi(number));
        if (!strcmp(verb, "release")) release();
        printf("done %d\n", done);
        fflush(stdout);
        if (!strcmp(verb, "exit")) _exit(0);
    }
    return 0;
}
