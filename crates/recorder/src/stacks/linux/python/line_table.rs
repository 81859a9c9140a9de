//! The tables that give the line of each instruction of a code object.
//!
//! Each function gives the line's distance from the code's first, or `None` if the instruction at
//! `offset` bytes has no line.

/// CPython 3.10: pairs of a length in bytes and a change of line.
pub fn of_pairs(table: &[u8], offset: i64) -> Option<i64> {
    const NO_LINE: i8 = i8::MIN;
    let (mut end, mut line) = (0, 0);
    for pair in table.chunks_exact(2) {
        let change = Some(pair[1].cast_signed()).filter(|&change| change != NO_LINE);
        (end, line) = (end + i64::from(pair[0]), line + i64::from(change.unwrap_or(0)));
        if offset < end {
            return change.map(|_| line);
        }
    }
    None
}

/// CPython 3.11 and later: entries whose first byte has its top bit set, then a form and a length.
pub fn of_locations(table: &[u8], offset: i64) -> Option<i64> {
    const NO_LINE: u8 = 15;
    let (mut end, mut line) = (0, 0);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let form = entry[0] >> 3 & 15;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed(&entry[1..]),
            _ => 0,
        };
        end += 2 * (i64::from(entry[0] & 7) + 1);
        if offset < end {
            return (form != NO_LINE).then_some(line);
        }
    }
    None
}

/// Six bits a byte, lowest first, with the sign in the lowest bit of all.
fn signed(bytes: &[u8]) -> i64 {
    let len = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1).min(6);
    let value = bytes[..len].iter().rfold(0, |value, byte| value << 6 | i64::from(byte & 0x3f));
    if value & 1 == 1 { -(value >> 1) } else { value >> 1 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn lines_may_go_back_or_be_missing() {
        let lines =
            |of: fn(&[u8], i64) -> _, table| [0, 2, 4, 6, 8].map(|offset| of(table, offset));
        let expected = [Some(1), Some(1), None, Some(-99), None];
        assert_eq!(lines(of_pairs, &[4, 1, 2, 0x80, 2, 156]), expected);
        assert_eq!(lines(of_locations, &[0xd9, 4, 9, 0xf8, 0xe8, 0x49, 3]), expected);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_table_has_no_line_past_its_end(table in prop::collection::vec(any::<u8>(), 0..200)) {
            let end = 255 * table.len() as i64;
            prop_assert_eq!((of_pairs(&table, end), of_locations(&table, end)), (None, None));
        }
    }
}
