//! Ranges that are operators, and their definitions in the trace.

use super::{tensors, xla};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;
use warpglass_trace::{Message, ModulePathId, Operator, OperatorCall, OperatorId, Stream};

/// Definitions are never freed. Past the first number, a new operator is stored without its sizes, and
/// past the second not at all. That limits modules too.
const MAX_WITH_SIZES: usize = 100_000;
const MAX_OPERATORS: usize = MAX_WITH_SIZES + 10_000;

/// What kind of operator a range is.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// One of PyTorch's. Its details are its tensors.
    Torch {
        /// The module that called it. Without one, it has that of the operator round it.
        module: Option<&'static str>,
        /// Whether it runs a part of a backward pass.
        is_backward: bool,
        /// Whether its tensors could be read.
        has_inputs: bool,
    },
    /// One that launches collectives. Its details are their name.
    Collective(Message),
}

/// One call of an operator.
#[derive(Default)]
pub struct Call {
    signature: Signature,
    module: Option<Cow<'static, str>>,
    is_backward: bool,
    /// The compiled function of XLA's that it is, or is an instruction of.
    function: Option<Rc<str>>,
    is_instruction: bool,
    ids: OnceCell<Option<(OperatorId, Option<ModulePathId>)>>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Signature {
    name: Box<str>,
    tensors: Option<Box<[u8]>>,
    message: Option<Message>,
}

impl Call {
    pub fn new(role: Role, name: &str, details: &[u8]) -> Self {
        let mut call = Self::default();
        match role {
            Role::Torch { module, is_backward, has_inputs } => {
                call.signature.name = name.into();
                call.signature.tensors = has_inputs.then(|| details.into());
                (call.module, call.is_backward) = (module.map(Cow::from), is_backward);
            }
            Role::Collective(message) => {
                call.signature.name = String::from_utf8_lossy(details).into();
                call.signature.message = Some(message);
            }
        }
        call
    }

    pub fn of_xla(xla::Operator { name, module, is_backward, is_function }: xla::Operator) -> Self {
        Self {
            function: is_function.then(|| name.as_str().into()),
            is_instruction: !is_function,
            signature: Signature { name: name.into(), ..Signature::default() },
            module: module.map(Cow::from),
            is_backward,
            ids: OnceCell::new(),
        }
    }

    /// Takes what it lacks from the operator round it.
    pub fn inherit(&mut self, outer: &Self) {
        self.module = self.module.take().or_else(|| outer.module.clone());
        self.is_backward |= outer.is_backward;
        if let Some(function) = outer.function.as_ref().filter(|_| self.is_instruction) {
            self.signature.name = format!("{function} {}", self.signature.name).into();
            self.function = Some(Rc::clone(function));
        }
    }
}

/// The operators and modules that have had GPU work.
#[derive(Default)]
pub struct Operators {
    operators: FxHashMap<Signature, OperatorId>,
    modules: FxHashMap<Box<str>, ModulePathId>,
}

impl Operators {
    /// A call as its spans have it.
    pub fn define(&mut self, stream: &Stream, call: &Call, is_first: bool) -> Option<OperatorCall> {
        let (operator, module) = (*call.ids.get_or_init(|| {
            let operator = self.operator(stream, &call.signature)?;
            Some((operator, call.module.as_ref().and_then(|path| self.module(stream, path))))
        }))?;
        Some(OperatorCall { operator, module, is_first, is_backward: call.is_backward })
    }

    fn module(&mut self, stream: &Stream, path: &str) -> Option<ModulePathId> {
        self.modules.get(path).copied().or_else(|| {
            let id = (self.modules.len() < MAX_OPERATORS).then(|| stream.module_path(path))?;
            self.modules.insert(path.into(), id);
            Some(id)
        })
    }

    fn operator(&mut self, stream: &Stream, signature: &Signature) -> Option<OperatorId> {
        if let Some(&id) = self.operators.get(signature) {
            return Some(id);
        }
        let Signature { name, tensors, message } = signature;
        if self.operators.len() >= MAX_WITH_SIZES && (tensors.is_some() || message.is_some()) {
            stream.note(
                "too-many-shapes",
                "A process ran operators in more than 100,000 sizes, so those that came later have no sizes or rates.",
            );
            return self
                .operator(stream, &Signature { name: name.clone(), ..Signature::default() });
        }
        (self.operators.len() < MAX_OPERATORS).then(|| {
            let tensors = tensors.as_deref().map(tensors::unpack);
            let id = stream.operator(Operator {
                name: name.to_string(),
                inputs: tensors.as_deref().map(tensors::describe),
                flops: tensors.and_then(|tensors| tensors::flops(name, &tensors)),
                message: *message,
            });
            self.operators.insert(signature.clone(), id);
            id
        })
    }
}
