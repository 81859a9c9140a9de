//! Numbering the frames of each of a process's windows.
//!
//! Work is given the number of the process's current frame, which follows the window that has
//! presented most often, or another once that one has stopped. A window that opens later starts from
//! that number.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use warpglass_runtime::{PerProcess, lock};
use warpglass_trace::{HostNs, PresentMode, Stream};

/// How many windows without a swapchain are remembered, in case they get a new one.
const MAX_CLOSED: usize = 64;

/// The window that leads has stopped if another presents this often without it.
const MAX_FOLLOWING: u32 = 2;

/// The handles of a device or display, and of its swapchain or drawable.
pub type SwapchainKey = (u64, u64);

/// As [`PresentMode::name`], if it is known.
pub type Mode = Option<&'static str>;

/// The frames of a process, which all its devices and APIs share.
#[derive(Default)]
pub struct Frames {
    /// The frame that is being made, or 0 before the first swapchain.
    current: AtomicU64,
    first_submission: AtomicU64,
    windows: Mutex<Windows>,
}

#[derive(Default)]
struct Windows {
    list: Vec<Window>,
    opened: u32,
}

/// A surface, whose frames continue when its swapchain is recreated.
struct Window {
    number: u32,
    surface: u64,
    /// A retired swapchain may still present the images that were acquired from it.
    swapchains: Vec<(SwapchainKey, Mode)>,
    recorded_mode: Mode,
    next_frame: u64,
    /// Its presents since the process's current frame began.
    following: u32,
    /// None until it has presented, if it was opened in the process's first frame.
    frame_started: Option<HostNs>,
}

/// A frame that has just ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Presented {
    /// Its window's number.
    pub swapchain: u32,
    /// Its own number.
    pub index: u64,
    /// When it began.
    pub started: HostNs,
    /// Whether the process's current frame ended with it.
    pub is_leading: bool,
}

impl Frames {
    /// This process's frames.
    pub fn of_process() -> &'static Self {
        static FRAMES: PerProcess<Frames> = PerProcess::new();
        FRAMES.get_or_init(Self::default)
    }

    /// The frame that is being made, in a program that has frames.
    #[inline]
    pub fn current(&self) -> Option<u64> {
        Some(self.current.load(Relaxed)).filter(|&frame| frame != 0)
    }

    /// The first frame starts at the first submission.
    pub fn set_first_submission(&self, now: HostNs) {
        let _ = self.first_submission.compare_exchange(0, now.0, Relaxed, Relaxed);
    }

    /// Gives the window of `surface` a swapchain, unless it has that one.
    pub fn add_swapchain(&self, key: SwapchainKey, surface: u64, mode: Mode) {
        let mut windows = lock(&self.windows);
        let known = windows.list.iter().position(|window| window.surface == surface);
        let position = known.unwrap_or_else(|| self.open(&mut windows, surface));
        let swapchains = &mut windows.list[position].swapchains;
        if swapchains.iter().all(|(other, _)| *other != key) {
            swapchains.push((key, mode));
        }
    }

    /// Forgets a swapchain. Its window may get another.
    pub fn remove_swapchain(&self, key: SwapchainKey) {
        let list = &mut lock(&self.windows).list;
        list.iter_mut().for_each(|window| window.swapchains.retain(|(other, _)| *other != key));
        let is_closed = |window: &Window| window.swapchains.is_empty();
        if list.iter().filter(|window| is_closed(window)).count() > MAX_CLOSED {
            list.iter().position(is_closed).map(|oldest| list.remove(oldest));
        }
    }

    /// Ends a frame of a swapchain. `new_mode` is given if the present itself changes the mode.
    pub fn present(
        &self,
        stream: &Stream,
        key: SwapchainKey,
        new_mode: Mode,
        now: HostNs,
    ) -> Presented {
        let mut windows = lock(&self.windows);
        let has_key = |window: &Window| window.swapchains.iter().any(|(other, _)| *other == key);
        let position = windows.list.iter().position(has_key).unwrap_or_else(|| {
            // It was made by a function that we do not hook.
            let position = self.open(&mut windows, 0);
            windows.list[position].swapchains.push((key, None));
            position
        });
        let current = self.current.load(Relaxed);
        let leads = |window: &Window| window.next_frame == current && !window.swapchains.is_empty();
        let has_leader = windows.list.iter().any(leads);

        let window = &mut windows.list[position];
        window.following += 1;
        let follows = has_leader && window.following <= MAX_FOLLOWING;
        let index = if follows { window.next_frame } else { current };
        window.next_frame = index + 1;
        self.current.store(current.max(index + 1), Relaxed);

        let modes = window.swapchains.iter_mut().filter(|(other, _)| *other == key);
        let mode = modes.last().and_then(|(_, mode)| {
            *mode = new_mode.or(*mode);
            *mode
        });
        if let Some(mode) = mode.filter(|&mode| window.recorded_mode.replace(mode) != Some(mode)) {
            let (swapchain, name) = (window.number, mode.to_owned());
            stream.present_mode(PresentMode { swapchain, first_frame: index, name });
        }
        let first_submission = Some(self.first_submission.load(Relaxed)).filter(|&ns| ns != 0);
        let started = window.frame_started.replace(now).or(first_submission.map(HostNs));
        let swapchain = window.number;
        if index == current {
            windows.list.iter_mut().for_each(|window| window.following = 0);
        }
        Presented {
            swapchain,
            index,
            started: started.unwrap_or(now).min(now),
            is_leading: index == current,
        }
    }

    /// Adds a window, and gives its position.
    fn open(&self, windows: &mut Windows, surface: u64) -> usize {
        let next_frame = self.current.fetch_max(1, Relaxed).max(1);
        windows.opened += 1;
        windows.list.push(Window {
            number: windows.opened,
            surface,
            swapchains: Vec::new(),
            recorded_mode: None,
            next_frame,
            following: 0,
            frame_started: (next_frame > 1).then(HostNs::now),
        });
        windows.list.len() - 1
    }
}
