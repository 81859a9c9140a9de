//! What a zone costs the thread that records it, beside raw timestamps and wgpu-profiler.
//!
//! Usage: `zones [ZONES_A_FRAME [FRAMES [PART_OF_A_NAME]]]`. On lavapipe, set `LP_NUM_THREADS=0`.

#[path = "../../../crates/zones/tests/zones/allocations.rs"]
mod allocations;
#[path = "../../../crates/zones/examples/ash_zones/headless.rs"]
#[allow(dead_code, reason = "the example uses the rest")]
mod headless;
mod on_ash;
mod on_wgpu;

use std::time::Instant;

const WARM_UP_FRAMES: usize = 20;

/// Zones take these names in turn.
pub const NAMES: [&str; 8] =
    ["shadows", "depth", "gbuffer", "lighting", "reflections", "bloom", "tone map", "overlay"];

/// Adds up the calling thread's CPU time and allocations, leaving out its waits for the GPU.
#[derive(Clone, Copy, Default)]
pub struct Meter {
    cpu_ns: u64,
    allocations: u64,
}

impl Meter {
    pub fn count<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (allocations, started) = (allocations::heap().allocations, thread_cpu_ns());
        let result = work();
        self.cpu_ns += thread_cpu_ns() - started;
        self.allocations += allocations::heap().allocations - allocations;
        result
    }
}

fn thread_cpu_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid out-pointer.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// One way to run a frame: it records, submits and reads that many zones, and gives how many it read.
pub type Subject<'a> = (&'static str, Box<dyn FnMut(&mut Meter, usize) -> usize + 'a>);

pub struct Plan {
    zones: usize,
    frames: usize,
    only: String,
}

impl Plan {
    /// The first subject has no zones, and the second has raw timestamps. They take turns, so that all
    /// meet the same noise.
    pub fn compare(&self, title: &str, mut subjects: Vec<Subject<'_>>) {
        let is_chosen = |name: &str| format!("{title}: {name}").contains(&self.only);
        let mut samples = vec![Vec::with_capacity(self.frames); subjects.len()];
        let mut growth = vec![0; subjects.len()];
        for frame in 0..WARM_UP_FRAMES + self.frames {
            for (index, (name, run)) in
                subjects.iter_mut().enumerate().filter(|(_, it)| is_chosen(it.0))
            {
                let (mut meter, before) = (Meter::default(), allocations::heap().live_bytes);
                let read = run(&mut meter, self.zones);
                assert_eq!(read, if index == 0 { 0 } else { self.zones }, "{name} lost zones");
                if frame >= WARM_UP_FRAMES {
                    growth[index] += allocations::heap().live_bytes - before;
                    samples[index].push(meter);
                }
            }
        }
        let figures = |samples: &[Meter]| {
            let at = |rank: usize, value: fn(&Meter) -> u64| {
                let mut values: Vec<_> = samples.iter().map(value).collect();
                values.sort_unstable();
                values.get(rank).map_or(f64::NAN, |&value| value as f64 / self.zones as f64)
            };
            let middle = samples.len() / 2;
            [at(0, |it| it.cpu_ns), at(middle, |it| it.cpu_ns), at(middle, |it| it.allocations)]
        };
        let bare = figures(&samples[0]);
        let added =
            |index: usize| [0, 1, 2].map(|column| figures(&samples[index])[column] - bare[column]);
        println!("\n{title}: added to a command of {:.0} ns", bare[1]);
        println!(
            "{:28} {:>8} {:>10} {:>8} {:>12} {:>12}",
            "", "best ns", "median ns", "to raw", "allocations", "heap growth"
        );
        for (index, (name, _)) in
            subjects.iter().enumerate().skip(1).filter(|(_, it)| is_chosen(it.0))
        {
            let ([best, median, allocations], growth) = (added(index), growth[index]);
            let ratio = median / added(1)[1];
            println!(
                "{name:28} {best:8.0} {median:10.0} {ratio:8.2} {allocations:12.3} {growth:10} B"
            );
        }
    }

    /// A zone that is switched off costs too little to find by subtraction, so it is timed alone.
    pub fn time_switched_off(&self, name: &str, mut zone: impl FnMut()) {
        const ZONES: u32 = 100_000;
        let mut attempt = |_| {
            let started = Instant::now();
            (0..ZONES).for_each(|_| zone());
            started.elapsed()
        };
        if self.only.is_empty() {
            let best = (0..20).map(&mut attempt).min().unwrap_or_default();
            println!(
                "{:28} {:8.2}",
                format!("{name}, off"),
                best.as_secs_f64() * 1e9 / f64::from(ZONES)
            );
        }
    }
}

fn main() {
    let mut words = std::env::args().skip(1).filter(|word| word != "--bench");
    let mut number = |default| words.next().map_or(default, |word| word.parse().expect("a count"));
    let (zones, frames) = (number(1000), number(500));
    let plan = Plan { zones, frames, only: words.next().unwrap_or_default() };
    println!("{zones} zones a frame, {frames} frames; each figure is for one zone");
    on_wgpu::compare_ours(&plan);
    on_wgpu::compare_peer(&plan);
    on_ash::compare(&plan);
}
