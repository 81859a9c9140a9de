//! CUPTI's sampler of program counters, for one context.

use super::abi::{self, Attribute, Count, Data, Record, Switch};
use super::tally::Fresh;
use super::{queued_work, reasons};
use crate::cupti::{Cupti, Error};
use crate::driver::Driver;
use crate::obstacle::Obstacle;
use std::time::Duration;
use warpglass_runtime::library::{Library, bytes, functions, text};
use warpglass_trace::code::Stall;

/// Each multiprocessor is sampled every 2 to this power cycles, which is about 35 µs.
const PERIOD: usize = 16;
/// The default is 512 MiB.
const HARDWARE_BUFFER_BYTES: usize = 64 << 20;
/// From this major compute capability on, some GPUs give no samples if either of those is set.
const BLACKWELL: u32 = 10;
/// How many instructions' samples one call fetches, and how many can be left when sampling ends.
const ROOM_TO_FETCH: usize = 4096;
const ROOM_AT_END: usize = 32768;
const MAX_WAIT: Duration = Duration::from_secs(2);

functions!(Functions {
    enable = "cuptiPCSamplingEnable"(*mut Switch);
    disable = "cuptiPCSamplingDisable"(*mut Switch);
    start = "cuptiPCSamplingStart"(*mut Switch);
    stop = "cuptiPCSamplingStop"(*mut Switch);
    count_reasons = "cuptiPCSamplingGetNumStallReasons"(*mut abi::CountReasons);
    list_reasons = "cuptiPCSamplingGetStallReasons"(*mut abi::ListReasons);
    configure = "cuptiPCSamplingSetConfigurationAttribute"(*mut abi::Configure);
    fetch = "cuptiPCSamplingGetData"(*mut abi::Fetch);
    checksum = "cuptiGetCubinCrc"(*mut abi::Checksum);
    device = "cuptiGetDeviceId"(usize, *mut u32);
});

/// CUPTI's functions for sampling.
pub struct Api {
    cupti: Cupti,
    pub driver: Driver,
    functions: Functions,
}

impl Api {
    pub fn open(driver: &Driver, cupti: &Cupti) -> Result<Self, Obstacle> {
        let library =
            Library::open(&cupti.path).ok().filter(|_| cupti.version >= abi::FIRST_VERSION);
        let functions = library.and_then(|it| Functions::load(&it).ok()).ok_or_else(|| {
            let cause = format!("{} is too old", cupti.path.display());
            Obstacle::new(cause, "use the CUPTI of CUDA 12.4 or later")
        })?;
        // CUPTI loads these by their bare names, which fails unless they are loaded already.
        for helper in crate::perf::HELPERS {
            let _ = Library::open(cupti.path.with_file_name(helper));
        }
        Ok(Self { cupti: cupti.clone(), driver: driver.clone(), functions })
    }

    /// What samples call a cubin.
    pub fn checksum(&self, cubin: &[u8]) -> Option<u64> {
        let (size, len) = (size_of::<abi::Checksum>(), cubin.len());
        let mut call = abi::Checksum { size, len, cubin: cubin.as_ptr(), checksum: 0 };
        // SAFETY: the cubin has that length.
        (unsafe { (self.functions.checksum)(&mut call) } == 0).then_some(call.checksum)
    }

    /// The ordinal of a context's device.
    pub fn device(&self, context: usize) -> Option<usize> {
        let mut ordinal = 0;
        // SAFETY: CUPTI checks the handle.
        (unsafe { (self.functions.device)(context, &mut ordinal) } == 0).then_some(ordinal as usize)
    }

    fn check(&self, status: u32) -> Result<(), Obstacle> {
        if status == 0 {
            Ok(())
        } else {
            Err(self.cupti.explain_counters("PC sampling", Error(status)))
        }
    }
}

/// Samples of one instruction that have one reason.
pub struct Samples<'a> {
    pub checksum: u64,
    pub function: &'a [u8],
    /// From the start of the function, in bytes.
    pub offset: u64,
    pub stall: Stall,
    pub count: u64,
}

/// What became of a sampler.
pub struct Ending {
    /// Those that were left.
    pub samples: Fresh,
    pub fault: Option<Obstacle>,
    /// Whether it may still hold the hardware.
    pub is_stuck: bool,
}

/// Memory that CUPTI fills with samples. It keeps pointers to all three parts.
struct Buffer {
    data: *mut Data,
    _records: Vec<Record>,
    _counts: Vec<Count>,
}

// SAFETY: the pointers lead only to the buffer's own memory, and to names that CUPTI never changes.
unsafe impl Send for Buffer {}

impl Buffer {
    fn new(room: usize, reasons: usize) -> Self {
        let mut counts = vec![Count { reason: 0, samples: 0 }; room * reasons];
        let first = counts.as_mut_ptr();
        // SAFETY: both structs hold only numbers and pointers.
        let (record, data) = unsafe { std::mem::zeroed::<(Record, Data)>() };
        let mut records = Vec::from_iter((0..room).map(|index| Record {
            size: size_of::<Record>(),
            counts: first.wrapping_add(index * reasons),
            ..record
        }));
        let data = Data { size: size_of::<Data>(), room, records: records.as_mut_ptr(), ..data };
        Self { data: Box::into_raw(Box::new(data)), _records: records, _counts: counts }
    }

    /// Passes on what CUPTI has written, and says whether it has more.
    ///
    /// # Safety
    /// CUPTI is not writing to it.
    unsafe fn empty_into(&mut self, reasons: &[(u32, Stall)], sink: &mut Fresh) -> bool {
        // SAFETY: as the caller promises, and no length is taken to exceed its room.
        unsafe {
            let data = &mut *self.data;
            sink.account(data.samples, data.dropped);
            for record in std::slice::from_raw_parts(data.records, data.len.min(data.room)) {
                let &Record { checksum, offset, function, len, counts, .. } = record;
                let function = bytes(function);
                for count in std::slice::from_raw_parts(counts, len.min(reasons.len())) {
                    if let Some(&(_, stall)) = reasons.iter().find(|it| it.0 == count.reason) {
                        sink.add(Samples {
                            checksum,
                            function,
                            offset,
                            stall,
                            count: count.samples.into(),
                        });
                    }
                }
            }
            let has_more = data.remaining > 0 && data.len > 0;
            (data.samples, data.dropped, data.len, data.remaining) = (0, 0, 0, 0);
            has_more
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: it came from a box.
        drop(unsafe { Box::from_raw(self.data) });
    }
}

/// It must be ended before its context is destroyed, or else be forgotten.
pub struct Sampler {
    api: &'static Api,
    context: usize,
    /// By CUPTI's numbers.
    reasons: Vec<(u32, Stall)>,
    fetched: Buffer,
    left_at_end: Buffer,
}

fn head<T>(context: usize) -> Switch {
    Switch { size: size_of::<T>(), private: 0, context }
}

impl Sampler {
    /// Begins sampling on a device with this major compute capability.
    ///
    /// # Safety
    /// `context` is live for as long as the sampler is used.
    pub unsafe fn start(api: &'static Api, context: usize, major: u32) -> Result<Self, Obstacle> {
        // SAFETY: as the caller promises.
        unsafe {
            api.check((api.functions.enable)(&mut head::<Switch>(context)))?;
            let disable = |_: &Obstacle| _ = (api.functions.disable)(&mut head::<Switch>(context));
            let reasons = Self::reasons(api, context).inspect_err(disable)?;
            let [fetched, left_at_end] =
                [ROOM_TO_FETCH, ROOM_AT_END].map(|room| Buffer::new(room, reasons.len()));
            let this = Self { api, context, reasons, fetched, left_at_end };
            this.configure(major).inspect_err(disable)?;
            api.check((api.functions.start)(&mut head::<Switch>(context))).inspect_err(disable)?;
            Ok(this)
        }
    }

    unsafe fn reasons(api: &Api, context: usize) -> Result<Vec<(u32, Stall)>, Obstacle> {
        let mut count = 0;
        // SAFETY: both lists have `count` elements, and each name the room that CUPTI asks for.
        unsafe {
            let mut call =
                abi::CountReasons { head: head::<abi::CountReasons>(context), count: &mut count };
            api.check((api.functions.count_reasons)(&mut call))?;
            let (mut numbers, mut texts) =
                (vec![0; count], vec![[0; abi::REASON_BYTES as usize + 1]; count]);
            let mut names = Vec::from_iter(texts.iter_mut().map(|text| text.as_mut_ptr()));
            api.check((api.functions.list_reasons)(&mut abi::ListReasons {
                head: head::<abi::ListReasons>(context),
                count,
                numbers: numbers.as_mut_ptr(),
                names: names.as_mut_ptr(),
            }))?;
            let known = |(number, name)| Some((number, reasons::stall(&text(name))?));
            Ok(numbers
                .into_iter()
                .zip(names.into_iter().map(<*mut _>::cast_const))
                .filter_map(known)
                .collect())
        }
    }

    fn configure(&self, major: u32) -> Result<(), Obstacle> {
        let mut numbers = Vec::from_iter(self.reasons.iter().map(|&(number, _)| number));
        let mut all = vec![
            (abi::REASONS, [numbers.len(), numbers.as_mut_ptr() as usize]),
            (abi::DATA_BUFFER, [self.left_at_end.data as usize, 0]),
            (abi::MODE, [abi::CONTINUOUS as usize, 0]),
            (abi::START_AND_STOP, [1, 0]),
        ];
        if major < BLACKWELL {
            all.extend([
                (abi::PERIOD, [PERIOD, 0]),
                (abi::HARDWARE_BUFFER, [HARDWARE_BUFFER_BYTES, 0]),
            ]);
        }
        let attribute = |(kind, [first, second]): (u32, [usize; 2])| Attribute {
            kind,
            status: 0,
            value: [first, second, 0],
        };
        let mut all = Vec::from_iter(all.into_iter().map(attribute));
        let (head, count) = (head::<abi::Configure>(self.context), all.len());
        let mut call = abi::Configure { head, count, attributes: all.as_mut_ptr() };
        // SAFETY: the context is live, and the buffer lasts until sampling has ended.
        self.api.check(unsafe { (self.api.functions.configure)(&mut call) })
    }

    /// Passes on the samples that CUPTI has decoded, without waiting for the GPU.
    pub fn drain(&mut self, sink: &mut Fresh) -> Result<(), Obstacle> {
        loop {
            let mut call =
                abi::Fetch { head: head::<abi::Fetch>(self.context), data: self.fetched.data };
            // SAFETY: the context is live, and CUPTI writes to this buffer only during the call.
            unsafe {
                match (self.api.functions.fetch)(&mut call) {
                    abi::ERROR_FULL => {
                        let cause =
                            "the GPU's buffer for samples overflowed, which ended the sampling";
                        return Err(Obstacle::new(cause, "leave a CPU core free"));
                    }
                    status => self.api.check(status)?,
                }
                if !self.fetched.empty_into(&self.reasons, sink) {
                    return Ok(());
                }
            }
        }
    }

    /// Waits for the GPU, and gives the hardware back.
    pub fn end(mut self) -> Ending {
        let (Api { functions, .. }, mut samples) = (self.api, Fresh::default());
        // SAFETY: the context is live, and once CUPTI has disabled sampling it is done with the buffer.
        unsafe {
            let stopped = self.api.check((functions.stop)(&mut head::<Switch>(self.context)));
            let drained = stopped.and_then(|()| self.drain(&mut samples));
            let disabled = self.api.check((functions.disable)(&mut head::<Switch>(self.context)));
            let is_stuck = disabled.is_err();
            if is_stuck {
                std::mem::forget(self);
            } else {
                self.left_at_end.empty_into(&self.reasons, &mut samples);
            }
            Ending { samples, fault: drained.and(disabled).err(), is_stuck }
        }
    }

    /// The same, unless a kernel does not end, which may be waiting for the calling thread.
    pub fn end_soon(self) -> Ending {
        // SAFETY: the context is live.
        if unsafe { queued_work::outlasts(&self.api.driver, self.context, MAX_WAIT) } != Some(true)
        {
            return self.end();
        }
        // CUPTI goes on writing to its buffer.
        std::mem::forget(self);
        let cause = "the GPU was still busy two seconds after sampling was to end, so the last samples are lost";
        let fault = Some(Obstacle::new(cause, "wait for the GPU before the recording ends"));
        Ending { samples: Fresh::default(), fault, is_stuck: true }
    }
}
