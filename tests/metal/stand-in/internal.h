/* What the stand-in classes know of each other. */
#import <Metal/StandIn.h>
#include <Block.h>
#include <pthread.h>
#include <semaphore.h>

#define RULE(holds, text) ((holds) ? (void)0 : broken(text))
__attribute__((noreturn)) void broken(const char *rule);
/* GNUstep sets itself up on first use, which several threads must not do at once. */
void start_foundation(void);
uint64_t host_ns(void);
void sleep_until(uint64_t ns);
NSError *make_error(NSInteger code, NSString *description, NSArray *encoders);

/* Has a name and one associated object. */
@interface Named : NSObject {
@public
    id _label;
    const void *key;
    void *associated;
    bool retains_associated;
}
@property(nonatomic, copy) NSString *label;
@end

@interface Function : Named <MTLFunction>
@end

@interface Pipeline : Named <MTLComputePipelineState, MTLRenderPipelineState> {
@public
    NSString *function;
}
@end

@interface Heap : Named <MTLHeap> {
@public
    NSUInteger size, used;
}
@end

@interface Resource : Named <MTLResource> {
@public
    Heap *heap;
    NSUInteger length;
    bool is_aliasable;
}
@end

/* Encoders are numbered from 1. `writer` is the last that wrote an untracked buffer. */
@interface Buffer : Resource <MTLBuffer> {
@public
    uint8_t *bytes;
    NSUInteger writer;
    bool is_untracked;
}
@end

/* Each gives nil if there is no room in the heap, or without one on the device. */
id<MTLBuffer> new_buffer(Heap *heap, NSUInteger length, NSUInteger options);
id<MTLTexture> new_texture(Heap *heap, MTLTextureDescriptor *descriptor);

/* Knows which encoders have ended once it has been updated. */
@interface Fence : NSObject <MTLFence> {
@public
    NSMutableIndexSet *covers;
}
@end

@interface Event : NSObject <MTLSharedEvent> {
@public
    void (^listener)(id, uint64_t);
}
@end

/* Running totals, which counters are read from. */
typedef struct {
    uint64_t threads, vertices, cycles;
} Totals;

@interface CounterSet : Named <MTLCounterSet> {
@public
    NSUInteger words;
    NSArray *members;
}
@end

@class CommandBuffer;

@interface Device : Named <MTLDevice> {
@public
    char options[512];
    bool at_stages, at_boundaries, is_bare, is_held, is_reversed, writes_no_samples,
        has_early_vertices;
    double period_ns;
    uint64_t late_ns, busy_until;
    size_t live, peak, live_limit;
    Totals totals;
    NSMutableArray *sets, *committed, *hung;
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_completed;
}
- (uint64_t)ticksAt:(uint64_t)ns;
@end

/* The text after `name=` in the device's options, or nil. */
NSString *option(Device *device, const char *name);
void *run_device(void *device);

@interface SampleBuffer : NSObject <MTLCounterSampleBuffer> {
@public
    Device *device;
    NSUInteger count, words, storage;
    uint64_t *values;
    /* Whether a command buffer that has not ended will write each sample. */
    bool *is_promised;
}
@end

@interface Queue : Named <MTLCommandQueue> {
@public
    Device *device;
    sem_t places;
}
@end

typedef enum { OP_ENCODER, OP_WORK, OP_SAMPLE, OP_SIGNAL, OP_FAULT, OP_SPOIL } OpKind;

typedef struct {
    OpKind kind;
    /* How long work takes, or how far before this point a sample is taken. */
    uint64_t ns;
    /* A sample's index, an event's value, what spoilt samples hold, or a word to add. */
    uint64_t value;
    Totals counted;
    /* A sample buffer or an event, which is not retained. */
    id object;
    /* Work adds `value` to the word at `target`; or with a `size`, copies `source` or fills there. */
    uint8_t *target, *source;
    size_t size;
} Op;

@interface CommandBuffer : Named <MTLCommandBuffer> {
@public
    Queue *queue;
    Op *ops;
    size_t op_count, op_room, handler_count, groups;
    void (^*handlers)(id<MTLCommandBuffer>);
    NSUInteger status, error_options;
    bool is_encoding, retains, is_done, hangs;
    uint64_t start_ns, end_ns, capture;
    Totals totals;
    NSMutableArray *labels, *kept;
    /* Only if it was made during a capture. */
    NSMutableString *log;
    NSError *error;
}
- (void)add:(Op)op;
/* Forgets the operations from `first` on, and takes back their promises. */
- (void)dropFrom:(size_t)first;
@end

id new_encoder(CommandBuffer *commands, const char *kind, StandInPass *pass);

/* The number of the capture that covers `queue`, or 0. */
uint64_t capture_of(Queue *queue);
void capture_commit(uint64_t capture, NSString *log);
