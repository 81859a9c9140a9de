//! The operations of NVIDIA's instruction sets from Turing to Blackwell, as `nvdisasm` names them.

use warpglass_trace::code::InstructionClass::{self, *};

pub const BRANCH: u16 = 0x147;
pub const EXIT: u16 = 0x14d;
pub const RETURN: u16 = 0x150;
pub const WIDE_LOAD: u16 = 0x17e;
pub const WIDE_STORE: u16 = 0x17f;
pub const CONSTANT_LOAD: u16 = 0x182;

#[rustfmt::skip]
const KNOWN: &[(InstructionClass, &[(u16, &str)])] = &[
    (Arithmetic, &[
        (0x002, "MOV"), (0x003, "P2R"), (0x004, "R2P"), (0x005, "CS2R"), (0x007, "SEL"),
        (0x008, "FSEL"), (0x009, "FMNMX"), (0x00a, "FSET"), (0x00b, "FSETP"), (0x00c, "ISETP"),
        (0x010, "IADD3"), (0x011, "LEA"), (0x012, "LOP3"), (0x013, "IABS"), (0x016, "PRMT"),
        (0x017, "IMNMX"), (0x019, "SHF"), (0x01a, "SGXT"), (0x01b, "BMSK"), (0x01c, "PLOP3"),
        (0x020, "FMUL"), (0x021, "FADD"), (0x023, "FFMA"), (0x024, "IMAD"), (0x025, "IMAD"),
        (0x026, "IDP"), (0x027, "IMAD"), (0x030, "HADD2"), (0x031, "HFMA2"), (0x032, "HMUL2"),
        (0x033, "HSET2"), (0x034, "HSETP2"), (0x035, "HFMA2"), (0x036, "VIADD"), (0x03e, "F2FP"),
        (0x040, "HMNMX2"), (0x045, "I2FP"), (0x046, "VIADDMNMX"), (0x048, "VIMNMX"),
        (0x082, "UMOV"), (0x087, "USEL"), (0x08c, "UISETP"), (0x090, "UIADD3"), (0x091, "ULEA"),
        (0x092, "ULOP3"), (0x096, "UPRMT"), (0x097, "UIADD3"), (0x099, "USHF"), (0x09c, "UPLOP3"),
        (0x0a4, "UIMAD"), (0x0a5, "UIMAD"), (0x0ca, "R2UR"), (0x1c2, "R2UR"),
    ]),
    (Special, &[
        (0x100, "FLO"), (0x101, "BREV"), (0x102, "FCHK"), (0x104, "F2F"), (0x105, "F2I"),
        (0x106, "I2F"), (0x107, "FRND"), (0x108, "MUFU"), (0x109, "POPC"), (0x111, "F2I"),
        (0x112, "I2F"),
    ]),
    (Double, &[(0x028, "DMUL"), (0x029, "DADD"), (0x02a, "DSETP"), (0x02b, "DFMA"), (0x113, "FRND")]),
    (DoubleConversion, &[(0x110, "F2F")]),
    (Load, &[
        (WIDE_LOAD, "LDG"), (0x180, "LD"), (0x181, "LDG"), (0x1ae, "LDGSTS"), (0x1b4, "UTMALDG"),
        (0x1ba, "UBLKCP"),
    ]),
    (Store, &[(WIDE_STORE, "STG"), (0x185, "ST"), (0x186, "STG"), (0x1b5, "UTMASTG")]),
    (Local, &[(0x183, "LDL"), (0x187, "STL")]),
    (Shared, &[
        (0x03b, "LDSM"), (0x044, "STSM"), (0x184, "LDS"), (0x188, "STS"), (0x18c, "ATOMS"),
        (0x18d, "ATOMS"),
    ]),
    (Texture, &[
        (0x160, "TEX"), (0x161, "TEX"), (0x163, "TLD4"), (0x164, "TLD4"), (0x166, "TLD"),
        (0x167, "TLD"), (0x16c, "TXD"), (0x16d, "TXD"), (0x197, "SULD"), (0x198, "SULD"),
        (0x199, "SULD"), (0x19a, "SULD"),
    ]),
    (Atomic, &[
        (0x18a, "ATOM"), (0x18b, "ATOM"), (0x18e, "RED"),
        (0x1a2, "ATOM"), (0x1a3, "ATOMG"), (0x1a6, "RED"), (0x1a8, "ATOMG"), (0x1a9, "ATOMG"),
    ]),
    (Barrier, &[
        (0x11d, "BAR"), (0x148, "WARPSYNC"), (0x192, "MEMBAR"), (0x1a7, "SYNCS"), (0x1b1, "SYNCS"),
        (0x1b2, "SYNCS"), (0x1c5, "WARPGROUP"), (0x1c6, "FENCE"),
    ]),
    (Subgroup, &[
        (0x006, "VOTE"), (0x086, "VOTEU"), (0x189, "SHFL"), (0x1a1, "MATCH"), (0x1c4, "REDUX"),
    ]),
    (Matrix, &[
        (0x037, "IMMA"), (0x03c, "HMMA"), (0x03d, "BMMA"), (0x03f, "DMMA"), (0x07a, "QMMA"),
        (0x1ea, "UTCMMA"), (0x1f0, "HGMMA"), (0x1f1, "IGMMA"), (0x1f3, "QGMMA"),
    ]),
    (Branch, &[
        (0x141, "BSYNC"), (0x142, "BREAK"), (0x143, "CALL"), (0x144, "CALL"), (0x145, "BSSY"),
        (BRANCH, "BRA"), (0x149, "BRX"), (0x14a, "JMP"), (EXIT, "EXIT"), (RETURN, "RET"),
    ]),
    (Other, &[
        (0x0b9, "ULDC"), (0x0cb, "CS2UR"),
        (0x118, "NOP"), (0x119, "S2R"), (0x11a, "DEPBAR"), (0x146, "YIELD"),
        (0x15d, "NANOSLEEP"), (CONSTANT_LOAD, "LDC"), (0x18f, "CCTL"), (0x1ac, "LDCU"),
        (0x1af, "LDGDEPBAR"), (0x1c3, "S2UR"),
    ]),
];

/// The name and the class of an operation, from the lowest 9 bits of its instruction.
pub fn find(opcode: u16, architecture: u32) -> Option<(&'static str, InstructionClass)> {
    match (opcode, architecture) {
        (0x035, 120..) => Some(("IADD", Arithmetic)),
        (0x036, ..90) => Some(("HMMA", Matrix)),
        _ => KNOWN.iter().find_map(|&(class, operations)| {
            Some((operations.iter().find(|it| it.0 == opcode)?.1, class))
        }),
    }
}
