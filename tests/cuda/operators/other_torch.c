// A libtorch whose operators hold nonsense where today's have their inputs.
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    void *(*start)(void **context, const void *operator);
    void (*end)(const void *operator, void *context);
    double probability;
    char switches[40];
} Observer;

static Observer observer;
void *_ZTVN3c1010TensorImplE[8], *_ZTVN3c1019UndefinedTensorImplE[8];

uint64_t _ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE(Observer new) {
    if (new.switches[0]) observer = new;
    return 1;
}
const char *_ZNK2at14RecordFunction4nameEv(const void *operator) { return "aten::mm"; }
size_t _ZNK2at14RecordFunction10num_inputsEv(const void *operator) { return 2; }
int aoti_torch_get_dtype(const void *tensor, int *type) { __builtin_trap(); }

// Each word of the operator is `filler`. With 2, it seems to have its two inputs at the address 2.
void run_operator(size_t filler, void (*launch)(const char *, uint64_t)) {
    size_t operator[64];
    void *context;
    for (size_t word = 0; word < 64; word++) operator[word] = filler;
    observer.start(&context, operator);
    launch("gemm", 1000);
    observer.end(operator, context);
}

// An extension whose one function runs an operator under a mutex, once another is about to wait for it.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
_Atomic int is_locked, is_wanted;

void run_locked(void (*launch)(const char *, uint64_t)) {
    pthread_mutex_lock(&mutex);
    for (is_locked = 1; !is_wanted;) sched_yield();
    run_operator(0, launch);
    pthread_mutex_unlock(&mutex);
}

void wait_for_mutex(void) {
    is_wanted = 1;
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}
