//! Deciding what a device needs before it is made, and starting its profiler afterwards.

use super::counting::request_counters;
use super::features::{Additions, PhysicalDevice};
use super::instance::Instance;
use super::request::Request;
use crate::collect::DeviceCollector;
use crate::counters;
use crate::modes::Modes;
use crate::profiler::Profiler;
use ash::vk::{self, Handle};
use std::ffi::CStr;
use std::sync::Arc;
use warpglass_runtime::{Detail, Session};
use warpglass_trace::Api;

pub struct Plan<'a> {
    session: &'static Session,
    physical: PhysicalDevice<'a>,
    /// The word behind the instance's handles.
    dispatch_key: usize,
    pub request: Request<'a>,
    additions: Additions,
    counters: Option<counters::Plan>,
    detail: Detail,
}

impl<'a> Plan<'a> {
    /// `None` unless Vulkan is being recorded.
    ///
    /// # Safety
    /// `handle` belongs to `instance`, and `info` is valid for as long as the result lives.
    pub unsafe fn new(
        instance: &'a Instance,
        handle: vk::PhysicalDevice,
        info: vk::DeviceCreateInfo<'a>,
    ) -> Option<Self> {
        let session = (!instance.is_opengl).then(|| Session::for_api(Api::Vulkan))??;
        // SAFETY: as the caller promises.
        unsafe {
            let (physical, mut request) =
                (PhysicalDevice::new(instance, handle), Request::new(info));
            let counters = request_counters(instance, handle, &mut request);
            // Counters need each dispatch timed alone, by timestamps.
            let has_queries = counters.as_ref().is_some_and(|plan| plan.features.has_queries());
            let detail = match session.settings().detail {
                Detail::Submit | Detail::Shader if has_queries => Detail::Auto,
                detail => detail,
            };
            let additions = physical.extend(&mut request, detail);
            let dispatch_key = (handle.as_raw() as *const usize).read();
            Some(Self { session, physical, dispatch_key, request, additions, counters, detail })
        }
    }

    /// Comes if the device is made from the program's own info after all.
    pub fn do_without_additions(&mut self) {
        self.additions = self.additions.refused();
        self.counters.iter_mut().for_each(|plan| plan.features = Default::default());
    }

    /// # Safety
    /// `handle` was made as planned, and `look_up` gives its functions.
    pub unsafe fn start(
        self,
        handle: vk::Device,
        look_up: impl Fn(&CStr) -> vk::PFN_vkVoidFunction + Copy,
        loader_callback: *const (),
    ) -> Arc<DeviceCollector> {
        let (device, stream) = (self.physical.describe(&self.request), self.session.stream());
        // SAFETY: as the caller promises.
        let (gpu, counters) = unsafe {
            let gpu = self.physical.gpu(
                handle,
                self.request.info(),
                &self.additions,
                look_up,
                loader_callback,
            );
            let start = |plan: counters::Plan| {
                plan.start(&gpu.device, look_up, stream, stream.device(device.clone()))
            };
            let counters = self.counters.map(start).map(Box::new);
            (gpu, counters)
        };
        let modes = Modes::start(
            self.session,
            &gpu,
            &device.name,
            self.detail,
            counters,
            self.dispatch_key,
        );
        DeviceCollector::start(Profiler::new(self.session, gpu, modes), device)
    }
}
