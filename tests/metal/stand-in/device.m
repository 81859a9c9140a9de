/* The device, and what it makes. */
#import "internal.h"
#include <signal.h>

NSString *const MTLCommonCounterSetTimestamp = @"timestamp";
NSString *const MTLCommonCounterSetStatistic = @"statistic";
NSString *const MTLCommonCounterSetStageUtilization = @"stageutilization";
NSString *const MTLCommandBufferEncoderInfoErrorKey = @"MTLCommandBufferEncoderInfoErrorKey";
#define COUNTER(name) NSString *const MTLCommonCounter##name = @ #name;
COUNTER(TessellationInputPatches)
COUNTER(VertexInvocations)
COUNTER(PostTessellationVertexInvocations)
COUNTER(ClipperInvocations)
COUNTER(ClipperPrimitivesOut)
COUNTER(FragmentInvocations)
COUNTER(FragmentsPassed)
COUNTER(ComputeKernelInvocations)
COUNTER(TotalCycles)
COUNTER(VertexCycles)
COUNTER(TessellationCycles)
COUNTER(PostTessellationVertexCycles)
COUNTER(FragmentCycles)
COUNTER(RenderTargetWriteCycles)
COUNTER(Timestamp)

@implementation Event
- (void)notifyListener:(MTLSharedEventListener *)on
               atValue:(uint64_t)value
                 block:(void (^)(id, uint64_t))block {
    RULE(on && value == 1 && !listener, "a stand-in event has one listener, for the value 1");
    listener = Block_copy(block);
}
- (void)dealloc {
    if (listener) Block_release(listener);
    [super dealloc];
}
@end

@implementation Fence
- (void)dealloc {
    [covers release];
    [super dealloc];
}
@end

@interface Library : Named <MTLLibrary>
@end

@implementation Library
- (id<MTLFunction>)newFunctionWithName:(NSString *)name {
    NSString *declaration = [NSString stringWithFormat:@" %@(", name];
    if ([_label rangeOfString:declaration].location == NSNotFound) return nil;
    Function *function = [Function new];
    function.label = name;
    return function;
}
- (id<MTLFunction>)newFunctionWithName:(NSString *)name
                        constantValues:(MTLFunctionConstantValues *)values
                                 error:(NSError **)error {
    return [self newFunctionWithName:name];
}
@end

@implementation SampleBuffer
- (NSData *)resolveCounterRange:(NSRange)range {
    RULE(storage == MTLStorageModeShared, "only shared sample buffers are resolved on the CPU");
    RULE(range.length > 0 && NSMaxRange(range) <= count, "a range lies within its sample buffer");
    return [NSData dataWithBytes:values + range.location * words length:range.length * words * 8];
}
- (void)dealloc {
    RULE(!memchr(is_promised, true, count), "a sample buffer outlives the work that writes to it");
    __atomic_fetch_sub(&device->live, 1, __ATOMIC_SEQ_CST);
    free(values);
    free(is_promised);
    [super dealloc];
}
@end

static Pipeline *new_pipeline(id<MTLFunction> function, NSString *label) {
    RULE(function, "a pipeline has a function");
    Pipeline *pipeline = [Pipeline new];
    pipeline->function = [[function name] copy];
    pipeline.label = label;
    return pipeline;
}

static void *run_block(void *copy) {
    @autoreleasepool {
        ((void (^)(void))copy)();
    }
    Block_release(copy);
    return NULL;
}

static void start_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    pthread_create(&thread, NULL, body, argument);
    pthread_detach(thread);
}

@implementation Device
- (BOOL)respondsToSelector:(SEL)selector {
    const char *name = sel_getName(selector);
    if (strcasestr(name, "counter") || strstr(name, "sampleTimestamps")) return sets != nil;
    return !(is_bare && strstr(name, "SharedEvent")) && [super respondsToSelector:selector];
}
#define CHECKED RULE([self respondsToSelector:_cmd], "a newer selector is checked for before use")

- (NSString *)name {
    return _label;
}
- (uint64_t)registryID {
    return 4242;
}
- (uint64_t)ticksAt:(uint64_t)ns {
    return 12000000000 + (uint64_t)(ns / (long double)period_ns);
}

- (id<MTLCommandQueue>)newCommandQueue {
    return [self newCommandQueueWithMaxCommandBufferCount:64];
}
- (id<MTLCommandQueue>)newCommandQueueWithMaxCommandBufferCount:(NSUInteger)count {
    Queue *queue = [Queue new];
    queue->device = self;
    sem_init(&queue->places, 0, count);
    return queue;
}
- (id<MTLBuffer>)newBufferWithLength:(NSUInteger)length options:(NSUInteger)flags {
    return new_buffer(nil, length, flags);
}
- (id<MTLTexture>)newTextureWithDescriptor:(MTLTextureDescriptor *)descriptor {
    return new_texture(nil, descriptor);
}
- (id<MTLHeap>)newHeapWithDescriptor:(MTLHeapDescriptor *)descriptor {
    Heap *heap = [Heap new];
    heap->size = descriptor.size;
    return heap;
}
- (id<MTLFence>)newFence {
    return [Fence new];
}
- (id<MTLSharedEvent>)newSharedEvent {
    CHECKED;
    return [Event new];
}
- (id<MTLLibrary>)newLibraryWithSource:(NSString *)source
                               options:(id)flags
                                 error:(NSError **)error {
    Library *library = [Library new];
    library.label = source;
    return library;
}

- (id<MTLComputePipelineState>)newComputePipelineStateWithFunction:(id<MTLFunction>)function
                                                             error:(NSError **)error {
    /* As Apple's does, one method calls another that may be hooked too. */
    MTLComputePipelineDescriptor *descriptor = [[MTLComputePipelineDescriptor new] autorelease];
    descriptor.computeFunction = function;
    return [self newComputePipelineStateWithDescriptor:descriptor
                                               options:0
                                            reflection:NULL
                                                 error:error];
}
- (void)newComputePipelineStateWithFunction:(id<MTLFunction>)function
                          completionHandler:
                              (void (^)(id<MTLComputePipelineState>, NSError *))handler {
    void *pipeline = new_pipeline(function, nil), *copy = Block_copy(handler);
    start_thread(run_block, Block_copy(^{
                     ((void (^)(id, NSError *))copy)([(id)pipeline autorelease], nil);
                     Block_release(copy);
                 }));
}
- (id<MTLComputePipelineState>)newComputePipelineStateWithDescriptor:
                                   (MTLComputePipelineDescriptor *)descriptor
                                                             options:(NSUInteger)flags
                                                          reflection:(id *)reflection
                                                               error:(NSError **)error {
    return new_pipeline(descriptor.computeFunction, descriptor.label);
}
/* Apple's headers leave this out. */
- (id<MTLComputePipelineState>)newComputePipelineStateWithDescriptor:
                                   (MTLComputePipelineDescriptor *)descriptor
                                                               error:(NSError **)error {
    return new_pipeline(descriptor.computeFunction, descriptor.label);
}
- (id<MTLRenderPipelineState>)newRenderPipelineStateWithDescriptor:
                                  (MTLRenderPipelineDescriptor *)descriptor
                                                             error:(NSError **)error {
    return new_pipeline(descriptor.vertexFunction, descriptor.label);
}

- (NSArray *)counterSets {
    CHECKED;
    return sets;
}
- (BOOL)supportsCounterSampling:(NSUInteger)point {
    CHECKED;
    return point == MTLCounterSamplingPointAtStageBoundary ? at_stages : at_boundaries;
}
- (void)sampleTimestamps:(uint64_t *)host gpuTimestamp:(uint64_t *)ticks {
    CHECKED;
    /* The host's unit is deliberately not nanoseconds. */
    uint64_t now = host_ns();
    *host = now * 3 / 125;
    *ticks = [self ticksAt:now];
}
- (id<MTLCounterSampleBuffer>)newCounterSampleBufferWithDescriptor:
                                  (MTLCounterSampleBufferDescriptor *)descriptor
                                                             error:(NSError **)error {
    CHECKED;
    CounterSet *set = (CounterSet *)descriptor.counterSet;
    NSUInteger count = descriptor.sampleCount;
    if (![sets containsObject:set] || count == 0 || count * set->words * 8 > 32768) {
        if (error)
            *error = make_error(MTLCounterSampleBufferErrorInvalid, @"Invalid sample buffer", nil);
        return nil;
    }
    pthread_mutex_lock(&lock);
    bool fits = live < live_limit;
    if (fits) {
        size_t now = __atomic_add_fetch(&live, 1, __ATOMIC_SEQ_CST);
        peak = now > peak ? now : peak;
    }
    pthread_mutex_unlock(&lock);
    if (!fits) {
        if (error)
            *error = make_error(MTLCounterSampleBufferErrorOutOfMemory, @"Cannot allocate", nil);
        return nil;
    }
    SampleBuffer *buffer = [SampleBuffer new];
    buffer->device = self;
    buffer->count = count;
    buffer->words = set->words;
    buffer->storage = descriptor.storageMode;
    buffer->values = calloc(count * set->words, 8);
    if (strstr(options, "dirty=1")) {
        for (NSUInteger word = 0; word < count * set->words; word++)
            buffer->values[word] = [self ticksAt:host_ns()];
    }
    buffer->is_promised = calloc(count, sizeof(bool));
    return buffer;
}
@end

NSString *option(Device *device, const char *name) {
    NSString *prefix = [NSString stringWithFormat:@"%s=", name];
    for (NSString *one in
         [[NSString stringWithUTF8String:device->options] componentsSeparatedByString:@","]) {
        if ([one hasPrefix:prefix]) return [one substringFromIndex:[prefix length]];
    }
    return nil;
}

/* Counters that are left out of `members` resolve to the error value. */
static void add_set(Device *device, NSString *name, NSUInteger words, NSString *members) {
    CounterSet *set = [[CounterSet new] autorelease];
    NSMutableArray *counters = [NSMutableArray new];
    for (NSString *member in [members componentsSeparatedByString:@" "]) {
        Function *counter = [[Function new] autorelease];
        counter.label = member;
        [counters addObject:counter];
    }
    set.label = name;
    set->words = words;
    set->members = counters;
    [device->sets addObject:set];
}

id<MTLDevice> stand_in_new_device(const char *options) {
    start_foundation();
    Device *device = [Device new];
    @autoreleasepool {
        snprintf(device->options, sizeof device->options, "%s", options);
        NSString *profile = option(device, "profile") ?: @"apple";
        bool is_amd = [profile isEqual:@"amd"], is_intel = [profile isEqual:@"intel"];
        bool has_counters = is_amd || option(device, "counters");
        device.label = [@"Stand-in " stringByAppendingString:profile];
        device->at_stages = [profile isEqual:@"apple"];
        device->at_boundaries = is_amd || is_intel;
        device->is_bare = [profile isEqual:@"bare"];
        device->is_reversed = [option(device, "order") isEqual:@"reverse"];
        device->writes_no_samples = [option(device, "samples") isEqual:@"zero"];
        device->has_early_vertices = [option(device, "vertex") isEqual:@"early"];
        device->period_ns = is_intel ? 1000.0 / 12 : 1;
        if (option(device, "period")) device->period_ns = [option(device, "period") doubleValue];
        device->late_ns = [option(device, "late") intValue] * 1000000ULL;
        device->live_limit = [option(device, "live") ?: @"32" intValue];
        if (device->at_stages || device->at_boundaries) {
            device->sets = [NSMutableArray new];
            if (has_counters || is_intel) {
                add_set(device, MTLCommonCounterSetStatistic, 8,
                        @"VertexInvocations ComputeKernelInvocations");
            }
            if (has_counters)
                add_set(device, MTLCommonCounterSetStageUtilization, 6, @"TotalCycles");
            add_set(device, MTLCommonCounterSetTimestamp, 1, @"Timestamp");
        }
    }
    device->committed = [NSMutableArray new];
    device->hung = [NSMutableArray new];
    /* Its thread keeps it for good, and takes none of the program's signals. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    start_thread(run_device, [device retain]);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return device;
}

void stand_in_hold(id<MTLDevice> any, bool is_held) {
    Device *device = (Device *)any;
    pthread_mutex_lock(&device->lock);
    device->is_held = is_held;
    if (!is_held) {
        [device->committed addObjectsFromArray:device->hung];
        [device->hung removeAllObjects];
    }
    pthread_cond_signal(&device->has_work);
    pthread_mutex_unlock(&device->lock);
}

size_t stand_in_live_sample_buffers(id<MTLDevice> device) { return ((Device *)device)->live; }
size_t stand_in_peak_sample_buffers(id<MTLDevice> device) { return ((Device *)device)->peak; }
