/* The part of Metal's interface that the stand-in classes have: see StandIn.h. A test checks each
 * method and constant here against the objc2-metal bindings, so keep each to one line. */
#import <Foundation/Foundation.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    NSUInteger width, height, depth;
} MTLSize;
static inline MTLSize MTLSizeMake(NSUInteger width, NSUInteger height, NSUInteger depth) {
    return (MTLSize){width, height, depth};
}

#define MTLCounterDontSample ((NSUInteger) - 1)
#define MTLCounterErrorValue (~0ULL)

enum {
    MTLBarrierScopeBuffers = 1,
    MTLCaptureDestinationDeveloperTools = 1,
    MTLCaptureDestinationGPUTraceDocument = 2,
    MTLCaptureErrorNotSupported = 1,
    MTLCaptureErrorAlreadyCapturing = 2,
    MTLCaptureErrorInvalidDescriptor = 3,
    MTLCommandBufferErrorPageFault = 3,
    MTLCommandBufferErrorOptionEncoderExecutionStatus = 1,
    MTLCommandBufferStatusNotEnqueued = 0,
    MTLCommandBufferStatusCommitted = 2,
    MTLCommandBufferStatusCompleted = 4,
    MTLCommandBufferStatusError = 5,
    MTLCommandEncoderErrorStateCompleted = 1,
    MTLCommandEncoderErrorStatePending = 3,
    MTLCommandEncoderErrorStateFaulted = 4,
    MTLCounterSampleBufferErrorOutOfMemory = 0,
    MTLCounterSampleBufferErrorInvalid = 1,
    MTLCounterSamplingPointAtStageBoundary = 0,
    MTLCounterSamplingPointAtDrawBoundary = 1,
    MTLCounterSamplingPointAtDispatchBoundary = 2,
    MTLCounterSamplingPointAtBlitBoundary = 4,
    MTLDataTypeFloat3 = 5,
    MTLDataTypeShort = 37,
    MTLDataTypeBool = 53,
    MTLDispatchTypeSerial = 0,
    MTLDispatchTypeConcurrent = 1,
    MTLPrimitiveTypeTriangle = 3,
    MTLResourceUsageRead = 1,
    MTLStorageModeShared = 0,
    MTLStorageModePrivate = 2,
};

extern NSString *const MTLCommonCounterSetTimestamp;
extern NSString *const MTLCommandBufferEncoderInfoErrorKey;

@protocol MTLDevice
, MTLCommandQueue, MTLCommandBuffer;

@protocol MTLResource <NSObject>
@property(nonatomic, copy) NSString *label;
- (NSUInteger)allocatedSize;
- (void)makeAliasable;
@end

@protocol MTLBuffer <MTLResource>
- (void *)contents;
@end

@protocol MTLTexture <MTLResource>
@end

@interface MTLTextureDescriptor : NSObject {
    NSUInteger _width, _height;
}
@property(nonatomic) NSUInteger width;
@property(nonatomic) NSUInteger height;
@end

@interface MTLHeapDescriptor : NSObject {
    NSUInteger _size;
}
@property(nonatomic) NSUInteger size;
@end

@protocol MTLHeap <NSObject>
@property(nonatomic, copy) NSString *label;
- (NSUInteger)size;
- (id<MTLTexture>)newTextureWithDescriptor:(MTLTextureDescriptor *)descriptor
                                    offset:(NSUInteger)offset;
- (id<MTLBuffer>)newBufferWithLength:(NSUInteger)length options:(NSUInteger)options;
- (id<MTLTexture>)newTextureWithDescriptor:(MTLTextureDescriptor *)descriptor;
@end

@protocol MTLFence <NSObject>
@end

@protocol MTLDrawable <NSObject>
- (void)present;
@end

@interface MTLSharedEventListener : NSObject
@end

@protocol MTLSharedEvent <NSObject>
- (void)notifyListener:(MTLSharedEventListener *)listener
               atValue:(uint64_t)value
                 block:(void (^)(id, uint64_t))block;
@end

@protocol MTLFunction <NSObject>
- (NSString *)name;
@end

@interface MTLFunctionConstantValues : NSObject
- (void)setConstantValue:(const void *)value type:(NSUInteger)type atIndex:(NSUInteger)index;
- (void)setConstantValues:(const void *)values type:(NSUInteger)type withRange:(NSRange)range;
- (void)setConstantValue:(const void *)value type:(NSUInteger)type withName:(NSString *)name;
- (void)reset;
@end

@protocol MTLLibrary <NSObject>
- (id<MTLFunction>)newFunctionWithName:(NSString *)name
                        constantValues:(MTLFunctionConstantValues *)values
                                 error:(NSError **)error;
- (id<MTLFunction>)newFunctionWithName:(NSString *)name;
@end

@protocol MTLComputePipelineState <NSObject>
- (NSString *)label;
@end

@protocol MTLRenderPipelineState <NSObject>
- (NSString *)label;
@end

@interface MTLComputePipelineDescriptor : NSObject {
    id _label, _computeFunction;
}
@property(nonatomic, copy) NSString *label;
@property(nonatomic, retain) id<MTLFunction> computeFunction;
@end

@interface MTLRenderPipelineDescriptor : NSObject {
    id _label, _vertexFunction, _fragmentFunction;
}
@property(nonatomic, copy) NSString *label;
@property(nonatomic, retain) id<MTLFunction> vertexFunction;
@property(nonatomic, retain) id<MTLFunction> fragmentFunction;
@end

@protocol MTLCounterSet <NSObject>
- (NSString *)name;
- (NSArray *)counters;
@end

@protocol MTLCounterSampleBuffer <NSObject>
- (NSData *)resolveCounterRange:(NSRange)range;
@end

@interface MTLCounterSampleBufferDescriptor : NSObject {
    id _counterSet, _label;
    NSUInteger _storageMode, _sampleCount;
}
@property(nonatomic, retain) id<MTLCounterSet> counterSet;
@property(nonatomic, copy) NSString *label;
@property(nonatomic) NSUInteger storageMode;
@property(nonatomic) NSUInteger sampleCount;
@end

/* These three stand for what the four kinds of pass have each of their own. */
@interface StandInAttachment : NSObject {
@public
    id _sampleBuffer;
    NSUInteger _start, _endOfVertex, _startOfFragment, _end;
}
@property(nonatomic, retain) id<MTLCounterSampleBuffer> sampleBuffer;
@end

@interface StandInAttachments : NSObject {
@public
    Class _kind;
    StandInAttachment *_all[4];
}
- (id)objectAtIndexedSubscript:(NSUInteger)index;
- (void)setObject:(StandInAttachment *)attachment atIndexedSubscript:(NSUInteger)index;
@end

@interface StandInPass : NSObject <NSCopying> {
@public
    StandInAttachments *_attachments;
    NSUInteger _dispatchType;
}
- (StandInAttachments *)sampleBufferAttachments;
@end

@interface MTLComputePassSampleBufferAttachmentDescriptor : StandInAttachment
@property(nonatomic) NSUInteger startOfEncoderSampleIndex;
@property(nonatomic) NSUInteger endOfEncoderSampleIndex;
@end

@interface MTLRenderPassSampleBufferAttachmentDescriptor : StandInAttachment
@property(nonatomic) NSUInteger startOfVertexSampleIndex;
@property(nonatomic) NSUInteger endOfVertexSampleIndex;
@property(nonatomic) NSUInteger startOfFragmentSampleIndex;
@property(nonatomic) NSUInteger endOfFragmentSampleIndex;
@end

@interface MTLComputePassDescriptor : StandInPass
+ (MTLComputePassDescriptor *)computePassDescriptor;
@property(nonatomic) NSUInteger dispatchType;
@end

@interface MTLBlitPassDescriptor : StandInPass
+ (MTLBlitPassDescriptor *)blitPassDescriptor;
@end

@interface MTLRenderPassDescriptor : StandInPass
+ (MTLRenderPassDescriptor *)renderPassDescriptor;
@end

@interface MTLAccelerationStructurePassDescriptor : StandInPass
+ (MTLAccelerationStructurePassDescriptor *)accelerationStructurePassDescriptor;
@end

@protocol MTLCommandEncoder <NSObject>
@property(nonatomic, copy) NSString *label;
- (id<MTLDevice>)device;
- (void)pushDebugGroup:(NSString *)name;
- (void)popDebugGroup;
- (void)endEncoding;
@end

@protocol MTLComputeCommandEncoder <MTLCommandEncoder>
- (NSUInteger)dispatchType;
- (void)setComputePipelineState:(id<MTLComputePipelineState>)state;
- (void)setBuffer:(id<MTLBuffer>)buffer offset:(NSUInteger)offset atIndex:(NSUInteger)index;
- (void)setBuffers:(const id *)buffers offsets:(const NSUInteger *)offsets withRange:(NSRange)range;
- (void)setBufferOffset:(NSUInteger)offset atIndex:(NSUInteger)index;
- (void)setBytes:(const void *)bytes length:(NSUInteger)length atIndex:(NSUInteger)index;
- (void)setImageblockWidth:(NSUInteger)width height:(NSUInteger)height;
- (void)dispatchThreads:(MTLSize)threads threadsPerThreadgroup:(MTLSize)group;
- (void)dispatchThreadgroups:(MTLSize)groups threadsPerThreadgroup:(MTLSize)group;
- (void)dispatchThreadgroupsWithIndirectBuffer:(id<MTLBuffer>)buffer
                          indirectBufferOffset:(NSUInteger)offset
                         threadsPerThreadgroup:(MTLSize)group;
- (void)memoryBarrierWithScope:(NSUInteger)scope;
- (void)memoryBarrierWithResources:(const id *)resources count:(NSUInteger)count;
- (void)updateFence:(id<MTLFence>)fence;
- (void)waitForFence:(id<MTLFence>)fence;
- (void)sampleCountersInBuffer:(id<MTLCounterSampleBuffer>)buffer
                 atSampleIndex:(NSUInteger)index
                   withBarrier:(BOOL)barrier;
@end

@protocol MTLBlitCommandEncoder <MTLCommandEncoder>
- (void)fillBuffer:(id<MTLBuffer>)buffer range:(NSRange)range value:(uint8_t)value;
- (void)copyFromBuffer:(id<MTLBuffer>)source
          sourceOffset:(NSUInteger)from
              toBuffer:(id<MTLBuffer>)target
     destinationOffset:(NSUInteger)to
                  size:(NSUInteger)size;
- (void)sampleCountersInBuffer:(id<MTLCounterSampleBuffer>)buffer
                 atSampleIndex:(NSUInteger)index
                   withBarrier:(BOOL)barrier;
@end

@protocol MTLRenderCommandEncoder <MTLCommandEncoder>
- (void)setRenderPipelineState:(id<MTLRenderPipelineState>)state;
- (void)drawPrimitives:(NSUInteger)type vertexStart:(NSUInteger)start vertexCount:(NSUInteger)count;
- (void)drawPrimitives:(NSUInteger)type
           vertexStart:(NSUInteger)start
           vertexCount:(NSUInteger)count
         instanceCount:(NSUInteger)instances;
- (void)sampleCountersInBuffer:(id<MTLCounterSampleBuffer>)buffer
                 atSampleIndex:(NSUInteger)index
                   withBarrier:(BOOL)barrier;
@end

@protocol MTLParallelRenderCommandEncoder <MTLCommandEncoder>
- (id<MTLRenderCommandEncoder>)renderCommandEncoder;
@end

@protocol MTLAccelerationStructureCommandEncoder <MTLCommandEncoder>
- (void)buildAccelerationStructure:(id)structure
                        descriptor:(id)descriptor
                     scratchBuffer:(id<MTLBuffer>)scratch
               scratchBufferOffset:(NSUInteger)offset;
- (void)sampleCountersInBuffer:(id<MTLCounterSampleBuffer>)buffer
                 atSampleIndex:(NSUInteger)index
                   withBarrier:(BOOL)barrier;
@end

@interface MTLCommandBufferDescriptor : NSObject <NSCopying> {
    BOOL _retainedReferences;
    NSUInteger _errorOptions;
}
@property(nonatomic) BOOL retainedReferences;
@property(nonatomic) NSUInteger errorOptions;
@end

@protocol MTLCommandBuffer <NSObject>
@property(nonatomic, copy) NSString *label;
- (id<MTLDevice>)device;
- (id<MTLCommandQueue>)commandQueue;
- (BOOL)retainedReferences;
- (id<MTLComputeCommandEncoder>)computeCommandEncoder;
- (id<MTLComputeCommandEncoder>)computeCommandEncoderWithDispatchType:(NSUInteger)type;
- (id<MTLComputeCommandEncoder>)computeCommandEncoderWithDescriptor:
    (MTLComputePassDescriptor *)pass;
- (id<MTLBlitCommandEncoder>)blitCommandEncoder;
- (id<MTLBlitCommandEncoder>)blitCommandEncoderWithDescriptor:(MTLBlitPassDescriptor *)pass;
- (id<MTLRenderCommandEncoder>)renderCommandEncoderWithDescriptor:(MTLRenderPassDescriptor *)pass;
- (id<MTLParallelRenderCommandEncoder>)parallelRenderCommandEncoderWithDescriptor:
    (MTLRenderPassDescriptor *)pass;
- (id<MTLAccelerationStructureCommandEncoder>)accelerationStructureCommandEncoder;
- (id<MTLAccelerationStructureCommandEncoder>)accelerationStructureCommandEncoderWithDescriptor:
    (MTLAccelerationStructurePassDescriptor *)pass;
- (void)encodeSignalEvent:(id)event value:(uint64_t)value;
- (void)pushDebugGroup:(NSString *)name;
- (void)popDebugGroup;
- (void)presentDrawable:(id<MTLDrawable>)drawable;
- (void)addCompletedHandler:(void (^)(id<MTLCommandBuffer>))handler;
- (void)commit;
- (void)waitUntilCompleted;
- (NSUInteger)status;
- (NSError *)error;
- (double)GPUStartTime;
- (double)GPUEndTime;
@end

@protocol MTLCommandQueue <NSObject>
@property(nonatomic, copy) NSString *label;
- (id<MTLDevice>)device;
- (id<MTLCommandBuffer>)commandBuffer;
- (id<MTLCommandBuffer>)commandBufferWithUnretainedReferences;
- (id<MTLCommandBuffer>)commandBufferWithDescriptor:(MTLCommandBufferDescriptor *)descriptor;
@end

@protocol MTLDevice <NSObject>
- (NSString *)name;
- (uint64_t)registryID;
- (id<MTLCommandQueue>)newCommandQueue;
- (id<MTLCommandQueue>)newCommandQueueWithMaxCommandBufferCount:(NSUInteger)count;
- (id<MTLBuffer>)newBufferWithLength:(NSUInteger)length options:(NSUInteger)options;
- (id<MTLTexture>)newTextureWithDescriptor:(MTLTextureDescriptor *)descriptor;
- (id<MTLHeap>)newHeapWithDescriptor:(MTLHeapDescriptor *)descriptor;
- (id<MTLFence>)newFence;
- (id<MTLSharedEvent>)newSharedEvent;
- (id<MTLLibrary>)newLibraryWithSource:(NSString *)source
                               options:(id)options
                                 error:(NSError **)error;
- (id<MTLComputePipelineState>)newComputePipelineStateWithFunction:(id<MTLFunction>)function
                                                             error:(NSError **)error;
- (void)newComputePipelineStateWithFunction:(id<MTLFunction>)function
                          completionHandler:
                              (void (^)(id<MTLComputePipelineState>, NSError *))handler;
- (id<MTLComputePipelineState>)newComputePipelineStateWithDescriptor:
                                   (MTLComputePipelineDescriptor *)descriptor
                                                             options:(NSUInteger)options
                                                          reflection:(id *)reflection
                                                               error:(NSError **)error;
- (id<MTLRenderPipelineState>)newRenderPipelineStateWithDescriptor:
                                  (MTLRenderPipelineDescriptor *)descriptor
                                                             error:(NSError **)error;
- (NSArray *)counterSets;
- (BOOL)supportsCounterSampling:(NSUInteger)point;
- (id<MTLCounterSampleBuffer>)newCounterSampleBufferWithDescriptor:
                                  (MTLCounterSampleBufferDescriptor *)descriptor
                                                             error:(NSError **)error;
- (void)sampleTimestamps:(uint64_t *)host gpuTimestamp:(uint64_t *)ticks;
@end

id<MTLDevice> MTLCreateSystemDefaultDevice(void) NS_RETURNS_RETAINED;
NSArray *MTLCopyAllDevices(void) NS_RETURNS_RETAINED;

@protocol MTLCaptureScope <NSObject>
@property(nonatomic, copy) NSString *label;
- (void)beginScope;
- (void)endScope;
@end

@interface MTLCaptureDescriptor : NSObject {
    id _captureObject, _outputURL;
    NSInteger _destination;
}
@property(nonatomic, retain) id captureObject;
@property(nonatomic) NSInteger destination;
@property(nonatomic, copy) NSURL *outputURL;
@end

@interface MTLCaptureManager : NSObject {
    id _defaultCaptureScope;
}
+ (MTLCaptureManager *)sharedCaptureManager;
@property(retain) id<MTLCaptureScope> defaultCaptureScope;
- (id<MTLCaptureScope>)newCaptureScopeWithDevice:(id<MTLDevice>)device;
- (BOOL)supportsDestination:(NSInteger)destination;
- (BOOL)startCaptureWithDescriptor:(MTLCaptureDescriptor *)descriptor error:(NSError **)error;
- (void)stopCapture;
- (BOOL)isCapturing;
@end

/* QuartzCore's, which is no part of the bindings. */
@interface CAMetalLayer : NSObject
- (id<MTLDrawable>)nextDrawable;
@end

#ifdef __cplusplus
}
#endif
