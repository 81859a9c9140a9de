//! A series of any length in bounded memory.

const MOST_VALUES: usize = 1024;

/// Values in their order. A long series keeps only evenly spaced ones.
#[derive(Clone, Debug)]
pub struct Thinned<T> {
    values: Vec<T>,
    seen: u64,
    /// How often it has been thinned.
    level: u32,
}

impl<T> Default for Thinned<T> {
    fn default() -> Self {
        Self { values: Vec::new(), seen: 0, level: 0 }
    }
}

impl<T> Thinned<T> {
    pub fn push(&mut self, value: T) {
        // Thirds, since steps that alternate would all fall on one side of a halving.
        if self.seen.is_multiple_of(3_u64.pow(self.level)) {
            self.values.push(value);
        }
        self.seen += 1;
        if self.values.len() > MOST_VALUES {
            let mut places = 0_u32..;
            self.values.retain(|_| places.next().is_some_and(|place| place % 3 == 0));
            self.level += 1;
        }
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }
}
