//! What the encoder and the decoder agree on.

macro_rules! tags {
    ($($variant:ident = $code:literal,)*) => {
        /// The first byte of a record.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Tag {
            $($variant = $code,)*
        }

        impl Tag {
            /// None for a record that a later release has added.
            #[inline]
            pub fn from_code(code: u8) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

tags! {
    Padding = 0,
    Definition = 1,
    Zones = 2,
    Span = 3,
    Host = 4,
    Frame = 5,
    Sample = 6,
    Pending = 7,
    Kernel = 8,
    KernelReleased = 9,
    StackFrame = 10,
    Stack = 11,
    Memory = 12,
    ThreadSample = 13,
}

/// Which optional fields a span has. They follow in this order.
pub mod span_has {
    pub const QUEUE: u64 = 1 << 0;
    pub const SUBMISSION: u64 = 1 << 1;
    pub const FRAME: u64 = 1 << 2;
    pub const MISSING: u64 = 1 << 3;
    pub const COUNT: u64 = 1 << 4;
    pub const MARKS: u64 = 1 << 5;
    pub const MEMBERS: u64 = 1 << 6;
    pub const COUNTERS: u64 = 1 << 7;
    pub const HANDED_OVER: u64 = 1 << 8;
    pub const GRAPH_NODE: u64 = 1 << 9;
    pub const CHANCE: u64 = 1 << 10;
    pub const STACK: u64 = 1 << 11;
    pub const THREAD: u64 = 1 << 12;
    pub const TIMED_DRAWS: u64 = 1 << 13;
    pub const OPERATOR: u64 = 1 << 14;
}

/// What holds for a span's call of an operator.
pub mod call_is {
    pub const FIRST: u8 = 1 << 0;
    pub const BACKWARD: u8 = 1 << 1;
}

/// Which fields a change of memory has. They follow in this order.
pub mod memory_has {
    pub const FROM: u8 = 1 << 0;
    pub const TO: u8 = 1 << 1;
    /// No field: the allocation failed.
    pub const FAILED: u8 = 1 << 2;
}

/// The byte that says what a stack's frame is.
pub mod frame_is {
    pub const NATIVE: u8 = 1;
    pub const PYTHON: u8 = 2;
}

/// Which fields a launch has. They follow in this order.
pub mod launch_has {
    pub const GRID: u8 = 1 << 0;
    pub const BLOCK: u8 = 1 << 1;
    pub const SHARED: u8 = 1 << 2;
    pub const WORK: u8 = 1 << 3;
    /// No field: the work is the grid times the block.
    pub const WORK_IS_THREADS: u8 = 1 << 4;
}

/// The values that records are stored relative to. All are zero at the start of a chunk.
#[derive(Clone, Copy, Debug, Default)]
pub struct Previous {
    pub queue: u32,
    /// One more than the number, or zero for none; so are the next three.
    pub submission: u64,
    pub frame: u64,
    pub host_submission: u64,
    pub stack: u32,
    pub thread: u32,
    pub ticks: u64,
    pub host_ns: u64,
    /// None for 1.
    pub chance: Option<f32>,
}

#[inline]
pub fn threads(grid: Option<[u32; 3]>, block: Option<[u32; 3]>) -> Option<u64> {
    grid?.into_iter().chain(block?).try_fold(1u64, |product, size| product.checked_mul(size.into()))
}
