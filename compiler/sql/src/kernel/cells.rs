//! The Rust types that a kernel reads from arrays and writes to them.
//!
//! `i64` stands for every integer type and for timestamps and intervals, `i32` for `int` and dates, `f64` for both
//! floating types, and `i128` for the unscaled value of a decimal.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanBuilder, PrimitiveBuilder, StringArray, StringBuilder,
    make_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int32Type, Int64Type};
use datafusion::error::Result;

use super::{Args, fault, strings_too_large};

pub trait Input<'a>: Sized {
    type Reader;
    fn reader(args: &'a Args, index: usize) -> Result<Self::Reader>;
    fn read(reader: &Self::Reader, row: usize) -> Option<Self>;
}

pub trait Output {
    type Builder;
    fn builder(rows: usize) -> Self::Builder;
    fn push(self, builder: &mut Self::Builder) -> Result<()>;
    fn push_null(builder: &mut Self::Builder);
    fn finish(builder: Self::Builder, data_type: &DataType) -> Result<ArrayRef>;
}

pub struct Cells<V> {
    values: V,
    nulls: Option<NullBuffer>,
    mask: usize,
}

impl<V> Cells<V> {
    fn new<'a>(args: &'a Args, index: usize, values: impl FnOnce(&'a ArrayRef) -> Option<V>) -> Result<Self> {
        let (array, mask) = args.raw(index);
        let values = values(array).ok_or_else(|| fault!("argument {} cannot be a {}", index + 1, array.data_type()))?;
        Ok(Self { values, nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0), mask })
    }

    #[inline]
    fn slot(&self, row: usize) -> Option<usize> {
        let slot = row & self.mask;
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(slot)).then_some(slot)
    }
}

/// The same numbers as another type: relabelled if it has the same width, else widened or narrowed.
fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = array.data_type();
    if from == to {
        Ok(array.clone())
    } else if from.primitive_width() == to.primitive_width() {
        Ok(make_array(array.to_data().into_builder().data_type(to.clone()).build()?))
    } else if [from, to].iter().any(|side| side.is_temporal() && side.primitive_width() == Some(4)) {
        convert(&convert(array, &DataType::Int32)?, to)
    } else {
        let to = if matches!(to, DataType::Decimal128(..)) { &DataType::Decimal128(38, 0) } else { to };
        Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
    }
}

macro_rules! number {
    ($native:ty, $arrow:ty, $stored:expr) => {
        impl Input<'_> for $native {
            type Reader = Cells<ScalarBuffer<$native>>;

            fn reader(args: &Args, index: usize) -> Result<Self::Reader> {
                Cells::new(args, index, |array| {
                    Some(convert(array, &<$arrow>::DATA_TYPE).ok()?.as_primitive_opt::<$arrow>()?.values().clone())
                })
            }

            #[inline]
            fn read(reader: &Self::Reader, row: usize) -> Option<Self> {
                reader.slot(row).map(|slot| reader.values[slot])
            }
        }

        impl Output for $native {
            type Builder = PrimitiveBuilder<$arrow>;

            fn builder(rows: usize) -> Self::Builder {
                PrimitiveBuilder::with_capacity(rows)
            }

            #[inline]
            fn push(self, builder: &mut Self::Builder) -> Result<()> {
                builder.append_value($stored(self));
                Ok(())
            }

            fn push_null(builder: &mut Self::Builder) {
                builder.append_null();
            }

            fn finish(mut builder: Self::Builder, data_type: &DataType) -> Result<ArrayRef> {
                convert(&(Arc::new(builder.finish()) as ArrayRef), data_type)
            }
        }
    };
}

number!(i32, Int32Type, std::convert::identity);
number!(i64, Int64Type, std::convert::identity);
number!(i128, Decimal128Type, std::convert::identity);
// Arrow sorts a NaN whose sign bit is set below every number. Spark has one NaN, above them all.
number!(f64, Float64Type, |value: f64| if value.is_nan() { f64::NAN } else { value });

macro_rules! input {
    ($life:lifetime, $cell:ty, $values:ty, $open:expr, |$held:ident, $slot:ident| $read:expr) => {
        impl<$life> Input<$life> for $cell {
            type Reader = Cells<$values>;

            fn reader(args: &$life Args, index: usize) -> Result<Self::Reader> {
                Cells::new(args, index, $open)
            }

            #[inline]
            fn read(reader: &Self::Reader, row: usize) -> Option<Self> {
                let ($held, $slot) = (&reader.values, reader.slot(row)?);
                Some($read)
            }
        }
    };
}

input!('a, &'a str, &'a StringArray, |array| array.as_string_opt(), |values, slot| values.value(slot));
input!('a, &'a [u8], &'a BinaryArray, |array| array.as_binary_opt(), |values, slot| values.value(slot));
input!('a, bool, &'a BooleanBuffer, |array| Some(array.as_boolean_opt()?.values()), |values, slot| values.value(slot));
// An array or a map is read as the range of its elements in the child array.
input!(
    'a,
    Range<usize>,
    &'a OffsetBuffer<i32>,
    |array| array.as_list_opt().map(|list| list.offsets()).or(array.as_map_opt().map(|map| map.offsets())),
    |offsets, slot| offsets[slot] as usize..offsets[slot + 1] as usize
);
// Any value is read as its slot in the argument's own array.
input!('a, usize, (), |_| Some(()), |_values, slot| slot);

impl<'a, T: Input<'a>> Input<'a> for Option<T> {
    type Reader = T::Reader;

    fn reader(args: &'a Args, index: usize) -> Result<Self::Reader> {
        T::reader(args, index)
    }

    #[inline]
    fn read(reader: &Self::Reader, row: usize) -> Option<Self> {
        Some(T::read(reader, row))
    }
}

macro_rules! tuple {
    ($($cell:ident $offset:tt),*) => {
        impl<'a, $($cell: Input<'a>),*> Input<'a> for ($($cell,)*) {
            type Reader = ($($cell::Reader,)*);

            fn reader(args: &'a Args, index: usize) -> Result<Self::Reader> {
                Ok(($($cell::reader(args, index + $offset)?,)*))
            }

            #[inline]
            fn read(reader: &Self::Reader, row: usize) -> Option<Self> {
                Some(($($cell::read(&reader.$offset, row)?,)*))
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
tuple!(A 0, B 1, C 2, D 3, E 4);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);

macro_rules! bytes {
    ($builder:ty: $($cell:ty),*) => {$(
        impl Output for $cell {
            type Builder = $builder;

            fn builder(rows: usize) -> Self::Builder {
                <$builder>::with_capacity(rows, rows * 16)
            }

            #[inline]
            fn push(self, builder: &mut Self::Builder) -> Result<()> {
                if builder.values_slice().len() + self.len() > i32::MAX as usize {
                    return Err(strings_too_large());
                }
                builder.append_value(self);
                Ok(())
            }

            fn push_null(builder: &mut Self::Builder) {
                builder.append_null();
            }

            fn finish(mut builder: Self::Builder, _: &DataType) -> Result<ArrayRef> {
                Ok(Arc::new(builder.finish()))
            }
        }
    )*};
}

bytes!(StringBuilder: &str, String, Cow<'_, str>);
bytes!(BinaryBuilder: &[u8], Vec<u8>);

impl Output for bool {
    type Builder = BooleanBuilder;

    fn builder(rows: usize) -> Self::Builder {
        BooleanBuilder::with_capacity(rows)
    }

    fn push(self, builder: &mut Self::Builder) -> Result<()> {
        builder.append_value(self);
        Ok(())
    }

    fn push_null(builder: &mut Self::Builder) {
        builder.append_null();
    }

    fn finish(mut builder: Self::Builder, _: &DataType) -> Result<ArrayRef> {
        Ok(Arc::new(builder.finish()))
    }
}

macro_rules! wrapper {
    ($wrapper:ident, |$cell:ident, $builder:ident| $push:expr) => {
        impl<T: Output> Output for $wrapper<T> {
            type Builder = T::Builder;

            fn builder(rows: usize) -> Self::Builder {
                T::builder(rows)
            }

            #[inline]
            fn push(self, $builder: &mut Self::Builder) -> Result<()> {
                let $cell = self;
                $push
            }

            fn push_null(builder: &mut Self::Builder) {
                T::push_null(builder);
            }

            fn finish(builder: Self::Builder, data_type: &DataType) -> Result<ArrayRef> {
                T::finish(builder, data_type)
            }
        }
    };
}

wrapper!(Result, |cell, builder| cell?.push(builder));
wrapper!(Option, |cell, builder| match cell {
    Some(cell) => cell.push(builder),
    None => {
        T::push_null(builder);
        Ok(())
    }
});

/// A vector of cells is an array.
pub struct List<T>(pub Vec<T>);

impl<T: Output> Output for List<T> {
    type Builder = (super::nested::Lengths, T::Builder);

    fn builder(rows: usize) -> Self::Builder {
        (Default::default(), T::builder(rows))
    }

    fn push(self, (lengths, cells): &mut Self::Builder) -> Result<()> {
        lengths.push(Some(self.0.len()));
        self.0.into_iter().try_for_each(|cell| cell.push(cells))
    }

    fn push_null((lengths, _): &mut Self::Builder) {
        lengths.push(None);
    }

    fn finish((lengths, cells): Self::Builder, data_type: &DataType) -> Result<ArrayRef> {
        let element = crate::types::element_of(data_type).unwrap_or(data_type);
        super::nested::assemble(data_type, &lengths, T::finish(cells, element)?)
    }
}
