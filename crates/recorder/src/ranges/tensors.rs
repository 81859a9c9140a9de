//! The types and shapes of an operator's tensors, and the arithmetic that they imply.
//!
//! The program's thread only packs them. They are put into words once for each signature.

/// The names of `c10::ScalarType`, whose numbers never change since saved models hold them.
const TYPES: [(u8, &str); 25] = [
    (0, "uint8"),
    (1, "int8"),
    (2, "int16"),
    (3, "int32"),
    (4, "int64"),
    (5, "float16"),
    (6, "float32"),
    (7, "float64"),
    (8, "complex32"),
    (9, "complex64"),
    (10, "complex128"),
    (11, "bool"),
    (12, "qint8"),
    (13, "quint8"),
    (14, "qint32"),
    (15, "bfloat16"),
    (23, "float8_e5m2"),
    (24, "float8_e4m3fn"),
    (25, "float8_e5m2fnuz"),
    (26, "float8_e4m3fnuz"),
    (27, "uint16"),
    (28, "uint32"),
    (29, "uint64"),
    (44, "float8_e8m0fnu"),
    (45, "float4_e2m1fn_x2"),
];

/// The matrix products, each with the position of its first factor among its tensors.
const PRODUCTS: [(&str, usize); 12] = [
    ("mm", 0),
    ("bmm", 0),
    ("mv", 0),
    ("dot", 0),
    ("_int_mm", 0),
    ("_scaled_mm", 0),
    ("_scaled_mm_v2", 0),
    ("addmm", 1),
    ("addmv", 1),
    ("addbmm", 1),
    ("baddbmm", 1),
    ("_addmm_activation", 1),
];

/// Stands for a tensor that has no plain shape, such as a sparse or nested one.
const OPAQUE: u8 = u8::MAX;

/// A tensor, unless it is opaque: the number of its type, and its shape.
type Tensor = Option<(u8, Vec<u64>)>;

/// Appends a tensor.
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux observes PyTorch"))]
pub fn pack(tensor: Option<(u8, &[u64])>, into: &mut Vec<u8>) {
    match tensor.filter(|(kind, shape)| *kind != OPAQUE && shape.len() <= u8::MAX.into()) {
        Some((kind, shape)) => {
            into.extend([kind, shape.len() as u8]);
            into.extend(shape.iter().flat_map(|size| size.to_le_bytes()));
        }
        None => into.extend([OPAQUE, 0]),
    }
}

pub fn unpack(mut bytes: &[u8]) -> Vec<Tensor> {
    let mut tensors = Vec::new();
    while let &[kind, rank, ref rest @ ..] = bytes
        && let Some((shape, rest)) = rest.split_at_checked(8 * usize::from(rank))
    {
        let shape = shape.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        tensors.push((kind != OPAQUE).then(|| (kind, shape.collect())));
        bytes = rest;
    }
    tensors
}

fn type_name(kind: u8) -> Option<&'static str> {
    TYPES.iter().find(|known| known.0 == kind).map(|known| known.1)
}

/// Such as `float32[8,64] bool[]`.
pub fn describe(tensors: &[Tensor]) -> String {
    let describe = |tensor: &Tensor| {
        let Some((kind, shape)) = tensor else { return "?".to_owned() };
        let shape = Vec::from_iter(shape.iter().map(u64::to_string)).join(",");
        format!("{}[{shape}]", type_name(*kind).unwrap_or("?"))
    };
    Vec::from_iter(tensors.iter().map(describe)).join(" ")
}

/// For a product of dense matrices, a multiplication and an addition for each term of each sum.
pub fn flops(operator: &str, tensors: &[Tensor]) -> Option<u64> {
    let name = operator.strip_prefix("aten::")?.trim_end_matches('_');
    let &(_, first) = PRODUCTS.iter().find(|product| product.0 == name)?;
    let [Some((kind, left)), Some((_, right)), ..] = tensors.get(first..)? else { return None };
    let each_term = match type_name(*kind)? {
        name if name.starts_with("complex") => 8,
        // Each element holds two numbers.
        name if name.ends_with("_x2") => 4,
        _ => 2,
    };
    let (inner, columns) = match right[..] {
        [inner] => (inner, 1),
        [.., inner, columns] => (inner, columns),
        [] => return None,
    };
    let mut factors = left.iter().copied().chain([columns]);
    factors.try_fold(each_term, u64::checked_mul).filter(|_| left.last() == Some(&inner))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn packed(kind: u8, shapes: &[&[u64]]) -> Vec<Tensor> {
        let mut bytes = Vec::new();
        shapes.iter().for_each(|shape| pack(Some((kind, shape)), &mut bytes));
        unpack(&bytes)
    }

    #[test]
    fn only_dense_products_whose_shapes_fit_have_flops() {
        let count = |name, kind, shapes| flops(name, &packed(kind, shapes));
        assert_eq!(count("aten::mm", 6, &[&[2, 3], &[3, 5], &[2, 5]]), Some(60));
        assert_eq!(count("aten::baddbmm_", 15, &[&[5], &[7, 2, 3], &[7, 3, 5]]), Some(420));
        assert_eq!(count("aten::mv", 9, &[&[2, 3], &[3]]), Some(48));
        assert_eq!(count("aten::mm", 6, &[&[2, 3], &[4, 5]]), None);
        assert_eq!(count("aten::mm", 6, &[&[1 << 40, 3], &[3, 1 << 40]]), None);
        assert_eq!(count("aten::mul", 6, &[&[3, 3], &[3, 3]]), None);
        assert_eq!(flops("aten::mm", &[None, Some((6, vec![3, 5]))]), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_bytes_unpack_to_tensors_that_pack_to_the_same(bytes in prop::collection::vec(prop_oneof![0..3_u8, any::<u8>()], 0..80)) {
            let (tensors, mut again) = (unpack(&bytes), Vec::new());
            for tensor in &tensors {
                pack(tensor.as_ref().map(|(kind, shape)| (*kind, &shape[..])), &mut again);
            }
            prop_assert_eq!(flops("aten::mm", &unpack(&again)), flops("aten::mm", &tensors));
            prop_assert_eq!(describe(&unpack(&again)), describe(&tensors));
        }
    }
}
