//! The few parts of the Protocol Buffers encoding that Perfetto's packets and pprof's profiles need.

/// Appends `value` in groups of seven bits, lowest first.
#[inline]
fn put(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

/// A message being encoded.
#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn key(&mut self, field: u32, wire_type: u64) {
        put(&mut self.0, u64::from(field) << 3 | wire_type);
    }

    pub fn number(&mut self, field: u32, value: u64) -> &mut Self {
        self.key(field, 0);
        put(&mut self.0, value);
        self
    }

    pub fn packed(&mut self, field: u32, values: &[u64]) -> &mut Self {
        self.nested(field, |message| {
            values.iter().for_each(|&value| put(&mut message.0, value));
            message
        })
    }

    pub fn fixed(&mut self, field: u32, bits: u64) -> &mut Self {
        self.key(field, 1);
        self.0.extend(bits.to_le_bytes());
        self
    }

    pub fn text(&mut self, field: u32, text: &str) -> &mut Self {
        self.key(field, 2);
        put(&mut self.0, text.len() as u64);
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    /// A field whose contents `fill` appends.
    pub fn nested(&mut self, field: u32, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.key(field, 2);
        self.0.push(0);
        let start = self.0.len();
        fill(self);
        match self.0.len() - start {
            len @ ..0x80 => self.0[start - 1] = len as u8,
            len => {
                let end = self.0.len();
                put(&mut self.0, len as u64);
                let prefix_len = self.0.len() - end;
                self.0[start..].rotate_right(prefix_len);
                self.0.remove(start - 1);
            }
        }
        self
    }

    /// A text field, formatted in place.
    pub fn shown(&mut self, field: u32, value: &dyn std::fmt::Display) -> &mut Self {
        use std::io::Write;
        self.nested(field, |message| {
            // Writing to a vector cannot fail.
            let _ = write!(message.0, "{value}");
            message
        })
    }
}
