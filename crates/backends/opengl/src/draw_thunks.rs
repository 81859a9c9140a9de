//! Shorter thunks for the draws whose arguments give their size, of which a frame has thousands.
//!
//! A general thunk saves every argument register and looks up what its function does, which takes longer
//! than a driver's own part of a draw. These only count a plain draw, and leave any other to the general one.

use crate::functions::{Function, Parameter, Role, Work};
use crate::hooks;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// No such draw has more arguments, or a float among them. In both calling conventions a function may be
/// given more than its own, and those that its caller did not pass are only copied.
const WORDS: usize = 7;
type Draw = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize, usize);

struct Slot {
    original: Draw,
    general: Draw,
    /// The positions of the arguments.
    count: usize,
    instances: Option<usize>,
}

macro_rules! thunks {
    ($($row:literal)*) => { [$(thunks!(@row $row; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
    (@row $row:literal; $($column:literal)*) => { [$(thunk::<{ 16 * $row + $column }>),*] };
}

static THUNKS: [[Draw; 16]; 8] = thunks!(0 1 2 3 4 5 6 7);
static SLOTS: [OnceLock<Slot>; 16 * 8] = [const { OnceLock::new() }; _];

/// The address to hand out in place of `general`, which is the general thunk of `original`.
pub fn shorten(function: &Function, original: usize, general: usize) -> Option<usize> {
    static USED: AtomicUsize = AtomicUsize::new(0);
    let fits = usize::from(function.words) <= WORDS && function.floats == 0;
    let is_draw = fits && matches!(function.role, Role::Work(Work::Draw));
    let count = function.position(Parameter::Count).filter(|_| is_draw)?;
    let (index, instances) = (USED.fetch_add(1, Relaxed), function.position(Parameter::Instances));
    // SAFETY: both addresses are of functions that can be called so, as `WORDS` says.
    let [original, general] =
        [original, general].map(|it| unsafe { std::mem::transmute::<usize, Draw>(it) });
    SLOTS.get(index)?.get_or_init(|| Slot { original, general, count, instances });
    Some(THUNKS.as_flattened()[index] as usize)
}

pub fn is_thunk(address: usize) -> bool {
    THUNKS.as_flattened().iter().any(|&thunk| thunk as usize == address)
}

/// The driver may run the program's callbacks, whose exceptions pass through here.
unsafe extern "C-unwind" fn thunk<const INDEX: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    g: usize,
) {
    let Some(slot) = SLOTS[INDEX].get() else { return };
    let words = [a, b, c, d, e, f, g];
    let size = |position: usize| words.get(position).map_or(0, |&it| (it as i32).max(0) as u32);
    // SAFETY: these are the program's arguments.
    let call = move |function: Draw| unsafe { function(a, b, c, d, e, f, g) };
    let (vertices, instances) = (size(slot.count), slot.instances.map_or(1, size));
    if !hooks::run_plain_draw(vertices, instances, move || call(slot.original)) {
        call(slot.general);
    }
}
