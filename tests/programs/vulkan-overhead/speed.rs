//! Each case in every setup. The setups take turns, and are compared within each round.

use std::ops::Range;

use anyhow::{Result, ensure};

use crate::figures::{median, print_header, print_row, spread};
use crate::subject::{Setup, Subject};
use crate::worker::{BATCH, Case, Reply, Request};
use crate::{Plan, allocations};

/// Rounds of a long dispatch: about a tenth of a millisecond on a GPU.
pub const LONG: u32 = 12_000;

/// Processes differ from one another by a few percent, so each is soon replaced.
const ROUNDS_A_PROCESS: usize = 3;

/// Names, workgroups and rounds.
pub const KERNELS: [(&str, u32, u32); 4] =
    [("long", 1, LONG), ("tiny", 1, 1), ("wide", 8192, 400), ("wide and brief", 8192, 100)];

const SETUPS: [Setup; 8] = [
    Setup::Unprofiled,
    Setup::Ends,
    Setup::Floor,
    Setup::Recorded("submit"),
    Setup::AUTO,
    Setup::Recorded("command"),
    Setup::SHADER,
    Setup::NoStacks,
];

struct Results {
    name: String,
    case: Case,
    /// For each setup, a reply from each round.
    replies: [Vec<Reply>; SETUPS.len()],
}

pub fn compare(plan: &Plan) -> Result<()> {
    ensure!(allocations::are_counted(), "counting allocations needs glibc");
    let cases = KERNELS.iter().flat_map(|&(kernel, groups, length)| {
        [(false, "overlapping"), (true, "barriers")].map(|(barriers, order)| Results {
            name: format!("{kernel}, {order}"),
            case: plan.case(groups, length, barriers),
            replies: Default::default(),
        })
    });
    let mut all: Vec<_> = cases.collect();
    let rounds = plan.rounds(15);
    for first in (0..rounds).step_by(ROUNDS_A_PROCESS) {
        take_turns(plan, first..rounds.min(first + ROUNDS_A_PROCESS), &mut all)?;
    }
    let device = &all[0].replies[0][0].device;
    println!(
        "\n{device}, {rounds} rounds. From submission to the end of the wait, over unprofiled:"
    );
    print_wall(&all);
    println!(
        "\nCPU ns to record a dispatch, beyond timestamps written by hand (for `shader`, raw ends):"
    );
    print_cpu(&all);
    Ok(())
}

fn take_turns(plan: &Plan, rounds: Range<usize>, all: &mut [Results]) -> Result<()> {
    let mut subjects = SETUPS.iter().map(|&setup| plan.start(setup)).collect::<Result<Vec<_>>>()?;
    for subject in &mut subjects {
        subject.ask(Request::Reach(10 * u64::from(BATCH)))?;
    }
    for Results { case, replies, .. } in all {
        for round in rounds.clone() {
            for index in (0..SETUPS.len()).map(|turn| (round + turn) % SETUPS.len()) {
                replies[index].push(subjects[index].ask(Request::Sample(*case))?);
            }
        }
    }
    subjects.iter_mut().try_for_each(Subject::finish)
}

fn print_wall(all: &[Results]) {
    print_header(["Dispatches"].into_iter().chain(SETUPS.map(Setup::name)));
    for Results { name, replies: [unprofiled, others @ ..], .. } in all {
        let each = median(unprofiled.iter().map(|reply| reply.wall_ns));
        let ratios = others.iter().map(|own| {
            let ratios = || own.iter().zip(unprofiled).map(|(a, b)| a.wall_ns / b.wall_ns);
            spread(if median(ratios()) < 2.0 { 3 } else { 1 }, ratios())
        });
        print_row([name.clone(), format!("{:.2} µs", each / 1e3)].into_iter().chain(ratios));
    }
}

fn print_cpu(all: &[Results]) {
    let names = SETUPS.map(Setup::name);
    print_header(["Dispatches", names[0], names[4], names[5], names[6], "Allocations added"]);
    // The other kernels fill few buffers a round, with cold caches after each long wait.
    for Results { name, case, replies } in all.iter().filter(|it| it.name.starts_with("tiny")) {
        let [unprofiled, ends, floor, _, auto, command, shader, _] = replies;
        let as_auto = if case.barriers { floor } else { ends };
        let pairs = [(auto, as_auto), (command, floor), (shader, ends)];
        let added = |(own, base): (&Vec<Reply>, &Vec<Reply>), cost: fn(&Reply) -> f64| {
            own.iter().zip(base).map(|(a, b)| cost(a) - cost(b)).collect::<Vec<_>>().into_iter()
        };
        let allocations = pairs.map(|pair| median(added(pair, |it| it.allocations)));
        let mut row = vec![name.clone()];
        row.push(format!("{:.0}", median(unprofiled.iter().map(|reply| reply.record_ns))));
        row.extend(pairs.map(|pair| spread(0, added(pair, |it| it.record_ns))));
        row.push(format!("{:.3}", allocations.into_iter().fold(0.0, f64::max)));
        print_row(row);
    }
}
