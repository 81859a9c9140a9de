//! What single modes cost, each on the work that shows it most. Every turn is a new process.

use anyhow::{Result, ensure};

use crate::Plan;
use crate::figures::{median, print_header, print_row, spread};
use crate::speed::KERNELS;
use crate::subject::Setup;
use crate::worker::{DRAWS, LOOP_BATCH, Request};

/// `--lines` beside a plain recording.
pub fn lines(plan: &Plan) -> Result<()> {
    let cases = KERNELS.iter().flat_map(|&(kernel, groups, rounds)| {
        [(false, "overlapping"), (true, "barriers")].map(|(barriers, order)| {
            (format!("{kernel}, {order}"), Request::Sample(plan.case(groups, rounds, barriers)))
        })
    });
    compare(plan, "A dispatch", &[Setup::AUTO, Setup::Lines], &Vec::from_iter(cases))
}

/// The draws that `auto` times at random.
pub fn draws(plan: &Plan) -> Result<()> {
    let frames = if plan.quick { 30 } else { 2000 };
    let cases = [10, DRAWS].map(|runs| {
        (format!("{DRAWS} small draws, {runs} binds"), Request::Frames { frames, runs })
    });
    compare(plan, "A frame", &[Setup::Unprofiled, Setup::Recorded("submit"), Setup::AUTO], &cases)
}

/// A program that records, submits and waits for one small buffer at a time.
pub fn submissions(plan: &Plan) -> Result<()> {
    let buffers = if plan.quick { 50 } else { 1000 };
    let cases = [1, LOOP_BATCH].map(|dispatches| {
        (format!("{dispatches} overlapping"), Request::Loop { buffers, dispatches })
    });
    let setups = [Setup::Unprofiled, Setup::AUTO, Setup::Budget, Setup::SHADER];
    compare(plan, "A buffer", &setups, &cases)
}

/// Prints each case's time in the first setup, and the others' ratios to that.
fn compare(plan: &Plan, unit: &str, setups: &[Setup], cases: &[(String, Request)]) -> Result<()> {
    let mut times = vec![vec![Vec::new(); setups.len()]; cases.len()];
    for round in 0..plan.rounds(15) {
        for index in (0..setups.len()).map(|turn| (round + turn) % setups.len()) {
            let mut subject = plan.start(setups[index])?;
            // The driver compiles, and pools fill.
            subject.ask(cases[0].1)?;
            for ((_, request), times) in cases.iter().zip(&mut times) {
                let ns = subject.ask(*request)?.wall_ns;
                ensure!(ns > 0.0, "the {} worker measured nothing", setups[index].name());
                times[index].push(ns);
            }
            subject.finish()?;
        }
    }
    print_header([unit].into_iter().chain(setups.iter().map(|setup| setup.name())));
    for ((name, _), times) in cases.iter().zip(&times) {
        let first = format!("{:.2} µs", median(times[0].iter().copied()) / 1e3);
        let ratio = |own: &Vec<f64>| spread(3, own.iter().zip(&times[0]).map(|(a, b)| a / b));
        print_row([name.clone(), first].into_iter().chain(times[1..].iter().map(ratio)));
    }
    Ok(())
}
