//! Reading the memory of a program, which may be this one or another.

pub const PAGE: u64 = 4096;

/// A program's memory. A read gives `None` where there is nothing to read.
pub trait Memory {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Option<()>;

    #[inline]
    fn array<const LEN: usize>(&mut self, address: u64) -> Option<[u8; LEN]> {
        let mut bytes = [0; LEN];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    #[inline]
    fn word(&mut self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_le_bytes)
    }

    #[inline]
    fn int(&mut self, address: u64) -> Option<i32> {
        self.array(address).map(i32::from_le_bytes)
    }

    fn bytes(&mut self, address: u64, len: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len.try_into().ok()?];
        self.read(address, &mut bytes).map(|()| bytes)
    }
}

/// A copy of some memory, and the address that it was made from.
pub struct Copied<'a>(pub u64, pub &'a [u8]);

impl Memory for Copied<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Option<()> {
        let rest = self.1.get(usize::try_from(address.checked_sub(self.0)?).ok()?..)?;
        rest.get(..into.len()).map(|bytes| into.copy_from_slice(bytes))
    }
}
