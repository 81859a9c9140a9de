//! The steps of a run of any length in bounded memory, for plotting.

use super::Step;

/// Every step of a short run. A long run is cut into equal groups of steps, and each gives its first
/// step, so that the usual ones are there, and its slowest, so that no spike is lost.
#[derive(Default)]
pub struct StepSample {
    groups: Vec<[Step; 2]>,
    seen: u64,
    /// How often the groups have been merged.
    level: u32,
}

impl StepSample {
    pub fn push(&mut self, step: Step, most_groups: usize) {
        // Thirds, since steps that alternate would all fall on one side of a halving.
        match self.groups.last_mut() {
            Some([_, slowest]) if !self.seen.is_multiple_of(3_u64.pow(self.level)) => {
                *slowest = slower(*slowest, step);
            }
            _ => self.groups.push([step; 2]),
        }
        self.seen += 1;
        if self.groups.len() > most_groups.max(1) {
            let merged = |three: &[[Step; 2]]| {
                [three[0][0], three.iter().map(|group| group[1]).fold(three[0][1], slower)]
            };
            self.groups = self.groups.chunks(3).map(merged).collect();
            self.level += 1;
        }
    }

    /// In their order.
    pub fn steps(&self) -> Vec<Step> {
        let mut steps = self.groups.as_flattened().to_vec();
        steps.dedup_by_key(|step| step.number);
        steps
    }
}

fn slower(known: Step, step: Step) -> Step {
    if step.duration_ns > known.duration_ns { step } else { known }
}

#[cfg(test)]
mod tests {
    use super::super::{Split, StepState};
    use super::*;

    #[test]
    fn a_long_run_keeps_evenly_spaced_steps_and_every_spike() {
        let mut sample = StepSample::default();
        for number in 1..=27 {
            let duration_ns = if [5, 27].contains(&number) { 9 } else { 1 };
            let (state, split) = (StepState::Steady, Split::default());
            let [start_ns, busy_ns, commands, total_ns] = [0; 4];
            let step =
                Step { number, start_ns, duration_ns, state, busy_ns, commands, total_ns, split };
            sample.push(step, 4);
        }
        let numbers = Vec::from_iter(sample.steps().iter().map(|step| step.number));
        assert_eq!(numbers, [1, 5, 10, 19, 27]);
    }
}
