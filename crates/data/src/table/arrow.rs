//! Between Arrow's arrays and ours.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{self, DecimalType};
use arrow_array::{
    Array as _, ArrayRef, BooleanArray, PrimitiveArray, RecordBatch, downcast_primitive, downcast_temporal_array,
};
use arrow_buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow_schema::{ArrowError, DataType};
use miniptx::{ArrayInfo, DType};

use super::{Batches, Cells, Kind};
use crate::csv::{Numbers, Parser};
use crate::error::{decode, excerpt};
use crate::{Array, Error, Result};

#[rustfmt::skip]
const TYPES: [(DType, DataType); 12] = [
    (DType::Bool, DataType::Boolean), (DType::I8, DataType::Int8), (DType::I16, DataType::Int16),
    (DType::I32, DataType::Int32), (DType::I64, DataType::Int64), (DType::U8, DataType::UInt8),
    (DType::U16, DataType::UInt16), (DType::U32, DataType::UInt32), (DType::U64, DataType::UInt64),
    (DType::F16, DataType::Float16), (DType::F32, DataType::Float32), (DType::F64, DataType::Float64),
];

/// Of any element type but `bf16`.
pub fn data_type(dtype: DType) -> DataType {
    TYPES.into_iter().find(|(ours, _)| *ours == dtype).expect("Arrow has the type").1
}

/// The batches of `reader`, of which none panics.
pub fn guarded<'a>(mut reader: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'a) -> Batches<'a> {
    Box::new(std::iter::from_fn(move || decode(|| reader.next().transpose().map_err(Error::damaged)).transpose()))
}

/// The columns of `batch` at these `positions`.
pub fn cells(batch: &RecordBatch, positions: impl Iterator<Item = usize>) -> Result<Vec<Cells>> {
    let of = |position: usize| {
        let (name, column) = (excerpt(batch.schema_ref().field(position).name()), batch.column(position));
        numbers(column).ok_or_else(|| {
            Error::new("cell", format!("the column `{name}` has the type {}, not one of numbers", column.data_type()))
        })
    };
    positions.map(of).collect()
}

fn numbers(column: &ArrayRef) -> Option<Cells> {
    let nulls = column.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    let Some((dtype, _)) = TYPES.into_iter().find(|(_, theirs)| theirs == column.data_type()) else {
        // By way of their digits, decimals round once and stay exact if they are whole.
        let is_numeric = match column.data_type() {
            DataType::Dictionary(_, values) => values.is_numeric(),
            other => other.is_numeric() || other.is_null(),
        };
        let (spelling, mut parser) = (spelling(column).filter(|_| is_numeric)?, Parser::default());
        for row in 0..column.len() {
            parser.push(spelling(row).unwrap_or_default().as_bytes(), Numbers::PLAIN).ok()?;
        }
        return Some(parser.finish());
    };
    let values = match column.as_boolean_opt() {
        Some(truths) => truths.values().iter().map(u8::from).collect(),
        None => {
            let data = column.to_data();
            data.buffers()[0].slice_with_length(data.offset() * dtype.size(), data.len() * dtype.size())
        }
    };
    let missing = nulls.iter().flat_map(|nulls| nulls.iter()).map(|is_valid| u8::from(!is_valid)).collect();
    Some(Cells { kind: Kind::Typed(dtype), values, missing })
}

/// These `rows` of a vector.
pub fn from_column(column: &Array, rows: Range<usize>) -> ArrayRef {
    let (dtype, size) = (column.dtype(), column.dtype().size());
    if column.layout.strides[0] != size as isize {
        return from_cells(Cells::of_elements(dtype, rows.map(|row| column.get(&[row]))));
    }
    let values = Buffer::from(column.bytes.slice(column.offset(&[rows.start])..column.offset(&[rows.end])));
    let missing = column.missing().map_or(Vec::new(), |mask| rows.map(|row| mask.bytes[mask.offset(&[row])]).collect());
    from_cells(Cells { kind: Kind::Typed(dtype), values, missing })
}

pub fn from_cells(Cells { kind, values, missing }: Cells) -> ArrayRef {
    let nulls =
        (!missing.is_empty()).then(|| missing.iter().map(|&is_missing| is_missing == 0).collect::<NullBuffer>());
    macro_rules! primitive {
        ($type:ty) => {
            Arc::new(PrimitiveArray::<$type>::new(ScalarBuffer::from(values), nulls))
        };
    }
    downcast_primitive! {
        data_type(kind.dtype()) => (primitive),
        _ => Arc::new(BooleanArray::new(values.iter().step_by(kind.size()).map(|&truth| truth != 0).collect(), nulls)),
    }
}

/// Gives a row's text, unless its cell is null.
pub type Spelling<'a> = Box<dyn Fn(usize) -> Option<String> + 'a>;

/// How to write the cells of `column`, if its type has a plain text.
pub fn spelling(column: &ArrayRef) -> Option<Spelling<'_>> {
    fn decimal<T: DecimalType>(column: &ArrayRef) -> Spelling<'_> {
        Box::new(|row| Some(column.as_primitive::<T>().value_as_string(row)))
    }
    let spell: Spelling = match column.data_type() {
        DataType::Null => Box::new(|_| None),
        DataType::Utf8 => Box::new(|row| Some(column.as_string::<i32>().value(row).into())),
        DataType::LargeUtf8 => Box::new(|row| Some(column.as_string::<i64>().value(row).into())),
        DataType::Utf8View => Box::new(|row| Some(column.as_string_view().value(row).into())),
        DataType::Decimal32(..) => decimal::<types::Decimal32Type>(column),
        DataType::Decimal64(..) => decimal::<types::Decimal64Type>(column),
        DataType::Decimal128(..) => decimal::<types::Decimal128Type>(column),
        DataType::Decimal256(..) => decimal::<types::Decimal256Type>(column),
        DataType::Dictionary(..) if column.as_any_dictionary().values().is_empty() => Box::new(|_| None),
        DataType::Dictionary(..) => {
            let dictionary = column.as_any_dictionary();
            let (keys, value) = (dictionary.normalized_keys(), spelling(dictionary.values())?);
            Box::new(move |row| value(keys[row]))
        }
        DataType::Date32 | DataType::Date64 | DataType::Time32(_) | DataType::Time64(_) | DataType::Timestamp(..) => {
            let column = column.as_ref();
            Box::new(move |row| {
                downcast_temporal_array! {
                    column => Some(match column.data_type() {
                        DataType::Timestamp(_, zone) => format!("{:?}{}", column.value_as_datetime(row)?, if zone.is_some() { "Z" } else { "" }),
                        DataType::Date32 | DataType::Date64 => column.value_as_date(row)?.to_string(),
                        _ => column.value_as_time(row)?.to_string(),
                    }),
                    _ => None,
                }
            })
        }
        own => {
            let (dtype, _) = TYPES.into_iter().find(|(_, theirs)| theirs == own)?;
            let bytes = numbers(column)?.values.to_vec().into();
            let array = Array::new(bytes, ArrayInfo::contiguous(dtype, &[column.len()], 0)).ok()?;
            Box::new(move |row| {
                let mut text = Vec::new();
                crate::csv::write_number(&mut text, array.get(&[row])?);
                String::from_utf8(text).ok()
            })
        }
    };
    Some(Box::new(move |row| if column.is_null(row) { None } else { spell(row) }))
}
