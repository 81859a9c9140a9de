//! Which places made the calls of each row.

use super::Row;
use crate::Input;
use crate::stacks::{CallerSums, PlaceId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The most pairs of a row and a place that are followed.
const MAX_PAIRS: usize = 1 << 19;

/// The calls and their time, by the number of a row and a place.
#[derive(Clone, Default)]
pub struct Callers(FxHashMap<(u32, PlaceId), (u64, Option<u64>)>);

impl Callers {
    #[inline]
    pub fn add(&mut self, row: u32, place: PlaceId, calls: u64, ns: Option<u64>) {
        if place != PlaceId::NO_STACK
            && (self.0.len() < MAX_PAIRS || self.0.contains_key(&(row, place)))
        {
            let sums = self.0.entry((row, place)).or_default();
            sums.0 += calls;
            sums.1 = ns.map(|ns| ns.saturating_add(sums.1.unwrap_or(0))).or(sums.1);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(&(row, place), &(calls, ns))| self.add(row, place, calls, ns));
    }

    /// The place with the greatest `weight` of calls and time, over the rows that `has` holds for.
    /// It must have a quarter of all that weight.
    pub fn heaviest(
        &self,
        has: impl Fn(u32) -> bool,
        weight: fn(u64, u64) -> u64,
    ) -> Option<PlaceId> {
        let mut places = FxHashMap::<PlaceId, u128>::default();
        for (&(_, place), &(calls, ns)) in self.0.iter().filter(|((row, _), _)| has(*row)) {
            *places.entry(place).or_default() += u128::from(weight(calls, ns.unwrap_or(0)));
        }
        let all: u128 = places.values().sum();
        let known = places.into_iter().filter(|&(place, own)| place.is_known() && own >= all / 4);
        known.max_by_key(|&(place, own)| (own, Reverse(place))).map(|(place, _)| place)
    }

    /// Gives `rows`, which are in the order of their numbers, their callers.
    pub fn give_to(self, rows: &mut [Row], input: &Input) {
        let mut all = Vec::from_iter(self.0);
        all.sort_unstable_by_key(|&((_, place), (calls, ns))| (Reverse((ns, calls)), place));
        for ((row, place), (calls, total_ns)) in all {
            if let Some(row) = rows.get_mut(row as usize) {
                row.callers.push(CallerSums { at: input.place(place).cloned(), calls, total_ns });
            }
        }
    }
}
