/* An ordinary Metal program, which knows nothing of warpglass. Its argument names a scenario. */
#import <Metal/Metal.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

static id<MTLDevice> device;
static id<MTLCommandQueue> queue;
static id<MTLBuffer> totals;
static id<MTLComputePipelineState> blur, sharpen;

static id<MTLFunction> function(NSString *name) {
    NSString *source = [NSString stringWithFormat:@"kernel void %@() {}", name];
    return [[device newLibraryWithSource:source options:nil error:NULL] newFunctionWithName:name];
}

static id<MTLComputePipelineState> kernel(NSString *name) {
    return [device newComputePipelineStateWithFunction:function(name) error:NULL];
}

static MTLSize line(NSUInteger length) { return MTLSizeMake(length, 1, 1); }

static void launch(id<MTLComputeCommandEncoder> encoder, id<MTLComputePipelineState> pipeline,
                   NSUInteger threads) {
    [encoder setComputePipelineState:pipeline];
    [encoder dispatchThreads:line(threads) threadsPerThreadgroup:line(64)];
}

static void encode(id<MTLCommandBuffer> commands, id<MTLComputePipelineState> pipeline,
                   NSUInteger threads) {
    id<MTLComputeCommandEncoder> encoder = [commands computeCommandEncoder];
    [encoder setBuffer:totals offset:0 atIndex:0];
    launch(encoder, pipeline, threads);
    [encoder endEncoding];
}

static void finish(id<MTLCommandBuffer> commands) {
    [commands commit];
    [commands waitUntilCompleted];
}

static void run_alone(id<MTLComputePipelineState> pipeline, NSUInteger threads) {
    @autoreleasepool {
        id<MTLCommandBuffer> commands = [queue commandBuffer];
        encode(commands, pipeline, threads);
        finish(commands);
    }
}

/* Five frames with every kind of encoder. */
static void frames(void) {
    MTLRenderPipelineDescriptor *recipe = [MTLRenderPipelineDescriptor new];
    recipe.vertexFunction = function(@"corners");
    recipe.fragmentFunction = function(@"shade");
    id<MTLRenderPipelineState> sky = [device newRenderPipelineStateWithDescriptor:recipe
                                                                            error:NULL];
    id<MTLComputePipelineState> reduce = kernel(@"reduce"), scan = kernel(@"scan");
    id<MTLBuffer> scratch = [device newBufferWithLength:16384 options:0];
    MTLRenderPassDescriptor *pass = [MTLRenderPassDescriptor renderPassDescriptor];
    CAMetalLayer *layer = [CAMetalLayer new];

    for (int frame = 0; frame < 5; frame++) @autoreleasepool {
            id<MTLCommandBuffer> commands = [queue commandBuffer];
            [commands pushDebugGroup:@"post"];
            encode(commands, blur, 10000);

            id<MTLComputeCommandEncoder> encoder =
                [commands computeCommandEncoderWithDispatchType:MTLDispatchTypeConcurrent];
            encoder.label = @"edges";
            launch(encoder, sharpen, 2000);
            [encoder dispatchThreadgroups:MTLSizeMake(10, 5, 1)
                    threadsPerThreadgroup:MTLSizeMake(10, 6, 1)];
            [encoder endEncoding];
            [commands popDebugGroup];

            encoder = [commands computeCommandEncoderWithDescriptor:[MTLComputePassDescriptor
                                                                        computePassDescriptor]];
            launch(encoder, reduce, 3000);
            [encoder pushDebugGroup:@"inner"];
            launch(encoder, scan, 4000);
            [encoder popDebugGroup];
            [encoder endEncoding];

            id<MTLBlitCommandEncoder> blit = [commands blitCommandEncoder];
            [blit copyFromBuffer:scratch
                     sourceOffset:0
                         toBuffer:scratch
                destinationOffset:8192
                             size:8000];
            [blit endEncoding];

            id<MTLAccelerationStructureCommandEncoder> builder =
                [commands accelerationStructureCommandEncoder];
            [builder buildAccelerationStructure:nil
                                     descriptor:nil
                                  scratchBuffer:scratch
                            scratchBufferOffset:0];
            [builder endEncoding];

            id<MTLRenderCommandEncoder> painter =
                [commands renderCommandEncoderWithDescriptor:pass];
            painter.label = @"sky";
            [painter setRenderPipelineState:sky];
            [painter drawPrimitives:MTLPrimitiveTypeTriangle vertexStart:0 vertexCount:300];
            [painter drawPrimitives:MTLPrimitiveTypeTriangle
                        vertexStart:0
                        vertexCount:100
                      instanceCount:3];
            [painter endEncoding];
            [commands presentDrawable:[layer nextDrawable]];
            finish(commands);
        }
    if ([[[pass sampleBufferAttachments] objectAtIndexedSubscript:0] sampleBuffer])
        puts("our descriptor was changed");
}

static void *paint(void *encoder) {
    @autoreleasepool {
        MTLRenderPipelineDescriptor *recipe = [MTLRenderPipelineDescriptor new];
        recipe.vertexFunction = function(@"corners");
        recipe.label = @"leaves";
        [(id)encoder setRenderPipelineState:[device newRenderPipelineStateWithDescriptor:recipe
                                                                                   error:NULL]];
        [(id)encoder drawPrimitives:MTLPrimitiveTypeTriangle vertexStart:0 vertexCount:50];
        [(id)encoder endEncoding];
    }
    return NULL;
}

/* Less usual ways to the same ends. */
static void detours(void) {
    static void *volatile later;
    [device
        newComputePipelineStateWithFunction:function(@"promised")
                          completionHandler:^(id<MTLComputePipelineState> made, NSError *error) {
                              later = [made retain];
                          }];
    while (!later) usleep(1000);
    id<MTLBuffer> groups = [device newBufferWithLength:12 options:0];
    memcpy([groups contents], (uint32_t[]) { 2, 3, 1 }, 12);

    id<MTLCommandBuffer> commands = [queue commandBufferWithUnretainedReferences];
    printf("retains: %d\n", [commands retainedReferences]);
    id<MTLComputeCommandEncoder> encoder =
        [commands computeCommandEncoderWithDispatchType:MTLDispatchTypeConcurrent];
    printf("dispatch type: %d\n", (int)[encoder dispatchType]);
    [encoder setComputePipelineState:(id)later];
    [encoder dispatchThreadgroupsWithIndirectBuffer:groups
                               indirectBufferOffset:0
                              threadsPerThreadgroup:line(100)];
    [encoder endEncoding];

    id<MTLParallelRenderCommandEncoder> parallel = [commands
        parallelRenderCommandEncoderWithDescriptor:[MTLRenderPassDescriptor renderPassDescriptor]];
    for (int part = 0; part < 2; part++) {
        pthread_t thread;
        pthread_create(&thread, NULL, paint, [parallel renderCommandEncoder]);
        pthread_join(thread, NULL);
    }
    [parallel endEncoding];
    finish(commands);
    [[[CAMetalLayer new] nextDrawable] present];
}

/* Work for which the GPU gives no time, between work for which it does. */
static void mishaps(void) {
    for (int round = 0; round < 100; round++) @autoreleasepool {
            encode([queue commandBuffer], sharpen, 1);
        }
    run_alone(blur, 1000);
    usleep(60000);
    id<MTLCommandBuffer> commands = [queue commandBuffer];
    [[commands computeCommandEncoder] endEncoding];
    encode(commands, kernel(@"zero"), 1);
    encode(commands, kernel(@"error_value"), 1);
    finish(commands);

    commands = [queue commandBuffer];
    encode(commands, kernel(@"before"), 1);
    encode(commands, kernel(@"fault"), 1);
    id<MTLComputeCommandEncoder> encoder = [commands computeCommandEncoder];
    encoder.label = @"tidy up";
    launch(encoder, kernel(@"after"), 1);
    [encoder endEncoding];
    finish(commands);
    printf("status: %d\n", (int)[commands status]);

    commands = [queue commandBuffer];
    encode(commands, kernel(@"hang"), 1);
    [commands commit];
    run_alone(blur, 1000);
}

static void stuck(void) {
    id<MTLCommandBuffer> commands = [queue commandBuffer];
    encode(commands, kernel(@"hang"), 1);
    [commands commit];
    printf("committed\n");
    fflush(stdout);
    pause();
}

static void *worker(void *number) {
    for (int round = 0; round < 100; round++) @autoreleasepool {
            id<MTLCommandBuffer> commands = [queue commandBuffer];
            for (int index = 0; index < 10; index++)
                encode(commands, blur, 100 + (uintptr_t)number);
            [commands commit];
        }
    return NULL;
}

/* The program exits with work in flight. */
static void threads(void) {
    pthread_t all[8];
    for (uintptr_t index = 0; index < 8; index++)
        pthread_create(&all[index], NULL, worker, (void *)index);
    for (int index = 0; index < 8; index++) pthread_join(all[index], NULL);
    exit(0);
}

/* Each dispatch depends on what was set long before it. */
static void bindings(void) {
    id<MTLBuffer> factor = [device newBufferWithLength:4 options:0];
    *(uint32_t *)[factor contents] = 7;
    id<MTLCommandBuffer> commands = [queue commandBuffer];
    id<MTLComputeCommandEncoder> encoder = [commands computeCommandEncoder];
    encoder.label = @"chain";
    [encoder pushDebugGroup:@"links"];
    uint32_t three = 3;
    [encoder setBytes:&three length:4 atIndex:1];
    three = 0;
    [encoder setBuffer:totals offset:0 atIndex:0];
    launch(encoder, blur, 100);
    [encoder setBufferOffset:4 atIndex:0];
    [encoder memoryBarrierWithScope:MTLBarrierScopeBuffers];
    [encoder dispatchThreads:line(200) threadsPerThreadgroup:line(64)];
    [encoder dispatchThreads:line(300) threadsPerThreadgroup:line(64)];
    [encoder popDebugGroup];
    [encoder setBuffers:(id[]){totals, factor}
                offsets:(NSUInteger[]){8, 0}
              withRange:NSMakeRange(0, 2)];
    launch(encoder, sharpen, 400);
    printf("label: %s\n", [encoder.label UTF8String]);
    [encoder endEncoding];

    encoder = [commands computeCommandEncoder];
    launch(encoder, kernel(@"first"), 10);
    [encoder setImageblockWidth:8 height:8];
    launch(encoder, kernel(@"second"), 20);
    [encoder endEncoding];
    finish(commands);
}

/* As MLX does: buffers are untracked, and an encoder names its fences after its dispatches. */
static void late_fences(void) {
    totals = [device newBufferWithLength:12 options:1 << 8];
    id<MTLFence> previous = nil;
    for (int round = 0; round < 3; round++) {
        id<MTLCommandBuffer> commands = [queue commandBufferWithUnretainedReferences];
        id<MTLComputeCommandEncoder> encoder =
            [commands computeCommandEncoderWithDispatchType:MTLDispatchTypeConcurrent];
        [encoder setBuffer:totals offset:0 atIndex:0];
        launch(encoder, blur, 100);
        [encoder memoryBarrierWithResources:(id[]){totals} count:1];
        launch(encoder, sharpen, 200);
        if (round == 2) [encoder setImageblockWidth:8 height:8];
        if (previous) [encoder waitForFence:previous];
        [encoder updateFence:previous = [device newFence]];
        [encoder endEncoding];
        [commands commit];
        if (round == 2) [commands waitUntilCompleted];
    }
}

@protocol Unlisted
- (id<MTLComputePipelineState>)newComputePipelineStateWithDescriptor:(id)descriptor
                                                               error:(NSError **)error;
@end

/* Pipelines made as metal-rs makes them, and as llama.cpp does. */
static void pipelines(void) {
    MTLComputePipelineDescriptor *recipe = [MTLComputePipelineDescriptor new];
    recipe.computeFunction = function(@"unlisted");
    run_alone([(id<Unlisted>)device newComputePipelineStateWithDescriptor:recipe error:NULL], 10);

    id<MTLLibrary> library = [device newLibraryWithSource:@"kernel void unary() {}"
                                                  options:nil
                                                    error:NULL];
    MTLFunctionConstantValues *values = [MTLFunctionConstantValues new];
    for (short operation = 1; operation <= 3; operation++) {
        if (operation == 3) {
            [values reset];
            [values setConstantValues:(float[]){1, 2, 3, 0, 4, 5, 6, 0}
                                 type:MTLDataTypeFloat3
                            withRange:NSMakeRange(9, 2)];
        } else {
            [values setConstantValue:&(bool){true} type:MTLDataTypeBool withName:@"fast"];
            [values setConstantValue:&operation type:MTLDataTypeShort atIndex:1200];
        }
        id<MTLFunction> specialised = [library newFunctionWithName:@"unary"
                                                    constantValues:values
                                                             error:NULL];
        run_alone([device newComputePipelineStateWithFunction:specialised error:NULL],
                  100 * operation);
        [specialised release];
    }
    [values release];
}

/* Two encoders of many kernels, which differ only in one that sorts late and does little. */
static void long_encoders(void) {
    for (NSString *last in [NSArray arrayWithObjects:@"y", @"z", nil]) {
        id<MTLCommandBuffer> commands = [queue commandBuffer];
        id<MTLComputeCommandEncoder> encoder = [commands computeCommandEncoder];
        for (NSString *name in [NSArray arrayWithObjects:@"a", @"b", @"c", @"d", last, nil])
            launch(encoder, kernel(name), 10);
        launch(encoder, kernel(@"matmul"), 5000);
        [encoder endEncoding];
        finish(commands);
    }
}

/* Its handler is registered before Metal is first used, so it runs after a profiler's. */
static bool works_at_exit;
static void last_handler(void) {
    if (works_at_exit) run_alone(sharpen, 200);
}
static void work_at_exit(void) { run_alone(blur, 100), works_at_exit = true; }
static void abrupt_exit(void) { run_alone(blur, 100), run_alone(sharpen, 200), _exit(0); }

/* As under MoltenVK: the process has a Vulkan device, and its work arrives at Metal. */
static void under_vulkan(void) {
    void *loader = dlopen("libvulkan.so.1", RTLD_NOW);
#define VULKAN(name) ((PFN_##name)dlsym(loader, #name))
    VkInstance instance;
    VkPhysicalDevice gpu;
    VkDevice made;
    VkDeviceQueueCreateInfo one = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1,
                                   .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &one};
    if (VULKAN(vkCreateInstance)(&(VkInstanceCreateInfo){VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO},
                                 NULL, &instance))
        abort();
    VULKAN(vkEnumeratePhysicalDevices)(instance, &(uint32_t){1}, &gpu);
    if (VULKAN(vkCreateDevice)(gpu, &info, NULL, &made)) abort();
    run_alone(blur, 100);
    [[device newBufferWithLength:1 << 20 options:0] release];
    VULKAN(vkDestroyDevice)(made, NULL);
}

/* Ten frames of two command buffers. Each dispatch's size says which frame it is in. */
static void numbered(void) {
    CAMetalLayer *layer = [CAMetalLayer new];
    for (int frame = 1; frame <= 10; frame++) @autoreleasepool {
            id<MTLCommandBuffer> commands = [queue commandBuffer];
            [commands pushDebugGroup:@"filter"];
            encode(commands, blur, frame);
            [commands popDebugGroup];
            finish(commands);
            commands = [queue commandBuffer];
            encode(commands, sharpen, 100 + frame);
            [commands presentDrawable:[layer nextDrawable]];
            finish(commands);
        }
    id<MTLCaptureScope> scope = [[MTLCaptureManager sharedCaptureManager] defaultCaptureScope];
    extern size_t stand_in_scope_count(id);
    if (scope)
        printf("scope: %s, ended %zu times\n", [scope.label UTF8String],
               stand_in_scope_count(scope));
}

/* One kernel is slow. It runs until the program has been captured. */
static void slow(void) {
    for (int round = 0; round < 6000 && access("trace.gputrace/commands.txt", F_OK); round++) {
        run_alone(blur, 10);
        run_alone(sharpen, 2000000);
        usleep(5000);
    }
}

static void already_capturing(void) {
    MTLCaptureDescriptor *descriptor = [MTLCaptureDescriptor new];
    descriptor.captureObject = device;
    descriptor.destination = MTLCaptureDestinationGPUTraceDocument;
    descriptor.outputURL = [NSURL fileURLWithPath:@"own.gputrace"];
    [[MTLCaptureManager sharedCaptureManager] startCaptureWithDescriptor:descriptor error:NULL];
    run_alone(blur, 1);
    [[MTLCaptureManager sharedCaptureManager] stopCapture];
}

/* In MiB: 8 that pass, a heap of 16 whose parts are reused, and one texture that leaks in each frame. */
static void memory(void) {
    id<MTLBuffer> staging = [device newBufferWithLength:8 << 20 options:0];
    staging.label = @"staging";
    [staging release];

    MTLHeapDescriptor *wanted = [MTLHeapDescriptor new];
    wanted.size = 16 << 20;
    id<MTLHeap> heap = [device newHeapWithDescriptor:wanted];
    heap.label = @"pool";
    id<MTLBuffer> early = [heap newBufferWithLength:12 << 20 options:0];
    early.label = @"early";
    if ([heap newBufferWithLength:10 << 20 options:0]) abort();
    [early makeAliasable];
    [heap newBufferWithLength:10 << 20 options:0].label = @"late";
    MTLTextureDescriptor *square = [MTLTextureDescriptor new];
    square.width = square.height = 512;
    id<MTLTexture> shadow = [heap newTextureWithDescriptor:square];
    shadow.label = @"shadow";
    [shadow release];

    wanted.size = 4 << 20;
    id<MTLHeap> placed = [device newHeapWithDescriptor:wanted];
    for (int i = 0; i < 3; i++)
        [placed newTextureWithDescriptor:square offset:0].label = @"aliased";

    CAMetalLayer *layer = [CAMetalLayer new];
    for (int frame = 0; frame < 30; frame++) @autoreleasepool {
            [device newTextureWithDescriptor:square].label =
                [NSString stringWithFormat:@"decal %d", frame];
            id<MTLCommandBuffer> commands = [queue commandBuffer];
            encode(commands, blur, 1000000);
            [commands presentDrawable:[layer nextDrawable]];
            finish(commands);
        }
    if ([device newBufferWithLength:2ul << 30 options:0]) abort();
}

int main(int count, char **arguments) {
#define SCENARIO(name) \
    if (!strcmp(arguments[1], #name)) name()
    @autoreleasepool {
        atexit(last_handler);
        device = strcmp(arguments[1], "detours") ? MTLCreateSystemDefaultDevice()
                                                 : [MTLCopyAllDevices() lastObject];
        queue = [device newCommandQueue];
        queue.label = @"main queue";
        totals = [device newBufferWithLength:12 options:0];
        blur = kernel(@"blur");
        sharpen = kernel(@"sharpen");
        SCENARIO(frames);
        SCENARIO(detours);
        SCENARIO(mishaps);
        SCENARIO(stuck);
        SCENARIO(threads);
        SCENARIO(bindings);
        SCENARIO(late_fences);
        SCENARIO(pipelines);
        SCENARIO(long_encoders);
        SCENARIO(work_at_exit);
        SCENARIO(abrupt_exit);
        SCENARIO(under_vulkan);
        SCENARIO(numbered);
        SCENARIO(slow);
        SCENARIO(memory);
        SCENARIO(already_capturing);
        uint32_t *words = [totals contents];
        printf("totals: %u %u %u\n", words[0], words[1], words[2]);
    }
}
