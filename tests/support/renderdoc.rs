//! Running RenderDoc where its port reaches nobody, and reading its captures with its own converter.

use crate::run;
use std::path::Path;
use std::process::Command;

/// The same command in a network namespace of its own.
pub fn isolated(command: &Command) -> Command {
    let mut isolated = Command::new("unshare");
    isolated.args(["--map-root-user", "--net"]).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => isolated.env(name, value),
            None => isolated.env_remove(name),
        };
    }
    if let Some(folder) = command.get_current_dir() {
        isolated.current_dir(folder);
    }
    isolated
}

/// A capture, as the XML that RenderDoc makes of it.
pub struct Capture(String);

impl Capture {
    #[track_caller]
    pub fn open(file: &Path) -> Self {
        assert!(file.is_file(), "there is no {file:?}");
        let xml = file.with_extension("xml");
        let mut convert = Command::new("renderdoccmd");
        convert.args(["convert", "-c", "xml", "-f"]).arg(file).arg("-o").arg(&xml);
        run(&mut isolated(&convert)).assert_success();
        Self(std::fs::read_to_string(xml).expect("the converter's output"))
    }

    /// The calls of one function.
    pub fn calls(&self, function: &str) -> Vec<&str> {
        let name = format!("name=\"{function}\"");
        let is_it = |chunk: &&str| chunk.lines().next().is_some_and(|tag| tag.contains(&name));
        self.0.split("<chunk ").skip(1).filter(is_it).collect()
    }

    /// How many submissions have command buffers. The layer adds some with only a fence.
    pub fn submissions(&self) -> usize {
        let calls = self.calls("vkQueueSubmit");
        calls.iter().filter(|call| call.contains("typename=\"VkCommandBuffer\"")).count()
    }

    /// One numeric argument of each call of a function.
    pub fn numbers(&self, function: &str, argument: &str) -> Vec<u64> {
        let name = format!("name=\"{argument}\"");
        let number = |call: &str| call.split_once(&name)?.1.split(['>', '<']).nth(1)?.parse().ok();
        self.calls(function).into_iter().map(|call| number(call).expect("the argument")).collect()
    }
}
