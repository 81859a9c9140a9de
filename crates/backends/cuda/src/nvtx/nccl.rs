//! Telling from NCCL's ranges what each of its launches sends.
//!
//! A lone collective is launched inside its own range. Those of a group are launched together, inside
//! the outermost `ncclGroupEnd`, so they count as one operator.

use super::schemas::Fields;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::Mutex;
use warpglass_runtime::{PerProcess, Session, lock, thread_id};
use warpglass_trace::{Communicator, Message, Traffic};

pub const DOMAIN: &[u8] = b"NCCL";

/// The most communicators that a process describes.
const MAX_COMMUNICATORS: usize = 1 << 14;

const SEND: &[u8] = b"ncclSend";
const RECEIVE: &[u8] = b"ncclRecv";

/// The name of what a range launches, and what that sends.
pub type Collective = (Vec<u8>, Message);

thread_local!(static GROUP_DEPTH: Cell<u32> = const { Cell::new(0) });

#[derive(Default)]
struct State {
    /// By thread, what its open group holds.
    groups: FxHashMap<u32, Group>,
    /// By communicator, this process's rank, unless it has several.
    own_ranks: FxHashMap<u64, Option<u64>>,
    described: usize,
}

fn state() -> &'static Mutex<State> {
    static STATE: PerProcess<Mutex<State>> = PerProcess::new();
    STATE.get_or_init(Mutex::default)
}

/// NCCL's `function` begins. Gives the collectives that it will launch.
pub fn on_call(function: &[u8], fields: Option<Fields>) -> Option<Collective> {
    let depth = GROUP_DEPTH.get();
    match function {
        b"ncclGroupStart" => GROUP_DEPTH.set(depth.saturating_add(1)),
        b"ncclGroupEnd" | b"ncclGroupSimulateEnd" => {
            GROUP_DEPTH.set(depth.saturating_sub(1));
            if depth == 1 {
                return lock(state()).groups.remove(&thread_id())?.finish();
            }
        }
        _ if fields?.bytes.is_none() => on_communicator(fields?),
        _ => {
            let (State { groups, own_ranks, .. }, fields) = (&mut *lock(state()), fields?);
            let own_rank = fields.communicator.and_then(|id| *own_ranks.get(&id)?);
            let mut lone = Group::default();
            let group = if depth > 0 { groups.entry(thread_id()).or_default() } else { &mut lone };
            group.add(function, fields, own_rank);
            return lone.finish();
        }
    }
    None
}

/// NCCL has made a communicator, or is about to destroy one, if `fields` has its ranks.
pub fn on_communicator(fields: Fields) {
    let Some(ranks) = fields.ranks else { return };
    let mut state = lock(state());
    if state.described == MAX_COMMUNICATORS {
        return;
    }
    state.described += 1;
    let communicator = match fields.division {
        Some(_) => Communicator::default(),
        None => Communicator { id: fields.communicator, ranks: ranks.try_into().ok() },
    };
    if let Some(id) = communicator.id {
        let own = state.own_ranks.entry(id).or_insert(fields.rank);
        own.take_if(|own| Some(*own) != fields.rank);
    }
    drop(state);
    Session::current().inspect(|session| session.stream().communicator(communicator));
}

#[derive(Default)]
struct Group {
    /// The first function, and whether any other followed it.
    function: Option<(Vec<u8>, bool)>,
    /// The communicator and the traffic, where all agree, and the bytes of all but sends and receives.
    message: Message,
    /// Sends and receives run side by side. These are the bytes of each.
    directions: [u64; 2],
    lacks_own_rank: bool,
}

impl Group {
    fn add(&mut self, function: &[u8], fields: Fields, own_rank: Option<u64>) {
        let (communicator, bytes) = (fields.communicator, fields.bytes.unwrap_or(0));
        let traffic = match function {
            b"ncclAllReduce" => Traffic::AllReduce,
            b"ncclAllGather" | b"ncclReduceScatter" | b"ncclAlltoAll" | b"ncclGather"
            | b"ncclScatter" => Traffic::EachPeer,
            b"ncclBroadcast" | b"ncclReduce" | SEND | RECEIVE => Traffic::Once,
            _ => Traffic::Unknown,
        };
        let (first, is_mixed) = self.function.get_or_insert_with(|| {
            self.message = Message { bytes: 0, communicator, traffic };
            (function.to_owned(), false)
        });
        *is_mixed |= first != function;
        self.message.communicator.take_if(|&mut id| Some(id) != communicator);
        if self.message.traffic != traffic {
            self.message.traffic = Traffic::Unknown;
        }
        match fields.peer.filter(|_| [SEND, RECEIVE].contains(&function)) {
            // What a rank sends to itself crosses no link.
            Some(peer) if Some(peer) == own_rank => {}
            Some(_) => {
                let total = &mut self.directions[usize::from(function == RECEIVE)];
                *total = total.saturating_add(bytes);
                self.lacks_own_rank |= own_rank.is_none();
            }
            None => self.message.bytes = self.message.bytes.saturating_add(bytes),
        }
    }

    fn finish(self) -> Option<Collective> {
        let (mut message, [sent, received]) = (self.message, self.directions);
        // Otherwise a send and a receive may be the two ends of one message.
        if self.lacks_own_rank && sent.min(received) > 0 {
            message.traffic = Traffic::Unknown;
        }
        let name = match self.function? {
            (function, false) => function,
            _ if message.bytes == 0 => b"ncclSend and ncclRecv".to_vec(),
            _ => b"ncclGroupEnd".to_vec(),
        };
        message.bytes = message.bytes.saturating_add(sent.max(received));
        Some((name, message))
    }
}
