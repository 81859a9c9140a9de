/* Buffers, textures and heaps. A texel has four bytes, and the device refuses more than 1 GiB. */
#import "internal.h"

@implementation MTLTextureDescriptor
@synthesize width = _width, height = _height;
@end

@implementation MTLHeapDescriptor
@synthesize size = _size;
@end

@implementation Resource
- (NSUInteger)allocatedSize {
    return length;
}
- (void)makeAliasable {
    if (heap && !is_aliasable) heap->used -= length;
    is_aliasable = true;
}
- (void)dealloc {
    if (heap && !is_aliasable) heap->used -= length;
    [heap autorelease];
    [super dealloc];
}
@end

@implementation Buffer
- (void *)contents {
    return bytes;
}
- (void)dealloc {
    free(bytes);
    [super dealloc];
}
@end

@interface Texture : Resource <MTLTexture>
@end

@implementation Texture
@end

static id new_resource(Class class, Heap *heap, NSUInteger length) {
    if (length > (heap ? heap->size - heap->used : 1 << 30)) return nil;
    Resource *resource = [class new];
    resource->heap = [heap retain];
    resource->length = length;
    if (heap) heap->used += length;
    return resource;
}

id<MTLBuffer> new_buffer(Heap *heap, NSUInteger length, NSUInteger options) {
    Buffer *buffer = new_resource([Buffer class], heap, length);
    if (!buffer) return nil;
    buffer->bytes = calloc(length, 1);
    buffer->is_untracked = options & 1 << 8;
    return buffer;
}

id<MTLTexture> new_texture(Heap *heap, MTLTextureDescriptor *descriptor) {
    return new_resource([Texture class], heap, descriptor.width * descriptor.height * 4);
}

@implementation Heap
- (NSUInteger)size {
    return size;
}
- (id<MTLBuffer>)newBufferWithLength:(NSUInteger)length options:(NSUInteger)options {
    return new_buffer(self, length, options);
}
- (id<MTLTexture>)newTextureWithDescriptor:(MTLTextureDescriptor *)descriptor {
    return new_texture(self, descriptor);
}
- (id<MTLTexture>)newTextureWithDescriptor:(MTLTextureDescriptor *)descriptor
                                    offset:(NSUInteger)offset {
    return new_texture(nil, descriptor);
}
@end
