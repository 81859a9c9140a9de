//! A device set up for kernels that share one storage buffer and one push constant.

use std::ffi::CString;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use ash::prelude::VkResult;
use ash::{ext, vk};

use super::adapter::Adapter;
use super::commands::Commands;

type Destructor = Box<dyn FnOnce(&ash::Device) + Send>;

/// A device and the objects made through it, which all last until it is dropped.
pub struct Gpu {
    pub device: ash::Device,
    pub debug_utils: Option<ext::debug_utils::Device>,
    pub queue: vk::Queue,
    pub set_layout: vk::DescriptorSetLayout,
    pub layout: vk::PipelineLayout,
    pub set: vk::DescriptorSet,
    /// What the kernels work on.
    pub data: vk::Buffer,
    /// Where [`Commands::download`] copies it to.
    pub staging: vk::Buffer,
    staging_address: usize,
    staging_bytes: u64,
    fence: vk::Fence,
    destructors: Mutex<Vec<Destructor>>,
    pub adapter: Adapter,
}

impl Gpu {
    /// Takes over a device of `adapter`, and gives it a data buffer of `bytes`.
    pub fn new(adapter: Adapter, device: ash::Device, bytes: u64) -> Result<Self> {
        let mut gpu = Self {
            debug_utils: (adapter.has_debug_utils)
                .then(|| ext::debug_utils::Device::new(&adapter.instance, &device)),
            // SAFETY: the device was created with a queue of this family.
            queue: unsafe { device.get_device_queue(adapter.family, 0) },
            set_layout: Default::default(),
            layout: Default::default(),
            set: Default::default(),
            data: Default::default(),
            staging: Default::default(),
            staging_address: 0,
            staging_bytes: bytes,
            fence: Default::default(),
            destructors: Default::default(),
            device,
            adapter,
        };
        let usage = vk::BufferUsageFlags::empty();
        gpu.data = (gpu.buffer(bytes, usage, vk::MemoryPropertyFlags::DEVICE_LOCAL)?).0;
        let (staging, address) = gpu.mapped_buffer(bytes, usage)?;
        (gpu.staging, gpu.staging_address) = (staging, address.expose_provenance());
        // SAFETY: the device is alive.
        let fence = unsafe { gpu.device.create_fence(&Default::default(), None) };
        gpu.fence = gpu.own(fence, ash::Device::destroy_fence)?;
        gpu.bind_data()?;
        Ok(gpu)
    }

    /// Arranges for a newly created object to be destroyed before the device.
    pub fn own<T: Copy + Send + 'static>(
        &self,
        created: VkResult<T>,
        destroy: unsafe fn(&ash::Device, T, Option<&vk::AllocationCallbacks>),
    ) -> VkResult<T> {
        let object = created?;
        let mut destructors = (self.destructors.lock()).unwrap_or_else(PoisonError::into_inner);
        // SAFETY: `drop` runs this once, on an idle device, and newest object first.
        destructors.push(Box::new(move |device| unsafe { destroy(device, object, None) }));
        Ok(object)
    }

    /// Allocates memory that meets `needs` and has `properties`.
    pub fn memory(
        &self,
        needs: vk::MemoryRequirements,
        properties: vk::MemoryPropertyFlags,
        flags: vk::MemoryAllocateFlags,
    ) -> Result<vk::DeviceMemory> {
        let (instance, physical) = (&self.adapter.instance, self.adapter.physical);
        // SAFETY: the physical device is this instance's.
        let memory = unsafe { instance.get_physical_device_memory_properties(physical) };
        let (index, _) = ((0..).zip(memory.memory_types_as_slice()))
            .filter(|(index, _)| needs.memory_type_bits >> index & 1 == 1)
            .find(|(_, kind)| kind.property_flags.contains(properties))
            .context("the device has no suitable memory")?;
        let mut flags_info = vk::MemoryAllocateFlagsInfo::default().flags(flags);
        let mut info =
            vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
        if !flags.is_empty() {
            info = info.push_next(&mut flags_info);
        }
        // SAFETY: the size and type are the ones that the driver asked for.
        let allocated = unsafe { self.device.allocate_memory(&info, None) };
        Ok(self.own(allocated, ash::Device::free_memory)?)
    }

    fn buffer(
        &self,
        bytes: u64,
        usage: vk::BufferUsageFlags,
        properties: vk::MemoryPropertyFlags,
    ) -> Result<(vk::Buffer, vk::DeviceMemory)> {
        use vk::BufferUsageFlags as Usage;
        let usage = usage | Usage::STORAGE_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let flags = match usage.contains(Usage::SHADER_DEVICE_ADDRESS) {
            true => vk::MemoryAllocateFlags::DEVICE_ADDRESS,
            false => vk::MemoryAllocateFlags::empty(),
        };
        let info = vk::BufferCreateInfo::default().size(bytes).usage(usage);
        // SAFETY: the buffer is new, and is bound once to memory made for it.
        unsafe {
            let created = self.device.create_buffer(&info, None);
            let buffer = self.own(created, ash::Device::destroy_buffer)?;
            let needs = self.device.get_buffer_memory_requirements(buffer);
            let memory = self.memory(needs, properties, flags)?;
            self.device.bind_buffer_memory(buffer, memory, 0)?;
            Ok((buffer, memory))
        }
    }

    /// A buffer for storage, copies and `usage`, and its address on the host.
    pub fn mapped_buffer(
        &self,
        bytes: u64,
        usage: vk::BufferUsageFlags,
    ) -> Result<(vk::Buffer, *mut u32)> {
        use vk::MemoryPropertyFlags as Memory;
        let (buffer, memory) =
            self.buffer(bytes, usage, Memory::HOST_VISIBLE | Memory::HOST_COHERENT)?;
        // SAFETY: the memory is host-visible and not yet mapped.
        let address =
            unsafe { (self.device).map_memory(memory, 0, vk::WHOLE_SIZE, Default::default()) }?;
        Ok((buffer, address.cast()))
    }

    fn bind_data(&mut self) -> Result<()> {
        use ash::Device;
        let kind = vk::DescriptorType::STORAGE_BUFFER;
        let bindings = [vk::DescriptorSetLayoutBinding::default()
            .descriptor_type(kind)
            .descriptor_count(1)
            .stage_flags(vk::ShaderStageFlags::COMPUTE)];
        let sizes = [vk::DescriptorPoolSize::default().ty(kind).descriptor_count(1)];
        let buffers = [vk::DescriptorBufferInfo::default().buffer(self.data).range(vk::WHOLE_SIZE)];
        // SAFETY: each structure borrows what it points to, and every handle is this device's.
        unsafe {
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let created = self.device.create_descriptor_set_layout(&info, None);
            self.set_layout = self.own(created, Device::destroy_descriptor_set_layout)?;
            let set_layouts = [self.set_layout];

            let info = vk::PipelineLayoutCreateInfo::default()
                .set_layouts(&set_layouts)
                .push_constant_ranges(&[Commands::CONSTANT]);
            let created = self.device.create_pipeline_layout(&info, None);
            self.layout = self.own(created, Device::destroy_pipeline_layout)?;

            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            let created = self.device.create_descriptor_pool(&info, None);
            let info = vk::DescriptorSetAllocateInfo::default()
                .descriptor_pool(self.own(created, Device::destroy_descriptor_pool)?)
                .set_layouts(&set_layouts);
            self.set = self.device.allocate_descriptor_sets(&info)?[0];
            let write = vk::WriteDescriptorSet::default()
                .dst_set(self.set)
                .descriptor_type(kind)
                .buffer_info(&buffers);
            self.device.update_descriptor_sets(&[write], &[]);
        }
        Ok(())
    }

    /// Gives an object the name that tools show.
    pub fn name(&self, object: impl vk::Handle, name: &[u8]) -> Result<()> {
        let name = CString::new(name)?;
        let info =
            vk::DebugUtilsObjectNameInfoEXT::default().object_handle(object).object_name(&name);
        if let Some(debug_utils) = &self.debug_utils {
            // SAFETY: the extension is enabled, and the object is this device's.
            unsafe { debug_utils.set_debug_utils_object_name(&info) }?;
        }
        Ok(())
    }

    /// A shader module from SPIR-V.
    pub fn module(&self, code: &[u8]) -> Result<vk::ShaderModule> {
        let words = ash::util::read_spv(&mut std::io::Cursor::new(code))?;
        let info = vk::ShaderModuleCreateInfo::default().code(&words);
        // SAFETY: the code is a shader compiler's output.
        let created = unsafe { self.device.create_shader_module(&info, None) };
        Ok(self.own(created, ash::Device::destroy_shader_module)?)
    }

    /// A compute pipeline that the caller must destroy, or pass to [`Self::own`].
    pub fn pipeline(&self, stage: vk::PipelineShaderStageCreateInfo) -> VkResult<vk::Pipeline> {
        let info = vk::ComputePipelineCreateInfo::default()
            .stage(stage.stage(vk::ShaderStageFlags::COMPUTE))
            .layout(self.layout);
        // SAFETY: every kernel is written for the shared layout.
        let created =
            unsafe { (self.device).create_compute_pipelines(Default::default(), &[info], None) };
        created.map(|all| all[0]).map_err(|(_, error)| error)
    }

    /// A compute pipeline for one entry point of some SPIR-V.
    pub fn kernel(&self, code: &[u8], entry: &str, name: Option<&[u8]>) -> Result<vk::Pipeline> {
        let entry = CString::new(entry)?;
        let stage =
            vk::PipelineShaderStageCreateInfo::default().module(self.module(code)?).name(&entry);
        let pipeline = self.own(self.pipeline(stage), ash::Device::destroy_pipeline)?;
        if let Some(name) = name {
            self.name(pipeline, name)?;
        }
        Ok(pipeline)
    }

    /// A command buffer in a pool of its own, so that any one thread may record it.
    pub fn commands(&self, family: u32, level: vk::CommandBufferLevel) -> Result<Commands<'_>> {
        Commands::new(self, family, level)
    }

    /// Submits command buffers as one batch, and waits for them.
    pub fn run(&self, buffers: &[vk::CommandBuffer]) -> VkResult<()> {
        let batch = vk::SubmitInfo::default().command_buffers(buffers);
        // SAFETY: one thread submits, the buffers are executable, and the fence is unsignalled.
        unsafe {
            self.device.queue_submit(self.queue, &[batch], self.fence)?;
            self.device.wait_for_fences(&[self.fence], true, u64::MAX)?;
            self.device.reset_fences(&[self.fence])
        }
    }

    /// The first `words` of the staging buffer.
    pub fn downloaded(&self, words: usize) -> Vec<u32> {
        assert!(4 * words as u64 <= self.staging_bytes);
        let address = std::ptr::with_exposed_provenance(self.staging_address);
        // SAFETY: the range is mapped, and `run` has waited for whatever wrote it.
        unsafe { std::slice::from_raw_parts(address, words) }.to_vec()
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let destructors = (self.destructors.get_mut()).unwrap_or_else(PoisonError::into_inner);
        // SAFETY: nothing else uses the device now. A lost device counts as idle.
        unsafe {
            let _ = self.device.device_wait_idle();
            while let Some(destroy) = destructors.pop() {
                destroy(&self.device);
            }
            self.device.destroy_device(None);
        }
    }
}
