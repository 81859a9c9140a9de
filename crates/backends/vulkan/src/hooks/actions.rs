//! Action commands. Parameters that we only pass on are declared by size: `u64` for handles, addresses
//! and sizes, `u32` for counts, flags and enums, `Data` for pointers.

use crate::array;
use crate::newer::{AddressRange, CopyMemoryImageInfo, CopyMemoryInfo};
use crate::profiler::Profiler;
use crate::recording::BindPoint::{Compute, Graphics, Rays};
use crate::recording::Work;
use ash::vk::{self, CommandBuffer, Handle};
use warpglass_trace::Kind;

type Data = *const std::ffi::c_void;

/// Each entry gives the kind, the bind point whose shaders run if any do, and the size.
macro_rules! actions {
    ($profiler:ident; $($names:tt ($($parameter:ident: $type:ty),*) => $kind:ident, $point:expr, $work:expr;)*) => {
        hooks! { actions; $(
            $names (buffer: CommandBuffer $(, $parameter: $type)*) -> () = |device, next, name| {
                let is_noted = device.with(|$profiler| $profiler.recorder(buffer)?.note_plain_command(Kind::$kind, $point, || $work));
                if is_noted.flatten().is_some() {
                    return next(buffer $(, $parameter)*);
                }
                out_of_line(move || {
                    let recorder = device.with(|profiler| {
                        let mut recorder = profiler.recorder(buffer)?;
                        recorder.before_command(Kind::$kind, $point);
                        Some(recorder)
                    });
                    if let (None, Some(Compute)) = (&recorder, $point) {
                        super::clocked::retire_timed_copy(device, buffer, false);
                    }
                    next(buffer $(, $parameter)*);
                    if let Some(Some(mut recorder)) = recorder {
                        device.with(|#[allow(unused_variables)] $profiler| recorder.after_command(Kind::$kind, name, $point, $work));
                    }
                });
            };
        )* }
    };
}

/// Keeps `work` from crowding the registers of the usual case.
#[inline(never)]
fn out_of_line(work: impl FnOnce()) {
    work();
}

fn draw(vertices: u32, instances: u32) -> Work {
    Work::Grid([vertices, instances, 1], u64::from(vertices) * u64::from(instances))
}

/// # Safety
/// `first` is the first of `count` structures, `stride` bytes apart, whose second word is a count.
unsafe fn multi_draw(first: *const u32, count: u32, stride: u32, instances: u32) -> Work {
    let vertices: u64 = (0..count as usize)
        .map(|index| {
            // SAFETY: as the caller promises.
            u64::from(unsafe { first.byte_add(index * stride as usize).add(1).read_unaligned() })
        })
        .sum();
    let each = vertices.checked_div(count.into()).unwrap_or(0) as u32;
    Work::Grid([each, instances, count], vertices.saturating_mul(instances.into()))
}

fn rays(size: [u32; 3]) -> Work {
    Work::Grid(size, size.into_iter().map(u64::from).fold(1, u64::saturating_mul))
}

fn bytes(sizes: impl Iterator<Item = Option<u64>>) -> Work {
    sizes.sum::<Option<u64>>().map_or(Work::Unknown, Work::Bytes)
}

/// The regions of any of the copies between an image and something else.
macro_rules! texels {
    ($profiler:ident, $image:expr, $regions:expr, $count:expr, $extent:ident, $subresource:ident) => {
        image_bytes(
            $profiler,
            $image,
            array($regions, $count)
                .iter()
                .map(|region| (region.$extent, region.$subresource.layer_count)),
        )
    };
}

fn image_bytes(
    profiler: &Profiler,
    image: vk::Image,
    regions: impl Iterator<Item = (vk::Extent3D, u32)>,
) -> Work {
    let block = profiler.images.get(image.as_raw());
    bytes(regions.map(|(extent, layers)| block?.bytes(extent, layers)))
}

const UNKNOWN: Work = Work::Unknown;

actions! { profiler;
    [vkCmdDispatch] (x: u32, y: u32, z: u32) => Dispatch, Some(Compute), Work::Groups([x, y, z]);
    [vkCmdDispatchBase vkCmdDispatchBaseKHR] (a: u32, b: u32, c: u32, x: u32, y: u32, z: u32) => Dispatch, Some(Compute), Work::Groups([x, y, z]);
    [vkCmdDispatchIndirect] (a: u64, b: u64) => Dispatch, Some(Compute), UNKNOWN;
    [vkCmdDispatchIndirect2KHR] (a: Data) => Dispatch, Some(Compute), UNKNOWN;
    [vkCmdDispatchTileQCOM] (a: Data) => Dispatch, Some(Compute), UNKNOWN;
    [vkCmdSubpassShadingHUAWEI] () => Dispatch, None, UNKNOWN;
    [vkCmdCuLaunchKernelNVX] (a: Data) => Dispatch, None, UNKNOWN;
    [vkCmdCudaLaunchKernelNV] (a: Data) => Dispatch, None, UNKNOWN;
    [vkCmdDispatchDataGraphARM] (a: u64, b: Data) => Dispatch, None, UNKNOWN;
    [vkCmdDispatchGraphAMDX] (a: u64, b: u64, c: Data) => Dispatch, None, UNKNOWN;
    [vkCmdDispatchGraphIndirectAMDX] (a: u64, b: u64, c: Data) => Dispatch, None, UNKNOWN;
    [vkCmdDispatchGraphIndirectCountAMDX] (a: u64, b: u64, c: u64) => Dispatch, None, UNKNOWN;

    [vkCmdTraceRaysKHR] (a: Data, b: Data, c: Data, d: Data, x: u32, y: u32, z: u32) => Dispatch, Some(Rays), rays([x, y, z]);
    [vkCmdTraceRaysNV] (a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64, x: u32, y: u32, z: u32)
        => Dispatch, Some(Rays), rays([x, y, z]);
    [vkCmdTraceRaysIndirectKHR] (a: Data, b: Data, c: Data, d: Data, e: u64) => Dispatch, Some(Rays), UNKNOWN;
    [vkCmdTraceRaysIndirect2KHR] (a: u64) => Dispatch, Some(Rays), UNKNOWN;

    [vkCmdDraw] (vertices: u32, instances: u32, a: u32, b: u32) => Draw, Some(Graphics), draw(vertices, instances);
    [vkCmdDrawIndexed] (indices: u32, instances: u32, a: u32, b: i32, c: u32) => Draw, Some(Graphics), draw(indices, instances);
    [vkCmdDrawMultiEXT] (count: u32, draws: *const u32, instances: u32, a: u32, stride: u32)
        => Draw, Some(Graphics), multi_draw(draws, count, stride, instances);
    [vkCmdDrawMultiIndexedEXT] (count: u32, draws: *const u32, instances: u32, a: u32, stride: u32, b: Data)
        => Draw, Some(Graphics), multi_draw(draws, count, stride, instances);
    [vkCmdDrawIndirect] (a: u64, b: u64, c: u32, d: u32) => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawIndexedIndirect] (a: u64, b: u64, c: u32, d: u32) => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawIndirectCount vkCmdDrawIndirectCountKHR vkCmdDrawIndirectCountAMD] (a: u64, b: u64, c: u64, d: u64, e: u32, f: u32)
        => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawIndexedIndirectCount vkCmdDrawIndexedIndirectCountKHR vkCmdDrawIndexedIndirectCountAMD]
        (a: u64, b: u64, c: u64, d: u64, e: u32, f: u32) => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawIndirectByteCountEXT] (a: u32, b: u32, c: u64, d: u64, e: u32, f: u32) => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawIndirectByteCount2EXT] (a: u32, b: u32, c: Data, d: u32, e: u32) => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawIndirect2KHR] (a: Data) => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawIndexedIndirect2KHR] (a: Data) => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawIndirectCount2KHR] (a: Data) => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawIndexedIndirectCount2KHR] (a: Data) => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawMeshTasksIndirect2EXT] (a: Data) => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawMeshTasksIndirectCount2EXT] (a: Data) => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawMeshTasksEXT] (x: u32, y: u32, z: u32) => Draw, Some(Graphics), Work::Groups([x, y, z]);
    [vkCmdDrawMeshTasksNV] (tasks: u32, a: u32) => Draw, Some(Graphics), Work::Groups([tasks, 1, 1]);
    [vkCmdDrawMeshTasksIndirectEXT vkCmdDrawMeshTasksIndirectNV] (a: u64, b: u64, c: u32, d: u32) => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawMeshTasksIndirectCountEXT vkCmdDrawMeshTasksIndirectCountNV] (a: u64, b: u64, c: u64, d: u64, e: u32, f: u32)
        => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawClusterHUAWEI] (a: u32, b: u32, c: u32) => Draw, Some(Graphics), UNKNOWN;
    [vkCmdDrawClusterIndirectHUAWEI] (a: u64, b: u64) => Draw, Some(Graphics), UNKNOWN;

    [vkCmdCopyBuffer] (a: u64, b: u64, count: u32, regions: *const vk::BufferCopy)
        => Copy, None, bytes(array(regions, count).iter().map(|region| Some(region.size)));
    [vkCmdCopyBuffer2 vkCmdCopyBuffer2KHR] (info: &vk::CopyBufferInfo2<'static>)
        => Copy, None, bytes(array(info.p_regions, info.region_count).iter().map(|region| Some(region.size)));
    [vkCmdCopyImage] (image: vk::Image, a: u32, b: u64, c: u32, count: u32, regions: *const vk::ImageCopy)
        => Copy, None, texels!(profiler, image, regions, count, extent, src_subresource);
    [vkCmdCopyImage2 vkCmdCopyImage2KHR] (info: &vk::CopyImageInfo2<'static>)
        => Copy, None, texels!(profiler, info.src_image, info.p_regions, info.region_count, extent, src_subresource);
    [vkCmdCopyBufferToImage] (a: u64, image: vk::Image, b: u32, count: u32, regions: *const vk::BufferImageCopy)
        => Copy, None, texels!(profiler, image, regions, count, image_extent, image_subresource);
    [vkCmdCopyBufferToImage2 vkCmdCopyBufferToImage2KHR] (info: &vk::CopyBufferToImageInfo2<'static>)
        => Copy, None, texels!(profiler, info.dst_image, info.p_regions, info.region_count, image_extent, image_subresource);
    [vkCmdCopyImageToBuffer] (image: vk::Image, a: u32, b: u64, count: u32, regions: *const vk::BufferImageCopy)
        => Copy, None, texels!(profiler, image, regions, count, image_extent, image_subresource);
    [vkCmdCopyImageToBuffer2 vkCmdCopyImageToBuffer2KHR] (info: &vk::CopyImageToBufferInfo2<'static>)
        => Copy, None, texels!(profiler, info.src_image, info.p_regions, info.region_count, image_extent, image_subresource);
    [vkCmdUpdateBuffer] (a: u64, b: u64, size: u64, c: Data) => Copy, None, Work::Bytes(size);
    [vkCmdCopyMemoryKHR] (info: &CopyMemoryInfo)
        => Copy, None, bytes(array(info.regions, info.region_count).iter().map(|region| Some(region.source.size)));
    [vkCmdCopyMemoryToImageKHR] (info: &CopyMemoryImageInfo)
        => Copy, None, texels!(profiler, info.image, info.regions, info.region_count, image_extent, image_subresource);
    [vkCmdCopyImageToMemoryKHR] (info: &CopyMemoryImageInfo)
        => Copy, None, texels!(profiler, info.image, info.regions, info.region_count, image_extent, image_subresource);
    [vkCmdUpdateMemoryKHR] (a: Data, b: u32, size: u64, c: Data) => Copy, None, Work::Bytes(size);
    [vkCmdCopyQueryPoolResultsToMemoryKHR] (a: u64, b: u32, c: u32, d: Data, e: u32, f: u32) => Copy, None, UNKNOWN;
    [vkCmdBlitImage] (a: u64, b: u32, c: u64, d: u32, e: u32, f: Data, g: u32) => Copy, None, UNKNOWN;
    [vkCmdBlitImage2 vkCmdBlitImage2KHR] (a: Data) => Copy, None, UNKNOWN;
    [vkCmdResolveImage] (a: u64, b: u32, c: u64, d: u32, e: u32, f: Data) => Copy, None, UNKNOWN;
    [vkCmdResolveImage2 vkCmdResolveImage2KHR] (a: Data) => Copy, None, UNKNOWN;
    [vkCmdCopyQueryPoolResults] (a: u64, b: u32, c: u32, d: u64, e: u64, f: u64, g: u32) => Copy, None, UNKNOWN;
    [vkCmdCopyMemoryIndirectKHR] (a: Data) => Copy, None, UNKNOWN;
    [vkCmdCopyMemoryIndirectNV] (a: u64, b: u32, c: u32) => Copy, None, UNKNOWN;
    [vkCmdCopyMemoryToImageIndirectKHR] (a: Data) => Copy, None, UNKNOWN;
    [vkCmdCopyMemoryToImageIndirectNV] (a: u64, b: u32, c: u32, d: u64, e: u32, f: Data) => Copy, None, UNKNOWN;
    [vkCmdCopyTensorARM] (a: Data) => Copy, None, UNKNOWN;

    [vkCmdFillBuffer] (a: u64, b: u64, size: u64, c: u32) => Fill, None, if size == vk::WHOLE_SIZE { UNKNOWN } else { Work::Bytes(size) };
    [vkCmdFillMemoryKHR] (range: &AddressRange, a: u32, b: u32) => Fill, None, Work::Bytes(range.size);
    [vkCmdClearColorImage] (a: u64, b: u32, c: Data, d: u32, e: Data) => Fill, None, UNKNOWN;
    [vkCmdClearDepthStencilImage] (a: u64, b: u32, c: Data, d: u32, e: Data) => Fill, None, UNKNOWN;
    [vkCmdClearAttachments] (a: u32, b: Data, c: u32, d: Data) => Fill, None, UNKNOWN;

    [vkCmdBuildAccelerationStructuresKHR] (a: u32, b: Data, c: Data) => Build, None, UNKNOWN;
    [vkCmdBuildAccelerationStructuresIndirectKHR] (a: u32, b: Data, c: Data, d: Data, e: Data) => Build, None, UNKNOWN;
    [vkCmdBuildAccelerationStructureNV] (a: Data, b: u64, c: u64, d: u32, e: u64, f: u64, g: u64, h: u64) => Build, None, UNKNOWN;
    [vkCmdBuildClusterAccelerationStructureIndirectNV] (a: Data) => Build, None, UNKNOWN;
    [vkCmdBuildPartitionedAccelerationStructuresNV] (a: Data) => Build, None, UNKNOWN;
    [vkCmdCopyAccelerationStructureKHR] (a: Data) => Build, None, UNKNOWN;
    [vkCmdCopyAccelerationStructureNV] (a: u64, b: u64, c: u32) => Build, None, UNKNOWN;
    [vkCmdCopyAccelerationStructureToMemoryKHR] (a: Data) => Build, None, UNKNOWN;
    [vkCmdCopyMemoryToAccelerationStructureKHR] (a: Data) => Build, None, UNKNOWN;
    [vkCmdWriteAccelerationStructuresPropertiesKHR vkCmdWriteAccelerationStructuresPropertiesNV]
        (a: u32, b: Data, c: u32, d: u64, e: u32) => Build, None, UNKNOWN;
    [vkCmdBuildMicromapsEXT] (a: u32, b: Data) => Build, None, UNKNOWN;
    [vkCmdCopyMicromapEXT] (a: Data) => Build, None, UNKNOWN;
    [vkCmdCopyMicromapToMemoryEXT] (a: Data) => Build, None, UNKNOWN;
    [vkCmdCopyMemoryToMicromapEXT] (a: Data) => Build, None, UNKNOWN;
    [vkCmdWriteMicromapsPropertiesEXT] (a: u32, b: Data, c: u32, d: u64, e: u32) => Build, None, UNKNOWN;

    [vkCmdDecodeVideoKHR] (a: Data) => Video, None, UNKNOWN;
    [vkCmdEncodeVideoKHR] (a: Data) => Video, None, UNKNOWN;
    [vkCmdOpticalFlowExecuteNV] (a: u64, b: Data) => Video, None, UNKNOWN;

    [vkCmdExecuteGeneratedCommandsEXT vkCmdExecuteGeneratedCommandsNV] (a: u32, b: Data) => Other, None, UNKNOWN;
    [vkCmdPreprocessGeneratedCommandsEXT] (a: Data, b: Data) => Other, None, UNKNOWN;
    [vkCmdPreprocessGeneratedCommandsNV] (a: Data) => Other, None, UNKNOWN;
    [vkCmdUpdatePipelineIndirectBufferNV] (a: u32, b: u64) => Other, None, UNKNOWN;
    [vkCmdDecompressMemoryEXT] (a: Data) => Other, None, UNKNOWN;
    [vkCmdDecompressMemoryNV] (a: u32, b: Data) => Other, None, UNKNOWN;
    [vkCmdDecompressMemoryIndirectCountEXT] (a: u64, b: u64, c: u64, d: u32, e: u32) => Other, None, UNKNOWN;
    [vkCmdDecompressMemoryIndirectCountNV] (a: u64, b: u64, c: u32) => Other, None, UNKNOWN;
    [vkCmdConvertCooperativeVectorMatrixNV] (a: u32, b: Data) => Other, None, UNKNOWN;
    [vkCmdInitializeGraphScratchMemoryAMDX] (a: u64, b: u64, c: u64) => Other, None, UNKNOWN;
}
