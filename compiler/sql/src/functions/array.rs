//! Arrays. A kernel chooses places among the elements of a whole batch, and Arrow copies them.

use std::collections::HashSet;
use std::ops::Range;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::row::Rows;
use datafusion::error::Result as Computed;

use super::Form::Built;
use super::{Call, Function, map, sequence, structure};
use crate::error::{Result, SqlError};
use crate::kernel::nested::{self, MAX_ELEMENTS, MaybeIndex};
use crate::kernel::{Args, Compute, Nulls, fault};
use crate::typed::{Typed, common_type, unify};
use crate::types::{self, array};

/// One row's array, as places among the elements.
type Span = Range<usize>;

pub const FUNCTIONS: &[Function] = &[
    Function("array([value], ...)", Built(|call| of(call.args))),
    Function("sequence(first, last, [step])", Built(sequence::plan)),
    Function("array_repeat(value, int)", Built(repeat)),
    Function("[](collection, key)", Built(subscript)),
    Function("element_at(collection, key)", Built(element_at)),
    Function("try_element_at(collection, key)", Built(element_at)),
    Function("get(array, int)", Built(|call| element(call, |args| at(args, |index, _| Ok(Some(index)))))),
    Function("size or cardinality or array_size(collection) -> int", Built(size)),
    Function(
        "array_contains(array, value) -> boolean?",
        Built(|call| search(call)?.kernel_with(Nulls::Maybe, Boolean, contains)),
    ),
    Function("array_position(array, value) -> bigint", Built(|call| search(call)?.kernel(Int64, position))),
    Function("array_remove(array, value)", Built(|call| same(search(call)?, remove))),
    Function("array_append(array, value)", Built(|call| insert(call, -1))),
    Function("array_prepend(array, value)", Built(|call| insert(call, 1))),
    Function("array_insert(array, int, value)", Built(|call| insert(call, 0))),
    Function("array_compact(array)", Built(|call| same(call, compact))),
    Function("array_distinct(array)", Built(|call| same(ordered(call)?, distinct))),
    Function("array_union(array, array)", Built(|call| super::apply("array_distinct", [concat(call)?]))),
    Function("array_intersect(array, array)", Built(|call| same(alike(call)?, |args| sift(args, true)))),
    Function("array_except(array, array)", Built(|call| same(alike(call)?, |args| sift(args, false)))),
    Function(
        "arrays_overlap(array, array) -> boolean?",
        Built(|call| alike(call)?.kernel_with(Nulls::Maybe, Boolean, overlap)),
    ),
    Function("array_min(array)", Built(|call| element(ordered(call)?, |args| extreme(args, false)))),
    Function("array_max(array)", Built(|call| element(ordered(call)?, |args| extreme(args, true)))),
    Function("sort_array(array, [boolean = true])", Built(|call| same(ordered(call)?, sort))),
    Function("slice(array, int, int)", Built(|call| same(call, slice))),
    Function("flatten(array)", Built(flatten)),
    Function(
        "array_join(array, string, [string]) -> string",
        Built(|call| call.cast(0, &array(Utf8))?.kernel(Utf8, join)),
    ),
    Function(
        "arrays_zip(array, ...)",
        Built(|call| zip((0..call.args.len()).map(|n| n.to_string()).collect(), call.args)),
    ),
];

pub fn element_type(value: &Typed) -> DataType {
    types::element_of(&value.data_type).cloned().unwrap_or(Null)
}

fn same(call: Call, compute: Compute) -> Result<Typed> {
    let returns = call.data_type(0);
    call.kernel(returns, compute)
}

fn element(call: Call, compute: Compute) -> Result<Typed> {
    let returns = element_type(&call.args[0]);
    call.kernel_with(Nulls::Maybe, returns, compute)
}

fn ordered(call: Call) -> Result<Call> {
    call.args[0].clone().ordered().map(|_| call)
}

fn alike(call: Call) -> Result<Call> {
    ordered(Call { name: call.name, args: unify(call.args)? })
}

/// Brings an array's elements and the last argument to one type.
fn with_element(mut call: Call) -> Result<Call> {
    let last = call.args.len() - 1;
    call.args[last] = call.args[last].clone().held();
    let element = Typed::null(&element_type(&call.args[0]));
    if (element.data_type == Utf8) != (call.data_type(last) == Utf8)
        && element.data_type != Null
        && call.data_type(last) != Null
    {
        return Err(call.mistyped());
    }
    let common = common_type([&element, &call.args[last]])?;
    call.cast(0, &array(common.clone()))?.cast(last, &common)
}

fn search(call: Call) -> Result<Call> {
    ordered(with_element(call)?)
}

pub fn of(values: Vec<Typed>) -> Result<Typed> {
    let values: Vec<_> = unify(values)?.into_iter().map(Typed::held).collect();
    let returns = array(common_type(&values)?);
    Ok(Typed::kernel("array", values, returns, Nulls::Never, |args| {
        let lengths = vec![Some(args.len()); args.rows];
        nested::assemble(&args.returns, &lengths, interleave(args, 0..args.len(), types::element_of(&args.returns))?)
    }))
}

/// The values of some arguments, row by row.
pub fn interleave(
    args: &Args,
    indices: impl Iterator<Item = usize>,
    data_type: Option<&DataType>,
) -> Computed<ArrayRef> {
    let columns = indices.map(|index| args.array(index)).collect::<Computed<Vec<_>>>()?;
    if columns.is_empty() {
        return Ok(datafusion::arrow::array::new_empty_array(data_type.unwrap_or(&Null)));
    }
    let (values, starts) = nested::pool(&columns)?;
    nested::pick(&values, (0..args.rows).flat_map(|row| starts.iter().map(move |start| Some(start + row))))
}

pub fn limit(length: u128) -> Computed<usize> {
    let allowed = usize::try_from(length).ok().filter(|length| *length <= MAX_ELEMENTS);
    allowed.ok_or_else(|| fault!("an array of {length} elements is past the limit of {MAX_ELEMENTS}"))
}

fn repeat(mut call: Call) -> Result<Typed> {
    call.args[0] = call.args[0].clone().held();
    let returns = array(call.data_type(0));
    call.kernel(returns, |args| {
        args.gather(args.raw(0).0, |(value, count): (Option<usize>, i64), indices| {
            indices.resize(limit(count.max(0) as u128)?, value);
            Ok(())
        })
    })
}

fn size(call: Call) -> Result<Typed> {
    match call.data_type(0) {
        Null => Ok(Typed::null(&Int32)),
        List(_) | Map(..) => call.kernel(Int32, |args| args.map(|span: Span| span.len() as i32)),
        _ => Err(call.mistyped()),
    }
}

fn subscript(call: Call) -> Result<Typed> {
    match call.data_type(0) {
        Map(..) => map::lookup(call),
        Struct(_) | List(_) if call.data_type(1) == Utf8 => {
            structure::field(call.args[0].clone(), &call.args[1].constant_text("a field's name")?)
        }
        List(_) if call.data_type(1).is_integer() || call.data_type(1) == Null => {
            element(call.cast(1, &Int64)?, |args| {
                at(args, |index, length| match index {
                    _ if (0..length).contains(&index) => Ok(Some(index)),
                    _ => Err(fault!(
                        "an array of {length} elements has no index {index}; get(array, index) gives null instead"
                    )),
                })
            })
        }
        _ => Err(call.mistyped()),
    }
}

fn element_at(call: Call) -> Result<Typed> {
    match call.data_type(0) {
        Map(..) => map::lookup(call),
        List(_) => element(call.cast(1, &Int32)?, |args| {
            if args.lenient
                && (0..args.rows).map(args.reader::<(usize, i64)>(0)?).any(|row| matches!(row, Some((_, 0))))
            {
                return Err(fault!("an array has no element 0: they are counted from 1"));
            }
            at(args, |position, length| match position {
                1.. if position <= length => Ok(Some(position - 1)),
                ..=-1 if -position <= length => Ok(Some(length + position)),
                _ => Err(fault!("an array of {length} elements has no element {position}; they are counted from 1")),
            })
        }),
        _ => Err(call.mistyped()),
    }
}

/// Takes the element at the index that `index` makes of the second argument and the length.
fn at(args: &Args, index: fn(i64, i64) -> Computed<Option<i64>>) -> Computed<ArrayRef> {
    args.choose(&args.elements(0), |(mut span, given): (Span, i64)| {
        Ok(index(given, span.len() as i64)?.and_then(|index| span.nth(index.try_into().ok()?)))
    })
}

/// The elements of an argument, ready to be compared.
pub struct Elements {
    pub values: ArrayRef,
    pub keys: Rows,
    nulls: Option<datafusion::arrow::buffer::NullBuffer>,
}

impl Elements {
    pub fn new(values: ArrayRef) -> Computed<Self> {
        Ok(Self { keys: nested::keys(&values)?, nulls: values.logical_nulls(), values })
    }

    pub fn is_null(&self, index: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(index))
    }

    pub fn key(&self, index: usize) -> &[u8] {
        self.keys.row(index).data()
    }

    /// The places that are not null, in ascending order of their values.
    pub fn sorted(&self, span: Span) -> Vec<usize> {
        let mut indices: Vec<_> = span.filter(|index| !self.is_null(*index)).collect();
        indices.sort_by_key(|index| self.key(*index));
        indices
    }
}

fn haystack(args: &Args) -> Computed<(Elements, Elements)> {
    Ok((Elements::new(args.elements(0))?, Elements::new(args.raw(1).0.clone())?))
}

fn contains(args: &Args) -> Computed<ArrayRef> {
    let (elements, wanted) = haystack(args)?;
    args.map(|(mut span, value): (Span, usize)| {
        let found = span.clone().any(|index| elements.key(index) == wanted.key(value));
        (found || !span.any(|index| elements.is_null(index))).then_some(found)
    })
}

fn position(args: &Args) -> Computed<ArrayRef> {
    let (elements, wanted) = haystack(args)?;
    args.map(|(mut span, value): (Span, usize)| {
        span.position(|place| elements.key(place) == wanted.key(value)).map_or(0, |index| index as i64 + 1)
    })
}

/// Keeps the elements for which `keep` holds.
fn keep(indices: &mut Vec<MaybeIndex>, span: Span, keep: impl FnMut(&usize) -> bool) -> Computed<()> {
    indices.extend(span.filter(keep).map(Some));
    Ok(())
}

fn remove(args: &Args) -> Computed<ArrayRef> {
    let (elements, unwanted) = haystack(args)?;
    args.gather(&elements.values, |(span, value): (Span, usize), indices| {
        keep(indices, span, |index| elements.key(*index) != unwanted.key(value))
    })
}

fn compact(args: &Args) -> Computed<ArrayRef> {
    let present = nested::presence(&args.elements(0));
    args.gather(&args.elements(0), |span: Span, indices| keep(indices, span, |index| present(*index)))
}

fn distinct(args: &Args) -> Computed<ArrayRef> {
    let elements = Elements::new(args.elements(0))?;
    args.gather(&elements.values, |span: Span, indices| {
        let mut seen = HashSet::new();
        keep(indices, span, |index| seen.insert(elements.key(*index)))
    })
}

/// The distinct elements of the first array that are in the second, or else those that are not.
fn sift(args: &Args, shared: bool) -> Computed<ArrayRef> {
    let (left, right) = (Elements::new(args.elements(0))?, Elements::new(args.elements(1))?);
    args.gather(&left.values, |(span, other): (Span, Span), indices| {
        let (other, mut seen) = (other.map(|index| right.key(index)).collect::<HashSet<_>>(), HashSet::new());
        keep(indices, span, |index| other.contains(left.key(*index)) == shared && seen.insert(left.key(*index)))
    })
}

fn overlap(args: &Args) -> Computed<ArrayRef> {
    let (left, right) = (Elements::new(args.elements(0))?, Elements::new(args.elements(1))?);
    args.map(|(mut span, mut other): (Span, Span)| {
        let keys: HashSet<_> =
            other.clone().filter(|index| !right.is_null(*index)).map(|index| right.key(index)).collect();
        let found = span.clone().any(|index| keys.contains(left.key(index)));
        let certain = found || span.is_empty() || other.is_empty();
        (certain || !(span.any(|index| left.is_null(index)) || other.any(|index| right.is_null(index))))
            .then_some(found)
    })
}

fn extreme(args: &Args, greatest: bool) -> Computed<ArrayRef> {
    let elements = Elements::new(args.elements(0))?;
    args.choose(&elements.values, |span: Span| {
        let (indices, key) = (span.filter(|index| !elements.is_null(*index)), |index: &usize| elements.key(*index));
        Ok(if greatest { indices.max_by_key(key) } else { indices.min_by_key(key) })
    })
}

fn sort(args: &Args) -> Computed<ArrayRef> {
    let elements = Elements::new(args.elements(0))?;
    args.gather(&elements.values, |(span, ascending): (Span, bool), indices| {
        indices.extend(span.map(Some));
        indices.sort_by_key(|index| index.map(|index| elements.key(index)));
        if !ascending {
            indices.reverse();
        }
        Ok(())
    })
}

/// `array_sort` with no comparator, which unlike `sort_array` puts nulls last.
pub fn sort_nulls_last(call: Call) -> Result<Typed> {
    same(ordered(call)?, |args| {
        let elements = Elements::new(args.elements(0))?;
        args.gather(&elements.values, |span: Span, indices| {
            indices.extend(elements.sorted(span.clone()).into_iter().map(Some));
            indices.resize(span.len(), None);
            Ok(())
        })
    })
}

pub fn reverse(call: Call) -> Result<Typed> {
    same(call, |args| {
        args.gather(&args.elements(0), |span: Span, indices| {
            indices.extend(span.rev().map(Some));
            Ok(())
        })
    })
}

fn slice(args: &Args) -> Computed<ArrayRef> {
    args.gather(&args.elements(0), |(span, start, length): (Span, i64, i64), indices| {
        if start == 0 || length < 0 {
            return Err(fault!("slice cannot take {length} elements from position {start}; positions count from 1"));
        }
        let skipped =
            usize::try_from(if start < 0 { span.len() as i64 + start } else { start - 1 }).unwrap_or(usize::MAX);
        indices.extend(span.skip(skipped).take(length as usize).map(Some));
        Ok(())
    })
}

/// Inserts at `position`, or where the call says if that is 0.
fn insert(mut call: Call, position: i32) -> Result<Typed> {
    if position != 0 {
        call.args.insert(1, Typed::literal(position));
    }
    same(with_element(call)?, |args| {
        let (values, starts) = nested::pool(&[args.elements(0), args.raw(2).0.clone()])?;
        args.gather(&values, |(span, position, value): (Span, i64, Option<usize>), indices| {
            let before = limit(u128::from(position.unsigned_abs()))?.checked_sub(1);
            let before = before.ok_or_else(|| fault!("array_insert has no position 0: they are counted from 1"))?;
            indices.extend(span.map(Some));
            // From the end, it is the same thing mirrored.
            let mirror = |indices: &mut Vec<MaybeIndex>| (position < 0).then(|| indices.reverse());
            mirror(indices);
            indices.resize(indices.len().max(before), None);
            indices.insert(before, value.map(|value| starts[1] + value));
            mirror(indices);
            Ok(())
        })
    })
}

pub fn concat(call: Call) -> Result<Typed> {
    same(Call { name: "concat", args: unify(call.args)? }, |args| {
        let (lengths, values) = joined(args)?;
        nested::assemble(&args.returns, &lengths, values)
    })
}

/// The elements or entries of all the arguments, row by row.
pub fn joined(args: &Args) -> Computed<(nested::Lengths, ArrayRef)> {
    let (values, starts) = nested::pool(&(0..args.len()).map(|index| args.elements(index)).collect::<Vec<_>>())?;
    let readers = (0..args.len()).map(|index| args.reader::<Span>(index)).collect::<Computed<Vec<_>>>()?;
    let rows: Vec<Option<Vec<Span>>> =
        (0..args.rows).map(|row| readers.iter().map(|read| read(row)).collect()).collect();
    let lengths = rows.iter().map(|spans| Some(spans.as_ref()?.iter().map(Span::len).sum())).collect();
    let spans = rows.into_iter().flatten().flat_map(|spans| spans.into_iter().zip(&starts));
    Ok((
        lengths,
        nested::pick(&values, spans.flat_map(|(span, start)| span.map(move |position| Some(start + position))))?,
    ))
}

fn flatten(call: Call) -> Result<Typed> {
    let returns @ List(_) = element_type(&call.args[0]) else {
        return Err(SqlError::mistyped(format!(
            "`flatten` takes an array of arrays, not {}",
            call.args[0].type_name()
        )));
    };
    call.kernel_with(Nulls::Maybe, returns, |args| {
        let inner = Args::new(vec![args.elements(0)], args.elements(0).len(), args.returns.clone(), false);
        let (outer, read) = (args.reader::<Span>(0)?, inner.reader::<Span>(0)?);
        let rows: Vec<Option<Vec<Span>>> = (0..args.rows).map(|row| outer(row)?.map(&read).collect()).collect();
        let lengths: Vec<_> = rows.iter().map(|spans| Some(spans.as_ref()?.iter().map(Span::len).sum())).collect();
        let indices = rows.into_iter().flatten().flatten().flatten().map(Some);
        nested::assemble(&args.returns, &lengths, nested::pick(&inner.elements(0), indices)?)
    })
}

fn join(args: &Args) -> Computed<ArrayRef> {
    use datafusion::arrow::array::{Array, AsArray};
    let elements = args.elements(0);
    let texts = elements.as_string::<i32>();
    let join = |span: Span, separator: &str, null: Option<&str>| {
        let parts = span.filter_map(|index| if texts.is_valid(index) { Some(texts.value(index)) } else { null });
        parts.collect::<Vec<_>>().join(separator)
    };
    match args.len() {
        2 => args.map(|(span, separator): (Span, &str)| join(span, separator, None)),
        _ => args.map(|(span, separator, null): (Span, &str, &str)| join(span, separator, Some(null))),
    }
}

/// An array of structs, as long as the longest of the arrays.
pub fn zip(names: Vec<String>, arrays: Vec<Typed>) -> Result<Typed> {
    let returns = array(types::structure(names.into_iter().zip(arrays.iter().map(element_type))));
    Ok(Typed::kernel("arrays_zip", arrays, returns, Nulls::Passed, |args| {
        let readers = (0..args.len()).map(|index| args.reader::<Span>(index)).collect::<Computed<Vec<_>>>()?;
        let longest = |row| readers.iter().try_fold(0, |longest, read| Some(read(row)?.len().max(longest)));
        let lengths: Vec<_> = (0..args.rows).map(longest).collect();
        let columns = readers.iter().enumerate().map(|(index, read)| {
            let padded = |(row, length): (usize, &Option<usize>)| {
                read(row).unwrap_or(0..0).map(Some).chain(std::iter::repeat(None)).take(length.unwrap_or(0))
            };
            nested::pick(&args.elements(index), lengths.iter().enumerate().flat_map(padded))
        });
        let structs =
            nested::structs(&args.returns, columns.collect::<Computed<_>>()?, None, lengths.iter().flatten().sum())?;
        nested::assemble(&args.returns, &lengths, structs)
    }))
}
