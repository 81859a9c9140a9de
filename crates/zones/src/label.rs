//! What the application says about a zone.

use std::fmt::{self, Write};
use std::panic::Location;
use warpglass_trace::{MAX_NAME_BYTES, clip_name};

/// A zone's name, and optionally its colour, work size and source location.
///
/// Wherever a label is wanted, a `&str`, a `&String` or `format_args!` will do. The name is copied
/// into a reused buffer, so one made at run time costs no allocation.
///
/// ```
/// use warpglass_zones::{Label, Options, Profiler};
///
/// let profiler = Profiler::cpu_only(Options::new());
/// let cascade = 2;
/// drop(profiler.cpu_zone(Label::from(format_args!("shadow {cascade}")).color(0x3060c0).work(4096)));
/// profiler.end_frame();
///
/// let frame = profiler.take_frame().unwrap();
/// let zone = frame.cpu_zones().next().unwrap();
/// assert_eq!((zone.name(), zone.color(), zone.work()), ("shadow 2", Some(0x3060c0), Some(4096)));
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Label<'a> {
    name: Name<'a>,
    pub(crate) site: Option<Site>,
    pub(crate) color: u32,
    pub(crate) work: Option<u64>,
    pub(crate) views: u32,
}

#[derive(Clone, Copy, Debug)]
enum Name<'a> {
    Text(&'a str),
    Formatted(fmt::Arguments<'a>),
}

/// A place in the application's source.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(crate) struct Site {
    pub file: &'static str,
    pub line: u32,
}

impl<'a> Label<'a> {
    /// A label with only a name.
    #[inline]
    pub const fn new(name: &'a str) -> Self {
        Self { name: Name::Text(name), site: None, color: 0, work: None, views: 1 }
    }

    /// Sets the colour, as `0xRRGGBB`. Zero leaves the choice to the viewer.
    #[inline]
    pub const fn color(self, rgb: u32) -> Self {
        Self { color: rgb & 0xff_ffff, ..self }
    }

    /// Sets how much work the zone does, in a unit of your choice, such as pixels or bytes.
    #[inline]
    pub const fn work(self, amount: u64) -> Self {
        Self { work: Some(amount), ..self }
    }

    /// Sets the source location, which is otherwise that of the call that opens the zone.
    #[inline]
    pub const fn at(self, file: &'static str, line: u32) -> Self {
        Self { site: Some(Site { file, line }), ..self }
    }

    /// Says that the zone lies inside a multiview pass with this many views, up to 32, where each
    /// timestamp takes that many slots.
    #[inline]
    pub fn views(self, count: u32) -> Self {
        Self { views: count.clamp(1, 32), ..self }
    }

    /// Places the label at the caller, unless it has a place.
    #[inline]
    #[track_caller]
    pub(crate) fn located(self) -> Self {
        let caller = Location::caller();
        if self.site.is_some() { self } else { self.at(caller.file(), caller.line()) }
    }

    /// Appends the name to `text`, cut to [`MAX_NAME_BYTES`].
    #[inline(always)]
    pub(crate) fn write_name(&self, text: &mut String) {
        match self.name {
            Name::Text(name) if name.len() <= MAX_NAME_BYTES => text.push_str(name),
            _ => self.write_unusual_name(text),
        }
    }

    fn write_unusual_name(&self, text: &mut String) {
        match self.name {
            Name::Text(name) => text.push_str(clip_name(name)),
            Name::Formatted(arguments) => {
                let start = text.len();
                // Only a faulty `Display` can fail, and what it wrote is the best name there is.
                let _ = text.write_fmt(arguments);
                text.truncate(start + clip_name(&text[start..]).len());
            }
        }
    }
}

impl<'a> From<&'a str> for Label<'a> {
    #[inline]
    fn from(name: &'a str) -> Self {
        Self::new(name)
    }
}

impl<'a> From<&'a String> for Label<'a> {
    #[inline]
    fn from(name: &'a String) -> Self {
        Self::new(name)
    }
}

impl<'a> From<fmt::Arguments<'a>> for Label<'a> {
    #[inline]
    fn from(arguments: fmt::Arguments<'a>) -> Self {
        Self { name: Name::Formatted(arguments), ..Self::new("") }
    }
}
