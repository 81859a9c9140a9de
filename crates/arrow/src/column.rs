//! The type of a column of JSON values, and its buffers in Arrow's layout.

use crate::ffi::{Array, Buffer, Schema};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Type {
    /// No value has been seen.
    #[default]
    Null,
    Boolean,
    Integer,
    Real,
    /// Text, or the JSON of values whose types differ.
    Text,
    List(Box<Type>),
    Struct(Vec<(String, Type)>),
}

impl Type {
    /// Becomes a type that can also hold `value`.
    pub fn widen(&mut self, value: &Value) {
        if *self == Self::Null {
            *self = match value {
                Value::Null => return,
                Value::Object(members) if members.is_empty() => return,
                Value::Bool(_) => Self::Boolean,
                Value::Number(_) => Self::Integer,
                Value::String(_) => Self::Text,
                Value::Array(_) => Self::List(Box::default()),
                Value::Object(_) => Self::Struct(Vec::new()),
            };
        }
        match (&mut *self, value) {
            (_, Value::Null) | (Self::Boolean, Value::Bool(_)) | (Self::Real, Value::Number(_)) => {
            }
            (Self::Integer, Value::Number(number)) if number.is_i64() => {}
            (Self::Integer, Value::Number(_)) => *self = Self::Real,
            (Self::List(item), Value::Array(items)) => items.iter().for_each(|it| item.widen(it)),
            (Self::Struct(fields), Value::Object(members)) => {
                let mut known = 0;
                for (name, field) in fields.iter_mut() {
                    known += members.get(name).map(|member| field.widen(member)).iter().count();
                }
                for (name, member) in members.iter().filter(|_| known < members.len()) {
                    if fields.iter().all(|(other, _)| other != name) {
                        let mut field = Self::Null;
                        field.widen(member);
                        fields.push((name.clone(), field));
                    }
                }
            }
            _ => *self = Self::Text,
        }
    }

    pub fn schema(&self, name: &str) -> Schema {
        let (format, children) = match self {
            Self::Null => (c"n", Vec::new()),
            Self::Boolean => (c"b", Vec::new()),
            Self::Integer => (c"l", Vec::new()),
            Self::Real => (c"g", Vec::new()),
            Self::Text => (c"U", Vec::new()),
            Self::List(item) => (c"+L", vec![item.schema("item")]),
            Self::Struct(fields) => {
                (c"+s", fields.iter().map(|(name, it)| it.schema(name)).collect())
            }
        };
        Schema::new(format, name, children)
    }

    /// An array of `values`, all of which this type has been widened for.
    pub fn array(&self, values: &[&Value]) -> Array {
        let each = || values.iter().copied();
        let mut buffers = vec![bits(each().map(|value| !value.is_null()))];
        let mut children = Vec::new();
        match self {
            Self::Null => return Array::new(values.len(), values.len(), Vec::new(), children),
            Self::Boolean => buffers.push(bits(each().map(|value| value == true))),
            Self::Integer => buffers.push(Buffer::Words(
                each().map(|value| value.as_i64().unwrap_or(0).cast_unsigned()).collect(),
            )),
            Self::Real => buffers.push(Buffer::Words(
                each().map(|value| value.as_f64().unwrap_or(0.0).to_bits()).collect(),
            )),
            Self::Text => {
                let mut bytes = Vec::new();
                buffers.push(offsets(values, |value| {
                    match value {
                        Value::Null => {}
                        Value::String(text) => bytes.extend(text.bytes()),
                        other => bytes.extend(other.to_string().bytes()),
                    }
                    bytes.len()
                }));
                buffers.push(Buffer::Bytes(bytes));
            }
            Self::List(item) => {
                let mut items = Vec::new();
                buffers.push(offsets(values, |value| {
                    items.extend(value.as_array().into_iter().flatten());
                    items.len()
                }));
                children.push(item.array(&items));
            }
            Self::Struct(fields) => children.extend(fields.iter().map(|(name, field)| {
                field.array(&Vec::from_iter(each().map(|value| &value[name])))
            })),
        }
        Array::new(values.len(), each().filter(|value| value.is_null()).count(), buffers, children)
    }
}

fn bits(flags: impl ExactSizeIterator<Item = bool>) -> Buffer {
    let mut words = vec![0; flags.len().div_ceil(64)];
    flags
        .enumerate()
        .for_each(|(at, flag)| words[at / 64] |= (u64::from(flag) << (at % 64)).to_le());
    Buffer::Words(words)
}

/// `add` appends a value's contents, and gives the length of all contents so far.
fn offsets<'a>(values: &[&'a Value], mut add: impl FnMut(&'a Value) -> usize) -> Buffer {
    Buffer::Words([0].into_iter().chain(values.iter().map(|value| add(value) as u64)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_type_holds_all_its_values_and_ignores_nulls() {
        let of = |values: Value| {
            let mut column = Type::Null;
            values.as_array().unwrap().iter().for_each(|value| column.widen(value));
            column
        };
        assert_eq!(of(json!([null, {}])), Type::Null);
        assert_eq!(of(json!([null, 1, -2])), Type::Integer);
        assert_eq!([of(json!([1, 0.5])), of(json!([u64::MAX]))], [Type::Real, Type::Real]);
        assert_eq!(of(json!([1, "x", [2]])), Type::Text);
        assert_eq!(of(json!([[], [true]])), Type::List(Type::Boolean.into()));
        let fields = vec![("b".into(), Type::Real), ("a".into(), Type::Null)];
        assert_eq!(of(json!([{"b": 1}, {}, {"a": null, "b": 0.5}])), Type::Struct(fields));
    }
}
