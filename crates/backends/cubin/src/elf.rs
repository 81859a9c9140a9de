//! The sections and symbols of a cubin.

use crate::Error;
use crate::kernel::Kernel;
use crate::line_table::LineTable;
use object::elf::{EM_CUDA, FileHeader64, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex};

type Header = FileHeader64<LE>;

/// From this version of the file's ABI on, the architecture is in the second byte of its flags.
const NEWER_ABI: u8 = 8;
/// In a symbol's `st_other`, the mark of a kernel.
const ENTRY: u8 = 0x10;
const TURING: u32 = 75;

/// A module of machine code.
pub struct Cubin<'a> {
    bytes: &'a [u8],
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
    /// 90 for `sm_90`.
    architecture: u32,
    lines: std::cell::OnceCell<Result<Option<LineTable>, Error>>,
}

/// Where a function begins. One that was not inlined mostly lies in the section of its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// The number of its section, which is that of a [`Kernel`].
    pub section: u16,
    /// In bytes, from the start of that.
    pub offset: u64,
}

impl<'a> Cubin<'a> {
    /// Reads the headers only.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let header = Header::parse(bytes).ok().filter(|it| it.e_machine(LE) == EM_CUDA);
        let header = header.ok_or(Error::Malformed)?;
        let sections = header.sections(LE, bytes).or(Err(Error::Malformed))?;
        let symbols = sections.symbols(LE, bytes, SHT_SYMTAB).or(Err(Error::Malformed))?;
        let shift = if header.e_ident.abi_version >= NEWER_ABI { 8 } else { 0 };
        let architecture = (header.e_flags(LE) >> shift) & 0xff;
        if architecture < TURING {
            return Err(Error::TooOld);
        }
        Ok(Self { bytes, sections, symbols, architecture, lines: Default::default() })
    }

    /// Each function's symbol and place.
    pub fn functions(&self) -> impl Iterator<Item = (&'a [u8], Location)> {
        let defined = |it: &&<Header as FileHeader>::Sym| !it.is_undefined(LE);
        let all = self.symbols.iter().filter(defined).filter(|it| it.st_type() == STT_FUNC);
        all.filter_map(|symbol| {
            let location = Location { section: symbol.st_shndx(LE), offset: symbol.st_value(LE) };
            Some((self.symbols.symbol_name(LE, symbol).ok()?, location))
        })
    }

    /// Where the function with this symbol begins.
    pub fn locate(&self, symbol: &[u8]) -> Result<Location, Error> {
        let found = self.functions().find(|(name, _)| *name == symbol);
        found.map(|(_, location)| location).ok_or(Error::NoSuchFunction)
    }

    /// Whether a section holds a kernel, and not a function that was compiled apart from its callers.
    pub fn is_launchable(&self, section: u16) -> bool {
        self.symbols.iter().any(|it| it.st_shndx(LE) == section && it.st_other() & ENTRY != 0)
    }

    /// The code in a section.
    pub fn kernel(&self, section: u16) -> Result<Kernel, Error> {
        let start = Location { section, offset: 0 };
        let (symbol, _) = self.functions().find(|it| it.1 == start).ok_or(Error::NoSuchFunction)?;
        let header = self.sections.section(SectionIndex(section.into()));
        let text = header.and_then(|it| it.data(LE, self.bytes)).or(Err(Error::Malformed))?;
        let lines = self.lines.get_or_init(|| self.line_table());
        let symbol = String::from_utf8_lossy(symbol).into_owned();
        Kernel::new(symbol, self.architecture, text, section, lines)
    }

    fn line_table(&self) -> Result<Option<LineTable>, Error> {
        let Some((index, header)) = self.sections.section_by_name(LE, b".debug_line") else {
            return Ok(None);
        };
        let mut table = header.data(LE, self.bytes).or(Err(Error::Malformed))?.to_vec();
        self.relocate(index, &mut table).ok_or(Error::Malformed)?;
        LineTable::parse(&table).map(Some).or(Err(Error::Malformed))
    }

    /// Every section of code starts at address 0. This gives each the addresses of
    /// [`LineTable::address`] instead.
    fn relocate(&self, index: SectionIndex, table: &mut [u8]) -> Option<()> {
        let mut apply = |offset: u64, symbol: u32, addend: Option<i64>| {
            let symbol = self.symbols.symbol(SymbolIndex(symbol as usize)).ok()?;
            let field: &mut [u8; 8] = table.get_mut(offset as usize..)?.first_chunk_mut()?;
            let addend = addend.unwrap_or(i64::from_le_bytes(*field));
            let offset = symbol.st_value(LE).wrapping_add_signed(addend);
            *field = LineTable::address(symbol.st_shndx(LE), offset).to_le_bytes();
            Some(())
        };
        for section in self.sections.iter().filter(|it| it.info_link(LE) == index) {
            for it in section.rel(LE, self.bytes).ok()?.iter().flat_map(|it| it.0) {
                apply(it.r_offset.get(LE), it.r_sym(LE), None)?;
            }
            for it in section.rela(LE, self.bytes).ok()?.iter().flat_map(|it| it.0) {
                apply(it.r_offset.get(LE), it.r_sym(LE, false), Some(it.r_addend.get(LE)))?;
            }
        }
        Some(())
    }
}
