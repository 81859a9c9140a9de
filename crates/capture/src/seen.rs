//! The names that went by, for telling a user whose trigger never fired.

use std::collections::HashMap;

const MAX_NAMES: usize = 1024;
const MAX_NAME_BYTES: usize = 200;
const LISTED: usize = 12;

/// A number for each of the first names seen.
#[derive(Debug, Default)]
pub struct Seen {
    numbers: HashMap<String, u64>,
    has_overflowed: bool,
}

impl Seen {
    /// Changes the number of `name`, which starts at 0.
    pub fn update(&mut self, name: &str, change: impl FnOnce(u64) -> u64) {
        let name = clip(name);
        if let Some(number) = self.numbers.get_mut(name) {
            *number = change(*number);
        } else if self.numbers.len() < MAX_NAMES {
            self.numbers.insert(name.to_owned(), change(0));
        } else {
            self.has_overflowed = true;
        }
    }

    /// The names with the highest numbers, unless there are none. Those that resemble `sought`
    /// come first.
    pub fn list(&self, sought: &str, show: impl Fn(u64) -> String) -> Option<String> {
        let sought = sought.trim_matches('*').to_lowercase();
        let mut all: Vec<_> = self.numbers.iter().collect();
        all.sort_by_cached_key(|&(name, &number)| {
            (!name.to_lowercase().contains(&sought), std::cmp::Reverse(number), name)
        });
        let describe = |&(name, &number): &(&String, &u64)| format!("{name:?} ({})", show(number));
        let mut parts: Vec<_> = all.iter().take(LISTED).map(describe).collect();
        if all.len() > LISTED {
            let bound = if self.has_overflowed { "over " } else { "" };
            parts.push(format!("and {bound}{} more", all.len() - LISTED));
        }
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

/// As much of a name as a message shows.
pub fn clip(name: &str) -> &str {
    (0..=MAX_NAME_BYTES).rev().find_map(|end| name.get(..end.min(name.len()))).unwrap_or_default()
}
