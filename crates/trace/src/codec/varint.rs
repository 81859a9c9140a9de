//! LEB128 numbers, and zigzag differences between wrapping 64-bit values.

#[inline]
pub fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub fn put_difference(out: &mut Vec<u8>, value: u64, base: u64) {
    let difference = value.wrapping_sub(base) as i64;
    put(out, ((difference << 1) ^ (difference >> 63)) as u64);
}

#[inline]
pub fn put_text(out: &mut Vec<u8>, text: &str) {
    put(out, text.len() as u64);
    out.extend_from_slice(text.as_bytes());
}

/// The bytes are not a valid record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

/// The bytes that remain to be read.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        let (&byte, rest) = self.0.split_first().ok_or(Malformed)?;
        self.0 = rest;
        Ok(byte)
    }

    #[inline(always)]
    pub fn number(&mut self) -> Result<u64, Malformed> {
        let value;
        (value, self.0) = match *self.0 {
            [low @ ..0x80, ref rest @ ..] => (low.into(), rest),
            [low, high @ ..0x80, ref rest @ ..] => {
                (u64::from(low & 0x7f) | u64::from(high) << 7, rest)
            }
            [low, middle, high @ ..0x80, ref rest @ ..] => (
                u64::from(low & 0x7f) | u64::from(middle & 0x7f) << 7 | u64::from(high) << 14,
                rest,
            ),
            // A copy, so that the cursor itself can stay in registers.
            _ => Cursor(self.0).long_number()?,
        };
        Ok(value)
    }

    fn long_number(mut self) -> Result<(u64, &'a [u8]), Malformed> {
        let mut value = 0;
        let mut shift = 0;
        while shift < 64 {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((value, self.0));
            }
            shift += 7;
        }
        Err(Malformed)
    }

    #[inline(always)]
    pub fn small(&mut self) -> Result<u32, Malformed> {
        u32::try_from(self.number()?).map_err(|_| Malformed)
    }

    #[inline(always)]
    pub fn difference(&mut self, base: u64) -> Result<u64, Malformed> {
        let zigzag = self.number()?;
        Ok(base.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()))
    }

    #[inline]
    pub fn float(&mut self) -> Result<f64, Malformed> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(f64::from_le_bytes(*bytes))
    }

    /// A length, and that many bytes.
    #[inline(always)]
    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let len = self.small()? as usize;
        let (bytes, rest) = self.0.split_at_checked(len).ok_or(Malformed)?;
        self.0 = rest;
        Ok(bytes)
    }

    #[inline]
    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        std::str::from_utf8(self.bytes()?).map_err(|_| Malformed)
    }
}
