//! What single modes cost, each on the work that shows it most. Setups take short turns, since
//! a machine's speed drifts, and get new processes now and then, since one can be lucky for life.

use anyhow::{Result, ensure};

use crate::Plan;
use crate::figures::{median, print_header, print_row, spread};
use crate::speed::KERNELS;
use crate::subject::{Setup, Subject};
use crate::worker::{DRAWS, LOOP_BATCH, Reply, Request};

const ROUNDS_A_PROCESS: usize = 25;

/// Gives the time of a part of a buffer.
type Part = fn(&Reply) -> f64;

/// `--lines` beside a plain recording.
pub fn lines(plan: &Plan) -> Result<()> {
    let cases = KERNELS.iter().flat_map(|&(kernel, groups, rounds)| {
        [(false, "overlapping"), (true, "barriers")].map(|(barriers, order)| {
            (format!("{kernel}, {order}"), Request::Mean(plan.case(groups, rounds, barriers)))
        })
    });
    compare(plan, ("A dispatch", 5), &[Setup::AUTO, Setup::Lines], &Vec::from_iter(cases)).map(drop)
}

/// The draws that `auto` times at random.
pub fn draws(plan: &Plan) -> Result<()> {
    let frames = if plan.quick { 10 } else { 50 };
    let cases = [10, DRAWS].map(|runs| {
        (format!("{DRAWS} small draws, {runs} binds"), Request::Frames { frames, runs })
    });
    let setups = [Setup::Unprofiled, Setup::Recorded("submit"), Setup::AUTO];
    compare(plan, ("A frame", 50), &setups, &cases).map(drop)
}

/// A program that records, submits and waits for one small buffer at a time.
pub fn submissions(plan: &Plan) -> Result<()> {
    let buffers = if plan.quick { 20 } else { 50 };
    let cases = [1, LOOP_BATCH].map(|dispatches| {
        (format!("{dispatches} overlapping"), Request::Loop { buffers, dispatches })
    });
    let setups = [
        Setup::Unprofiled,
        Setup::Ends,
        Setup::NoStacks,
        Setup::AUTO,
        Setup::Budget,
        Setup::SHADER,
        Setup::Standby,
    ];
    let replies = compare(plan, ("A buffer", 100), &setups, &cases)?;
    print_header(["µs of a buffer"].into_iter().chain(setups.iter().map(|setup| setup.name())));
    let parts: [(_, Part); 3] = [
        ("recording", |it| it.record_ns),
        ("submitting", |it| it.submit_ns),
        ("waiting", |it| it.wall_ns - it.record_ns - it.submit_ns),
    ];
    for ((name, _), replies) in cases.iter().zip(&replies) {
        for (part, ns) in parts {
            let cell = |own: &Vec<Reply>| format!("{:.1}", median(own.iter().map(ns)) / 1e3);
            print_row([format!("{name}, {part}")].into_iter().chain(replies.iter().map(cell)));
        }
    }
    let [no_stacks, auto] = [2, 3].map(|index| &replies[1][index]);
    println!("\n`auto` over `--no-stacks`, for {LOOP_BATCH}: {}", ratio(auto, no_stacks));
    Ok(())
}

fn ratio(own: &[Reply], base: &[Reply]) -> String {
    spread(3, own.iter().zip(base).map(|(own, base)| own.wall_ns / base.wall_ns))
}

/// Prints each case's time in the first setup, and the others' ratios to that. Gives the replies by
/// case, setup and round.
fn compare(
    plan: &Plan,
    (unit, usual_rounds): (&str, usize),
    setups: &[Setup],
    cases: &[(String, Request)],
) -> Result<Vec<Vec<Vec<Reply>>>> {
    let mut replies = vec![vec![Vec::new(); setups.len()]; cases.len()];
    for rounds in Vec::from_iter(0..plan.rounds(usual_rounds)).chunks(ROUNDS_A_PROCESS) {
        let mut subjects = setups.iter().map(|&it| plan.start(it)).collect::<Result<Vec<_>>>()?;
        // The driver compiles, and pools fill.
        for subject in &mut subjects {
            cases.iter().try_for_each(|(_, request)| subject.ask(*request).map(drop))?;
        }
        for round in rounds {
            for index in (0..setups.len()).map(|turn| (round + turn) % setups.len()) {
                for ((_, request), replies) in cases.iter().zip(&mut replies) {
                    let reply = subjects[index].ask(*request)?;
                    let name = setups[index].name();
                    ensure!(reply.wall_ns > 0.0, "the {name} worker measured nothing");
                    replies[index].push(reply);
                }
            }
        }
        subjects.iter_mut().try_for_each(Subject::finish)?;
    }
    print_header([unit].into_iter().chain(setups.iter().map(|setup| setup.name())));
    for ((name, _), replies) in cases.iter().zip(&replies) {
        let first = format!("{:.2} µs", median(replies[0].iter().map(|it| it.wall_ns)) / 1e3);
        let ratios = replies[1..].iter().map(|own| ratio(own, &replies[0]));
        print_row([name.clone(), first].into_iter().chain(ratios));
    }
    Ok(replies)
}
