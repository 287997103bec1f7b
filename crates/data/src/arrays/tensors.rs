//! The `.safetensors` format: a table of contents in JSON, then little-endian, row-major arrays.

use std::cmp::Reverse;
use std::io::Write;

use bytes::Bytes;
use miniptx::{ArrayInfo, DType};
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};

use crate::{Array, Error, Named, Result};

#[rustfmt::skip]
const TYPES: [(DType, Dtype); 13] = [
    (DType::Bool, Dtype::BOOL), (DType::I8, Dtype::I8), (DType::I16, Dtype::I16), (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64), (DType::U8, Dtype::U8), (DType::U16, Dtype::U16), (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64), (DType::F16, Dtype::F16), (DType::Bf16, Dtype::BF16), (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

pub fn read(file: &Bytes, choose: impl FnOnce(&[String]) -> Result<usize>) -> Result<Array> {
    let (header_bytes, contents) = SafeTensors::read_metadata(file).map_err(Error::damaged)?;
    let names = contents.offset_keys();
    let tensor = contents.info(&names[choose(&names)?]).expect("the name is one of its own");
    let Some(&(dtype, _)) = TYPES.iter().find(|(_, theirs)| *theirs == tensor.dtype) else {
        return Err(Error::format(format!("the array has the type {}, which formulas lack", tensor.dtype)));
    };
    let address = size_of::<u64>() + header_bytes + tensor.data_offsets.0;
    let swapped = cfg!(target_endian = "big") && dtype.size() > 1;
    Array::new(file.clone(), ArrayInfo { swapped, ..ArrayInfo::contiguous(dtype, &tensor.shape, address) })
}

/// The results are row-major.
pub fn write(mut out: impl Write, results: &[Named]) -> Result<()> {
    // With the widest elements first, every array is aligned.
    let mut results: Vec<_> = results.iter().collect();
    results.sort_by_key(|result| Reverse(result.array.dtype().size()));
    let mut end = 0;
    let describe = |Named { name, array }: &&Named| {
        let dtype = TYPES.iter().find(|(ours, _)| *ours == array.dtype()).expect("it has every element type").1;
        let start = end;
        end += array.elements().len();
        (name.clone(), TensorInfo { dtype, shape: array.shape().into(), data_offsets: (start, end) })
    };
    let contents = Metadata::new(None, results.iter().map(describe).collect()).map_err(Error::format)?;
    let mut header = serde_json::to_vec(&contents).map_err(Error::format)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    Ok(results.iter().try_for_each(|result| out.write_all(result.array.elements()))?)
}
