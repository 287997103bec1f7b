//! The dates and times on which Parquet and Arrow disagree.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Date64Type, Time32MillisecondType, Time32SecondType};
use arrow_array::types::{TimestampMillisecondType, TimestampSecondType};
use arrow_array::{ArrayRef, ArrowNativeTypeOp, new_empty_array};
use arrow_schema::{ArrowError, DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use parquet::basic::Type as Physical;
use parquet::schema::types::{SchemaDescriptor, TypePtr};

use crate::{Error, Result};

fn retyped(field: &FieldRef, data_type: DataType) -> FieldRef {
    Arc::new((**field).clone().with_data_type(data_type))
}

/// A schema that reads Spark's timestamps as microseconds, if it has any. As nanoseconds they would wrap around
/// outside the years 1677 to 2262.
pub fn with_long_range(schema: &Schema, stored: &SchemaDescriptor) -> Option<SchemaRef> {
    let widen = |(field, stored): (&FieldRef, &TypePtr)| match field.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, zone) if stored.get_physical_type() == Physical::INT96 => {
            retyped(field, DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        _ => field.clone(),
    };
    let fields: Vec<_> = schema.fields().iter().zip(stored.root_schema().get_fields()).map(widen).collect();
    let widened = Schema::new_with_metadata(fields, schema.metadata().clone());
    (widened != *schema).then(|| Arc::new(widened))
}

/// The column in a unit that Parquet has. Other programs would read any other as bare integers.
pub fn storable(column: &ArrayRef) -> Result<ArrayRef> {
    const DAY: i64 = 86_400_000;
    let convert = || -> Result<ArrayRef, ArrowError> {
        Ok(match column.data_type() {
            DataType::Timestamp(TimeUnit::Second, zone) => {
                let seconds = column.as_primitive::<TimestampSecondType>();
                let finer = seconds.try_unary::<_, TimestampMillisecondType, _>(|time| time.mul_checked(1000))?;
                Arc::new(finer.with_timezone_opt(zone.clone()))
            }
            DataType::Time32(TimeUnit::Second) => {
                let seconds = column.as_primitive::<Time32SecondType>();
                Arc::new(seconds.try_unary::<_, Time32MillisecondType, _>(|time| time.mul_checked(1000))?)
            }
            DataType::Date64 => {
                let days = |time: i64| {
                    i32::try_from(time.div_euclid(DAY)).map_err(|error| ArrowError::CastError(error.to_string()))
                };
                Arc::new(column.as_primitive::<Date64Type>().try_unary::<_, Date32Type, _>(days)?)
            }
            _ => column.clone(),
        })
    };
    convert().map_err(|_| Error::format("a kept column has a time that is too far off for Parquet"))
}

/// The schema of [`storable`] columns.
pub fn storable_schema(schema: &Schema) -> Result<SchemaRef> {
    let convert = |field: &FieldRef| match field.data_type().is_temporal() {
        true => storable(&new_empty_array(field.data_type())).map(|empty| retyped(field, empty.data_type().clone())),
        false => Ok(field.clone()),
    };
    let fields: Vec<_> = schema.fields().iter().map(convert).collect::<Result<_>>()?;
    Ok(Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone())))
}
