//! Closed word lists. Codes and words are stored in traces: add to them, never change them.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Declares an enum with a stored code and word for each variant. Code 0 stands for anything that a
/// later release adds.
macro_rules! vocabulary {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $code:literal $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum $name {
            /// None of the others, or one that this release does not know.
            #[default]
            Other = 0,
            $($(#[$variant_doc])* #[doc = ""] #[doc = concat!("Shown as \"", $word, "\".")] $variant = $code,)*
        }

        impl $name {
            /// Every variant but `Other`.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The word that reports and exports show.
            pub const fn as_str(self) -> &'static str {
                match self {
                    Self::Other => "other",
                    $(Self::$variant => $word,)*
                }
            }

            /// The variant that is shown as `word`.
            pub fn from_word(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The variant that is stored as `code`.
            #[inline]
            pub const fn from_code(code: u8) -> Self {
                match code {
                    $($code => Self::$variant,)*
                    _ => Self::Other,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.as_str())
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Ok(Self::from_word(&String::deserialize(deserializer)?).unwrap_or_default())
            }
        }
    };
}

vocabulary! {
    /// A GPU programming interface.
    Api {
        Vulkan = 1 "vulkan",
        Cuda = 2 "cuda",
        OpenCl = 3 "opencl",
        LevelZero = 4 "level-zero",
        Metal = 5 "metal",
        /// OpenGL or OpenGL ES.
        OpenGl = 6 "opengl",
    }
}

vocabulary! {
    /// What a span of GPU time covers.
    Kind {
        /// A compute kernel or a launch of rays.
        Dispatch = 1 "dispatch",
        Draw = 2 "draw",
        Copy = 3 "copy",
        /// A render pass.
        Pass = 4 "pass",
        /// Different commands that overlap, timed together.
        Group = 5 "group",
        /// A label or range that the program opened.
        Zone = 6 "zone",
        /// One execution of a command buffer, list or graph.
        Submit = 7 "submit",
        /// From one present to the next.
        Frame = 8 "frame",
        /// A fill or a clear.
        Fill = 9 "fill",
        /// Mapping or unmapping memory.
        Map = 10 "map",
        /// Building an acceleration structure.
        Build = 11 "build",
        /// Video coding or optical flow.
        Video = 12 "video",
    }
}

vocabulary! {
    /// What a thread of the program was doing.
    HostKind {
        /// Handing work to a queue, or launching a kernel.
        Submit = 1 "submit-call",
        /// Blocked until the GPU finished something.
        Wait = 2 "wait",
        /// Compiling a pipeline or kernel.
        Compile = 3 "compile",
        /// Any other call of the API.
        Call = 4 "call",
        /// A zone or range on the CPU.
        Zone = 5 "cpu-zone",
        /// An instant that the program marked.
        Mark = 6 "mark",
    }
}

vocabulary! {
    /// Where a kernel's name came from.
    NameSource {
        /// The program named the pipeline, kernel or object.
        Object = 1 "object",
        /// The program named the shader module.
        Module = 2 "module",
        /// The shader's source file.
        Source = 3 "source",
        EntryPoint = 4 "entry-point",
        /// A hash of the code.
        Hash = 5 "hash",
        /// A label that wraps just this command.
        Label = 6 "label",
        /// The API's command, or a description such as a group's members.
        Command = 7 "command",
        /// A linker symbol, perhaps mangled.
        Symbol = 8 "symbol",
    }
}

vocabulary! {
    /// Why the outer frames of a stack are missing.
    StackCut {
        TooDeep = 1 "too deep",
        /// Generated code, or a library that has been unloaded.
        UnknownCode = 2 "called from code outside any library",
        /// Corrupt, without unwind information, or beyond what a sample copies.
        Unreadable = 3 "the rest cannot be read",
    }
}

vocabulary! {
    /// What holds some memory.
    MemoryKind {
        /// A plain allocation, or the part of one that holds nothing else.
        Memory = 1 "memory",
        Buffer = 2 "buffer",
        Image = 3 "image",
        Tensor = 4 "tensor",
    }
}

vocabulary! {
    /// Where some memory lies.
    Heap {
        Device = 1 "device",
        /// The host's memory, which a GPU can reach.
        Host = 2 "host",
    }
}

/// Declares a vocabulary whose words are sentences, each with a short code for scripts to match.
macro_rules! reasons {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $stored:literal $code:literal $sentence:literal,)* }) => {
        vocabulary! { $(#[$doc])* $name { $($(#[$variant_doc])* $variant = $stored $sentence,)* } }

        impl $name {
            /// The code that JSON and exports give beside the sentence. A sentence may be reworded,
            /// but a code never changes.
            pub const fn reason_code(self) -> &'static str {
                match self {
                    Self::Other => "other",
                    $(Self::$variant => $code,)*
                }
            }
        }
    };
}

reasons! {
    /// Why a span has no time.
    Missing {
        InFlight = 1 "in-flight" "still in flight when recording ended",
        DeviceLost = 2 "device-lost" "in flight when the device was lost",
        NotReported = 3 "not-reported" "the GPU reported no time",
        /// Stale, in the future, or an end before its start.
        Implausible = 4 "implausible" "the GPU reported an impossible time",
        NoResources = 5 "no-resources" "the driver refused memory for timestamps",
        Unsupported = 6 "unsupported" "the queue has no usable timestamps",
        Forbidden = 7 "forbidden" "the API forbids a timestamp there",
        Contested = 8 "contested" "one recording ran twice at once",
        AmbiguousWrap = 9 "ambiguous-wrap" "the GPU's clock may have wrapped unseen",
        /// A zone or encoder that holds no commands.
        Empty = 10 "empty" "no GPU work inside",
        Failed = 11 "failed" "the command failed",
        NoClock = 12 "no-clock" "the GPU's clock was never calibrated",
        NeverSubmitted = 13 "never-submitted" "never submitted",
        Unclosed = 14 "unclosed" "never closed",
        /// A timestamp of the zones library that was switched off, dropped or taken long ago.
        NotKept = 15 "not-kept" "not recorded, or no longer kept",
        Skipped = 16 "skipped" "skipped on request",
        NotSampled = 17 "not-sampled" "not timed, to keep within the budget",
        TimedOut = 18 "timed-out" "not finished within the time limit",
        SampleFailed = 19 "sample-failed" "the GPU marked its sample as failed",
        Replayed = 20 "replayed" "replayed to read counters",
        StoodBy = 30 "stood-by" "its commands were recorded without timestamps, to stand by",
        NotBracketed = 31 "not-bracketed" "this driver's timestamps do not enclose such work",
        Unread = 32 "unread" "the program gave up the context or query before its time was read",
        Disjoint = 33 "disjoint" "the GPU's clock was disturbed meanwhile",
        PartlyRecorded = 34 "partly-recorded" "it began or ended while nothing was being recorded",
    }
}
