//! The device functions that we intercept.
//!
//! A hook does our part under [`Device::with`], which contains panics,
//! and makes the program's own call outside it, exactly once and with no lock that others wait for.

/// Declares a module's hooks, a `Next` that holds the functions beneath them, and a `find` by name.
///
/// Each entry lists a function and its aliases, which are kept apart because a driver may have only
/// one. The body sees the device, the function beneath, and the first name.
macro_rules! hooks {
    ($group:ident; $([$first:ident $($alias:ident)*] $parameters:tt -> $result:ty = |$device:ident, $next:ident, $name:tt| $body:expr;)*) => {
        #[allow(non_snake_case, reason = "these are Vulkan's names")]
        pub struct Next {
            $($first: ash::vk::PFN_vkVoidFunction, $($alias: ash::vk::PFN_vkVoidFunction,)*)*
        }

        impl Next {
            pub fn load(look_up: &dyn Fn(&std::ffi::CStr) -> ash::vk::PFN_vkVoidFunction) -> Self {
                let look_up = |name: &str| look_up(std::ffi::CStr::from_bytes_with_nul(name.as_bytes()).ok()?);
                Self { $($first: look_up(concat!(stringify!($first), "\0")), $($alias: look_up(concat!(stringify!($alias), "\0")),)*)* }
            }
        }

        pub fn find(name: &str) -> Option<*const ()> {
            match name {
                $(stringify!($first) => Some($first as *const ()), $(stringify!($alias) => Some($alias as *const ()),)*)*
                _ => None,
            }
        }

        $(
            hook!($group $first $first $parameters -> $result = |$device, $next, $name| $body);
            $(hook!($group $alias $first $parameters -> $result = |$device, $next, $name| $body);)*
        )*
    };
}

macro_rules! hook {
    ($group:ident $function:ident $first:ident ($handle:ident: $handle_type:ty $(, $parameter:ident: $type:ty)* $(,)?) -> $result:ty = |$device:ident, $next:ident, $name:tt| $body:expr) => {
        #[allow(non_snake_case, reason = "this is Vulkan's name")]
        unsafe extern "system" fn $function($handle: $handle_type $(, $parameter: $type)*) -> $result {
            type Beneath = unsafe extern "system" fn($handle_type $(, $type)*) -> $result;
            // SAFETY: the function beneath has this one's signature. The program follows Vulkan's rules:
            // its arguments are valid, and it has externally synchronised objects to itself.
            unsafe {
                let Some($device) = crate::hooks::DEVICES.get($handle) else { return Default::default() };
                let Some($next) = crate::cast::<Beneath>($device.next.$group.$function) else { return Default::default() };
                let $name = stringify!($first);
                $body
            }
        }
    };
}

/// Runs `$work` with the command buffer's [`Recorder`](crate::instrument::Recorder), if it has one.
macro_rules! record {
    ($device:ident, $buffer:ident, |$recorder:ident| $work:expr) => {{
        $device.with(|profiler| profiler.recorder($buffer).map(|mut $recorder| $work));
    }};
}

macro_rules! groups {
    ($($group:ident)*) => {
        /// The functions beneath all our hooks.
        pub struct Next {
            $($group: $group::Next,)*
        }

        impl Next {
            pub fn load(look_up: &dyn Fn(&CStr) -> vk::PFN_vkVoidFunction) -> Self {
                Self { $($group: $group::Next::load(look_up),)* }
            }
        }

        /// Our hook for a function.
        pub fn find(name: &CStr) -> vk::PFN_vkVoidFunction {
            let name = name.to_str().ok()?;
            crate::erase(None$(.or_else(|| $group::find(name)))*?)
        }
    };
}

mod actions;
mod buffers;
mod clocked;
mod device;
pub mod library;
mod memory;
mod objects;
mod passes;
mod pipelines;
mod polls;
mod queries;
mod queues;

groups!(actions buffers clocked memory objects passes pipelines queries queues);

pub use device::{DEVICES, Device};

use crate::profiler::{HostEvent, Profiler};
use ash::vk;
use std::ffi::CStr;
use warpglass_recorder::{HostCall, stacks};
use warpglass_trace::{HostKind, HostNs, Interval};

/// Makes the program's call, and records the time that it took.
fn timed(
    device: &Device,
    kind: HostKind,
    name: &'static str,
    call: impl FnOnce() -> vk::Result,
) -> vk::Result {
    let started = HostNs::now();
    // Before the call, while the GPU still works. Once a wait is over, it may be idle until we return.
    let is_recorded = |profiler: &Profiler| profiler.session.settings().in_window(started);
    let stack =
        device.with(|profiler| is_recorded(profiler).then(stacks::here)).flatten().flatten();
    let result = call();
    device.with(|profiler| {
        if is_recorded(profiler) {
            let call =
                HostCall::with_stack(kind, name, Interval::new(started, HostNs::now()), stack);
            profiler.host_events.push(HostEvent::Call(call));
        }
    });
    device.after_call(result)
}

/// Whether a function that has a hook needs it on this device.
pub fn is_needed(profiler: &Profiler, name: &CStr) -> bool {
    let name = name.to_str().unwrap_or_default();
    (profiler.shader_clocks.is_some() || clocked::find(name).is_none())
        && (profiler.counters.is_some() || queries::find(name).is_none())
}

/// Tells the user of a function without a hook that looks like an action command newer than us.
pub fn note_if_untimed(profiler: &Profiler, name: &CStr) {
    const ACTIONS: [&str; 10] = [
        "Draw", "Dispatch", "Trace", "Copy", "Fill", "Clear", "Blit", "Build", "Execute", "Update",
    ];
    let name = name.to_string_lossy();
    if name
        .strip_prefix("vkCmd")
        .is_some_and(|verb| ACTIONS.iter().any(|action| verb.starts_with(action)))
    {
        let message = format!(
            "The program looked up {name}, which this release does not time. Any calls are uncounted, and their time falls to the commands beside them."
        );
        profiler.session.stream().note("untimed-command", &message);
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;

    /// What the registry calls actions, but does no work worth a row.
    const BOOKKEEPING: [&str; 15] = [
        "Query",
        "ConditionalRendering",
        "ResetQueryPool",
        "WriteTimestamp",
        "BufferMarker",
        "Insert",
        "Checkpoint",
        "INTEL",
        "VideoCoding",
        "RefreshObjects",
        "CustomResolve",
        "PerTile",
        "MarkerToMemory",
        "Gpa",
        "ShaderInstrumentation",
    ];

    #[test]
    fn every_action_command_in_the_registry_has_a_hook() {
        let path = std::env::var("WARPGLASS_VULKAN_REGISTRY")
            .unwrap_or("/usr/share/vulkan/registry/vk.xml".into());
        let registry = std::fs::read_to_string(path).expect("vk.xml, from libvulkan-dev");
        let quoted = |text: &'_ str, key: &str| {
            Some(text.split_once(key)?.1.split(['"', '<']).next()?.to_owned())
        };
        let commands = || registry.split("<command ").skip(1);
        let is_action = |command: &&str| {
            quoted(command.split('>').next().unwrap(), "tasks=\"")
                .is_some_and(|tasks| tasks.contains("action"))
        };
        let mut actions: Vec<String> =
            commands().filter(is_action).filter_map(|command| quoted(command, "<name>")).collect();
        let aliases = commands().filter_map(|command| {
            let tag = command.split('>').next()?;
            actions.contains(&quoted(tag, "alias=\"")?).then(|| quoted(tag, "name=\""))?
        });
        actions.extend(aliases.collect::<Vec<_>>());
        assert!(actions.len() > 100, "{actions:?}");
        actions.retain(|name| !BOOKKEEPING.iter().any(|word| name.contains(word)));
        actions.retain(|name| super::find(&CString::new(name.as_str()).unwrap()).is_none());
        assert_eq!(actions, Vec::<String>::new());
    }
}
