// Each worker has a command buffer, and a word of memory that its submissions fill.
#include "../../abuse/programs/with_vulkan.h"

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static VkBuffer words;
static uint32_t *mapped;
static struct {
    VkCommandBuffer commands;
    VkFence fence;
    uint32_t expected;
} workers[WORKERS];

static void start_gpu(void) {
    (void)close_gpu;
    open_gpu();
    VkDeviceMemory memory;
    VkBufferCreateInfo *buffer = NEW(VkBufferCreateInfo, BUFFER_CREATE_INFO, .size = 4 * WORKERS,
                                     .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT);
    OK(vkCreateBuffer(device, buffer, NULL, &words));
    VkMemoryAllocateInfo *page =
        NEW(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .allocationSize = 4096);
    OK(vkAllocateMemory(device, page, NULL, &memory));
    OK(vkBindBufferMemory(device, words, memory, 0));
    OK(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&mapped));
    for (int i = 0; i < WORKERS; i++) {
        VkCommandBufferAllocateInfo *one =
            NEW(VkCommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO, .commandBufferCount = 1);
        VkCommandPoolCreateInfo *reusable = NEW(VkCommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO);
        reusable->flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT;
        OK(vkCreateCommandPool(device, reusable, NULL, &one->commandPool));
        OK(vkAllocateCommandBuffers(device, one, &workers[i].commands));
        OK(vkCreateFence(device, NEW(VkFenceCreateInfo, FENCE_CREATE_INFO), NULL,
                         &workers[i].fence));
    }
    // This records the three ticks that `again` submits.
    submit(3);
    wait_for_gpu();
}

static void run(int i, VkCommandBuffer buffer) {
    VkSubmitInfo *batch =
        NEW(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &buffer);
    pthread_mutex_lock(&queue_lock);
    OK(vkQueueSubmit(queue, 1, batch, workers[i].fence));
    pthread_mutex_unlock(&queue_lock);
    OK(vkWaitForFences(device, 1, &workers[i].fence, 1, UINT64_MAX));
    OK(vkResetFences(device, 1, &workers[i].fence));
}

static void launch(int i, int count) {
    VkCommandBuffer buffer = workers[i].commands;
    VkPipelineStageFlags all = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkMemoryBarrier *writes =
        NEW(VkMemoryBarrier, MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
            .dstAccessMask = VK_ACCESS_MEMORY_WRITE_BIT);
    OK(vkBeginCommandBuffer(buffer, NEW(VkCommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO)));
    vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    while (count--) {
        vkCmdDispatch(buffer, 1, 1, 1);
        vkCmdPipelineBarrier(buffer, all, all, 0, 1, writes, 0, NULL, 0, NULL);
    }
    vkCmdFillBuffer(buffer, words, 4 * i, 4, ++workers[i].expected);
    OK(vkEndCommandBuffer(buffer));
    run(i, buffer);
    OK(mapped[i] != workers[i].expected);
}

static void again(int count) {
    while (count--) run(0, commands);
}

static void hold(int count) { abort(); }
static void release(void) { abort(); }
