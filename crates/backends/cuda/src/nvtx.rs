//! NVTX, taken straight from the program and not through CUPTI.
//!
//! That way a range costs no activity record, and may open before CUDA has started.

mod nccl;
mod schemas;

use crate::bindings::{constants, structs};
use libc::wchar_t;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;
use warpglass_recorder::ranges::{Entry, HostLog, Key, Role, end_range, jax, start_range};
use warpglass_runtime::library::bytes;
use warpglass_runtime::{PerProcess, Settings, guard, lock};
use warpglass_trace::{Api, HostNs};

constants! {
    CALLBACKS = 1 "NVTX_ETID_CALLBACKS",
    CORE = 1 "NVTX_CB_MODULE_CORE",
    DOMAINS = 5 "NVTX_CB_MODULE_CORE2",
    ASCII = 1 "NVTX_MESSAGE_TYPE_ASCII",
    UNICODE = 2 "NVTX_MESSAGE_TYPE_UNICODE",
    REGISTERED = 3 "NVTX_MESSAGE_TYPE_REGISTERED",
    MARK_EX = 1 "NVTX_CBID_CORE_MarkEx",
    MARK_A = 2 "NVTX_CBID_CORE_MarkA",
    MARK_W = 3 "NVTX_CBID_CORE_MarkW",
    START_EX = 4 "NVTX_CBID_CORE_RangeStartEx",
    START_A = 5 "NVTX_CBID_CORE_RangeStartA",
    START_W = 6 "NVTX_CBID_CORE_RangeStartW",
    END = 7 "NVTX_CBID_CORE_RangeEnd",
    PUSH_EX = 8 "NVTX_CBID_CORE_RangePushEx",
    PUSH_A = 9 "NVTX_CBID_CORE_RangePushA",
    PUSH_W = 10 "NVTX_CBID_CORE_RangePushW",
    POP = 11 "NVTX_CBID_CORE_RangePop",
    DOMAIN_MARK = 1 "NVTX_CBID_CORE2_DomainMarkEx",
    DOMAIN_START = 2 "NVTX_CBID_CORE2_DomainRangeStartEx",
    DOMAIN_END = 3 "NVTX_CBID_CORE2_DomainRangeEnd",
    DOMAIN_PUSH = 4 "NVTX_CBID_CORE2_DomainRangePushEx",
    DOMAIN_POP = 5 "NVTX_CBID_CORE2_DomainRangePop",
    REGISTER_A = 10 "NVTX_CBID_CORE2_DomainRegisterStringA",
    REGISTER_W = 11 "NVTX_CBID_CORE2_DomainRegisterStringW",
    CREATE_A = 12 "NVTX_CBID_CORE2_DomainCreateA",
    CREATE_W = 13 "NVTX_CBID_CORE2_DomainCreateW",
    PAYLOADS = 2 "NVTX_EXT_PAYLOAD_MODULEID",
    HAS_PAYLOADS = 0xDFBD0009 "(uint32_t)NVTX_PAYLOAD_TYPE_EXT",
    STATIC_SCHEMA = 1 "NVTX_PAYLOAD_SCHEMA_TYPE_STATIC",
    HAS_TYPE = 4 "NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE",
    HAS_ENTRIES = 16 "NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES",
    HAS_ENTRY_COUNT = 32 "NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES",
    HAS_ID = 256 "NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID",
    TYPE_INT = 5 "NVTX_PAYLOAD_ENTRY_TYPE_INT",
    TYPE_UINT64 = 18 "NVTX_PAYLOAD_ENTRY_TYPE_UINT64",
    TYPE_SIZE = 22 "NVTX_PAYLOAD_ENTRY_TYPE_SIZE",
    REGISTER_SCHEMA = 0 "NVTX3EXT_CBID_nvtxPayloadSchemaRegister",
    PAYLOAD_MARK = 2 "NVTX3EXT_CBID_nvtxMarkPayload",
    PAYLOAD_PUSH = 3 "NVTX3EXT_CBID_nvtxRangePushPayload",
    PAYLOAD_POP = 4 "NVTX3EXT_CBID_nvtxRangePopPayload",
    PAYLOAD_START = 5 "NVTX3EXT_CBID_nvtxRangeStartPayload",
    PAYLOAD_END = 6 "NVTX3EXT_CBID_nvtxRangeEndPayload",
}

structs! {
    Attributes "nvtxEventAttributes_t" {
        _looks: [u64; 2],
        payload_type: u32 = "payloadType",
        payload_count: u32 = "reserved0",
        payloads: *const Payload = "payload",
        message_type: u32 = "messageType",
        message: *const c_void = "message",
    }
    Payload "nvtxPayloadData_t" {
        schema: u64 = "schemaId",
        len: usize = "size",
        bytes: *const u8 = "payload",
    }
    Schema "nvtxPayloadSchemaAttr_t" {
        present: u64 = "fieldMask",
        _name: usize,
        kind: u64 = "type",
        _flags: u64,
        entries: *const SchemaEntry = "entries",
        entry_count: usize = "numEntries",
        _size_and_alignment: [usize; 2],
        id: u64 = "schemaId",
    }
    SchemaEntry "nvtxPayloadSchemaEntry_t" {
        flags: u64 = "flags",
        kind: u64 = "type",
        name: *const c_char = "name",
        _description_and_length: [u64; 2],
        offset: u64 = "offset",
        _semantics: usize,
        _last: usize = "reserved",
    }
    Extension "nvtxExtModuleInfo_t" {
        _version_and_size: [u16; 2],
        module: u16 = "moduleId",
        version: u16 = "compatId",
        segment_count: usize = "segmentsCount",
        segments: *const Segment = "segments",
    }
    Segment "nvtxExtModuleSegment_t" {
        _id: usize,
        slot_count: usize = "slotCount",
        slots: *mut Function = "functionSlots",
    }
    Callbacks "NvtxExportTableCallbacks" {
        _size: usize,
        table: GetTable = "GetModuleFunctionTable",
    }
}

type Function = *const ();
type GetTable = unsafe extern "C" fn(u32, *mut *const *mut Function, *mut u32) -> c_int;

/// A domain or a registered string: its text, which is never freed. Null is the default domain.
type Handle = Option<&'static Vec<u8>>;

thread_local!(static DEPTH: Cell<c_int> = const { Cell::new(0) });

/// Takes over the NVTX calls of one of the program's libraries. Gives false if nothing is recorded.
///
/// # Safety
/// `export_table` is the function that NVTX passes to `InitializeInjectionNvtx2`.
pub unsafe fn initialize_nvtx(export_table: unsafe extern "C" fn(u32) -> *const c_void) -> bool {
    if !is_wanted() {
        return false;
    }
    let functions = [
        (CORE, MARK_EX, mark::<Attributes> as Function),
        (CORE, MARK_A, mark::<c_char> as Function),
        (CORE, MARK_W, mark::<wchar_t> as Function),
        (CORE, START_EX, start::<Attributes> as Function),
        (CORE, START_A, start::<c_char> as Function),
        (CORE, START_W, start::<wchar_t> as Function),
        (CORE, END, end as Function),
        (CORE, PUSH_EX, push::<Attributes> as Function),
        (CORE, PUSH_A, push::<c_char> as Function),
        (CORE, PUSH_W, push::<wchar_t> as Function),
        (CORE, POP, pop as Function),
        (DOMAINS, DOMAIN_MARK, mark_in::<Attributes> as Function),
        (DOMAINS, DOMAIN_START, start_in::<Attributes> as Function),
        (DOMAINS, DOMAIN_END, end_in as Function),
        (DOMAINS, DOMAIN_PUSH, push_in::<Attributes> as Function),
        (DOMAINS, DOMAIN_POP, pop_in as Function),
        (DOMAINS, REGISTER_A, register::<c_char> as Function),
        (DOMAINS, REGISTER_W, register::<wchar_t> as Function),
        (DOMAINS, CREATE_A, intern::<c_char> as Function),
        (DOMAINS, CREATE_W, intern::<wchar_t> as Function),
    ];
    // SAFETY: NVTX gives its table of callbacks, and for each module the addresses of its function
    // pointers, from index 0 to `last`. Each of our functions has the signature of its slot.
    unsafe {
        let Some(callbacks) = export_table(CALLBACKS).cast::<Callbacks>().as_ref() else {
            return false;
        };
        for (module, index, function) in functions {
            let (mut slots, mut last) = (std::ptr::null(), 0);
            if (callbacks.table)(module, &mut slots, &mut last) != 0
                && index <= last
                && let Some(slot) = slots.add(index as usize).read().as_mut()
            {
                *slot = function;
            }
        }
    }
    true
}

/// Takes over the calls of one of NVTX's extensions. Gives false if nothing is recorded.
///
/// A range may be opened by a plain call and closed by one with a payload, as NCCL's are.
///
/// # Safety
/// `extension` is what NVTX passes to `InitializeInjectionNvtxExtension`.
pub unsafe fn initialize_nvtx_extension(extension: *const c_void) -> bool {
    // The payloads come last among the arguments, so our functions can leave them out.
    let functions = [
        (REGISTER_SCHEMA, register_schema as Function),
        (PAYLOAD_MARK, mark_in::<Payload> as Function),
        (PAYLOAD_PUSH, push_in::<Payload> as Function),
        (PAYLOAD_POP, pop_with_payloads as Function),
        (PAYLOAD_START, start_in::<Payload> as Function),
        (PAYLOAD_END, end_in as Function),
    ];
    // SAFETY: NVTX describes the slots of its function pointers, and each of ours fits its slot.
    unsafe {
        let Some(extension) = extension.cast::<Extension>().as_ref().filter(|_| is_wanted()) else {
            return false;
        };
        let is_known = u32::from(extension.module) == PAYLOADS && extension.version >> 8 == 1;
        if is_known && extension.segment_count > 0 {
            let Segment { slots, slot_count, .. } = *extension.segments;
            for (index, function) in functions.into_iter().filter(|it| (it.0 as usize) < slot_count)
            {
                slots.add(index as usize).write(function);
            }
        }
    }
    true
}

fn is_wanted() -> bool {
    let wanted = |settings: &Settings| settings.output.is_some() && settings.records(Api::Cuda);
    guard(|| wanted(Settings::from_env())) == Some(true)
}

/// A form in which NVTX passes a name.
trait Message {
    /// # Safety
    /// `message` is null, or valid for `'a`.
    unsafe fn text<'a>(message: *const Self) -> Cow<'a, [u8]>;

    /// The first payload that comes with it.
    ///
    /// # Safety
    /// As for [`Self::text`].
    unsafe fn payload<'a>(_message: *const Self) -> Option<&'a Payload> {
        None
    }
}

impl Message for c_char {
    unsafe fn text<'a>(message: *const Self) -> Cow<'a, [u8]> {
        // SAFETY: as the caller promises.
        unsafe { bytes(message) }.into()
    }
}

impl Message for wchar_t {
    unsafe fn text<'a>(message: *const Self) -> Cow<'a, [u8]> {
        if message.is_null() {
            return Cow::default();
        }
        // SAFETY: the string is valid up to its zero, and a wide character has 32 bits.
        let wide = unsafe { std::slice::from_raw_parts(message.cast(), libc::wcslen(message)) };
        let decode = |&code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
        wide.iter().map(decode).collect::<String>().into_bytes().into()
    }
}

/// A name that is only in a payload is not decoded.
impl Message for Payload {
    unsafe fn text<'a>(_: *const Self) -> Cow<'a, [u8]> {
        b"payload".into()
    }
}

impl Message for Attributes {
    unsafe fn text<'a>(attributes: *const Self) -> Cow<'a, [u8]> {
        // SAFETY: the struct says which form its message has, and we made every registered string.
        unsafe {
            match attributes.as_ref().map(|given| (given.message_type, given.message)) {
                Some((ASCII, message)) => c_char::text(message.cast()),
                Some((UNICODE, message)) => wchar_t::text(message.cast()),
                Some((REGISTERED, handle)) => {
                    handle.cast::<Vec<u8>>().as_ref().map(Cow::from).unwrap_or_default()
                }
                _ => Cow::default(),
            }
        }
    }

    unsafe fn payload<'a>(attributes: *const Self) -> Option<&'a Payload> {
        let has_one = |it: &&Self| it.payload_type == HAS_PAYLOADS && it.payload_count > 0;
        // SAFETY: the struct says that it points to payloads.
        unsafe { attributes.as_ref().filter(has_one)?.payloads.as_ref() }
    }
}

/// Calls `action` with the parts of a name: `domain:message`, or the message alone.
///
/// # Safety
/// As for [`Message::text`].
unsafe fn with_name<M: Message, R>(
    domain: Handle,
    message: *const M,
    action: impl FnOnce(&[&[u8]]) -> R,
) -> R {
    // SAFETY: as the caller promises.
    let text = unsafe { M::text(message) };
    match domain {
        Some(domain) => action(&[domain, b":", &text]),
        None => action(&[&text]),
    }
}

fn pushed(domain: Handle) -> Key {
    Key::Pushed(domain.map_or(0, |domain| std::ptr::from_ref(domain).addr()))
}

unsafe extern "C" fn mark_in<M: Message>(domain: Handle, message: *const M) {
    let write = |name: &[&[u8]]| HostLog::get().write(Entry::Mark(HostNs::now()), name);
    // SAFETY: NVTX passes the program's message.
    guard(|| unsafe { with_name(domain, message, write) });
}

unsafe extern "C" fn start_in<M: Message>(domain: Handle, message: *const M) -> u64 {
    // SAFETY: NVTX passes the program's message.
    unsafe { with_name(domain, message, start_range) }
}

extern "C" fn end_in(_: Handle, id: u64) {
    end_range(id);
}

unsafe extern "C" fn push_in<M: Message>(domain: Handle, message: *const M) -> c_int {
    let open = |name: &[&[u8]]| {
        let collective = match *name {
            [nccl::DOMAIN, _, function] => {
                // SAFETY: NVTX passes the program's message.
                nccl::on_call(function, unsafe { M::payload(message).and_then(|it| it.read()) })
            }
            [b"TSL", _, _] => {
                jax::follow_annotations();
                None
            }
            _ => None,
        };
        match collective {
            Some((title, message)) => HostLog::get().open_operator(
                pushed(domain),
                name,
                Role::Collective(message),
                &title,
            ),
            None => HostLog::get().open(pushed(domain), name),
        }
    };
    // SAFETY: as above.
    guard(|| unsafe { with_name(domain, message, open) });
    DEPTH.replace(DEPTH.get().saturating_add(1))
}

extern "C" fn pop_in(domain: Handle) -> c_int {
    guard(|| HostLog::get().close(pushed(domain)));
    let depth = DEPTH.get() - 1;
    DEPTH.set(depth.max(0));
    depth
}

unsafe extern "C" fn pop_with_payloads(
    domain: Handle,
    payloads: *const Payload,
    count: usize,
) -> c_int {
    if is_nccl(domain) && count > 0 {
        // SAFETY: NVTX passes the program's payloads.
        guard(|| unsafe { payloads.as_ref()?.read() }.map(nccl::on_communicator));
    }
    pop_in(domain)
}

/// Gives what NVTX itself does without a tool, unless the schema is one of NCCL's.
unsafe extern "C" fn register_schema(domain: Handle, schema: *const Schema) -> u64 {
    // SAFETY: NVTX passes the program's schema.
    let register = || unsafe { schema.as_ref().filter(|_| is_nccl(domain))?.register() };
    guard(register).flatten().unwrap_or(u64::MAX)
}

fn is_nccl(domain: Handle) -> bool {
    domain.is_some_and(|name| name == nccl::DOMAIN)
}

unsafe extern "C" fn mark<M: Message>(message: *const M) {
    // SAFETY: NVTX passes the program's message.
    unsafe { mark_in(None, message) }
}

unsafe extern "C" fn start<M: Message>(message: *const M) -> u64 {
    // SAFETY: NVTX passes the program's message.
    unsafe { start_in(None, message) }
}

extern "C" fn end(id: u64) {
    end_range(id);
}

unsafe extern "C" fn push<M: Message>(message: *const M) -> c_int {
    // SAFETY: NVTX passes the program's message.
    unsafe { push_in(None, message) }
}

extern "C" fn pop() -> c_int {
    pop_in(None)
}

unsafe extern "C" fn register<M: Message>(_: Handle, message: *const M) -> Handle {
    // SAFETY: NVTX passes the program's message.
    unsafe { intern(message) }
}

/// Equal texts get one handle, so that two libraries can share a domain.
unsafe extern "C" fn intern<M: Message>(message: *const M) -> Handle {
    static KNOWN: PerProcess<Mutex<FxHashMap<&[u8], &Vec<u8>>>> = PerProcess::new();
    guard(|| {
        // SAFETY: NVTX passes the program's message.
        let text = unsafe { M::text(message) };
        let mut known = lock(KNOWN.get_or_init(Mutex::default));
        known.get(&*text).copied().unwrap_or_else(|| {
            let kept: &Vec<u8> = Box::leak(Box::new(text.into_owned()));
            known.insert(kept, kept);
            kept
        })
    })
}
