/* Makes one Vulkan fill in ANGLE's name. As a library, it has the function by which ANGLE is known. */
#include <vulkan/vulkan.h>

void EGL_GetProcAddress(void) {}

#define INFO(Type, TYPE, ...) &(Vk##Type##Info){VK_STRUCTURE_TYPE_##TYPE##_INFO, __VA_ARGS__}

int main(void) {
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice device;
    VkQueue queue;
    VkBuffer buffer;
    VkDeviceMemory memory;
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkApplicationInfo *angle = INFO(Application, APPLICATION, .pEngineName = "ANGLE");
    vkCreateInstance(INFO(InstanceCreate, INSTANCE_CREATE, .pApplicationInfo = angle), 0,
                     &instance);
    vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical);
    VkDeviceQueueCreateInfo *queues = INFO(DeviceQueueCreate, DEVICE_QUEUE_CREATE, .queueCount = 1,
                                           .pQueuePriorities = &(float){1});
    vkCreateDevice(
        physical,
        INFO(DeviceCreate, DEVICE_CREATE, .queueCreateInfoCount = 1, .pQueueCreateInfos = queues),
        0, &device);
    vkGetDeviceQueue(device, 0, 0, &queue);
    vkCreateBuffer(
        device,
        INFO(BufferCreate, BUFFER_CREATE, .size = 256, .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT),
        0, &buffer);
    vkAllocateMemory(device, INFO(MemoryAllocate, MEMORY_ALLOCATE, .allocationSize = 4096), 0,
                     &memory);
    vkBindBufferMemory(device, buffer, memory, 0);
    vkCreateCommandPool(device, INFO(CommandPoolCreate, COMMAND_POOL_CREATE), 0, &pool);
    vkAllocateCommandBuffers(device,
                             INFO(CommandBufferAllocate, COMMAND_BUFFER_ALLOCATE,
                                  .commandPool = pool, .commandBufferCount = 1),
                             &commands);
    vkBeginCommandBuffer(commands, INFO(CommandBufferBegin, COMMAND_BUFFER_BEGIN));
    vkCmdFillBuffer(commands, buffer, 0, 256, 0);
    vkEndCommandBuffer(commands);
    vkQueueSubmit(queue, 1,
                  INFO(Submit, SUBMIT, .commandBufferCount = 1, .pCommandBuffers = &commands), 0);
    return vkQueueWaitIdle(queue);
}
