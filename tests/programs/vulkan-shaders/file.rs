//! Any compute shader, from a file.

use anyhow::{Result, bail};

use crate::kit::{self, ONCE};

const WORDS: usize = 1024;

/// `file PATH WORKGROUPS CONSTANT TIMES` dispatches the kernel `subject` so many times.
pub fn run(arguments: &[String]) -> Result<()> {
    let Some((path, numbers)) = arguments.split_first() else { bail!("name a file") };
    let numbers = numbers.iter().map(|it| it.parse()).collect::<Result<Vec<u32>, _>>()?;
    let &[workgroups, constant, times] = &numbers[..] else {
        bail!("give the workgroups, the push constant and the number of dispatches")
    };
    let gpu = kit::open(ash::vk::API_VERSION_1_2, &[], Default::default())?;
    let kernel = gpu.kernel(&std::fs::read(path)?, "main", Some(b"subject"))?;
    gpu.print_result(WORDS, || {
        let buffer = gpu.record(ONCE, |commands| {
            commands.bind(kernel).constant(constant);
            (0..times).for_each(|_| _ = commands.dispatch([workgroups, 1, 1]).barrier());
        })?;
        Ok(gpu.run(&[buffer])?)
    })
}
