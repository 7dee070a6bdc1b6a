use std::sync::Arc;

use ::parquet::arrow::ArrowWriter;
use ::parquet::data_type::{Int96, Int96Type};
use ::parquet::file::properties::WriterProperties;
use ::parquet::file::writer::SerializedFileWriter;
use ::parquet::schema::parser::parse_message_type;
use datafusion::arrow::array::*;
use datafusion::arrow::datatypes::{Int32Type, Int64Type};

use super::*;
use crate::retype;

pub fn file(columns: Vec<(&str, ArrayRef)>, group_rows: usize) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn rows_keep_their_numbers_however_groups_are_cut() {
    for group_rows in [1, 7, 100] {
        let bytes = file(vec![("ID", Arc::new(Int64Array::from_iter_values(1..=50)))], group_rows);
        let outcome = read(&orders(), "a.parquet", bytes);
        assert_eq!(outcome.numbers, Vec::from_iter(1..=50));
        assert_eq!(outcome.rows, Vec::from_iter((1..=50).map(|id| format!("id={id}"))));
    }
    let empty = file(vec![("id", Arc::new(Int64Array::from_iter_values([])))], 9);
    assert_eq!(read(&orders(), "a.parquet.gz", gzip(empty)).types["id"], "int");
}

#[test]
fn a_declared_type_is_reached_without_loss() {
    let decimals =
        |values: [i128; 2]| Decimal128Array::from_iter_values(values).with_precision_and_scale(12, 3).unwrap();
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(1)]), Some([Some(1 << 40)])]);
    let cases: [(&str, ArrayRef, &str); 9] = [
        ("int", Arc::new(Int64Array::from(vec![1, 1 << 40])), "1"),
        ("int", Arc::new(Float64Array::from(vec![1.0, 1.5])), "1"),
        ("decimal(9,2)", Arc::new(decimals([1_230, 1_239])), "1.23"),
        ("decimal(5,4)", Arc::new(decimals([1_230, 10_000])), "1.2300"),
        ("decimal(9,2)", Arc::new(Float64Array::from(vec![1.1, f64::NAN])), "1.10"),
        ("date", Arc::new(LargeStringArray::from(vec!["2026-01-02", "soon"])), r#""2026-01-02""#),
        ("date", Arc::new(TimestampMillisecondArray::from(vec![0, 1])), r#""1970-01-01""#),
        ("string", Arc::new(BinaryArray::from(vec![&b"a"[..], b"\xff"])), r#""a""#),
        ("array<int>", Arc::new(lists), "[1]"),
    ];
    for (declared, values, expected) in cases {
        let outcome = read(&source(&format!("v {declared}")), "a.parquet", file(vec![("v", values)], 9));
        assert_eq!((outcome.rows, outcome.rejects.len()), (vec![format!("v={expected}")], 1), "{declared}");
    }
}

#[test]
fn an_undeclared_column_takes_a_type_that_delta_holds() {
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("a", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("b", Arc::new(TimestampNanosecondArray::from(vec![-1]))),
        ("c", Arc::new(Time64MicrosecondArray::from(vec![1_000_000]))),
        ("d", Arc::new(DictionaryArray::<Int32Type>::from_iter([""]))),
        ("e", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])]))),
        ("f", Arc::new(NullArray::new(1))),
    ];
    let outcome = read(&source(""), "a.parquet", file(columns, 9));
    assert_eq!(
        outcome.rows,
        [r#"a=18446744073709551615 b="1969-12-31T23:59:59.999999Z" c="00:00:01" d="" e=[1,null]"#]
    );
    let types = ["bigint", "decimal(20,0)", "timestamp", "string", "string", "array<int>", "string"];
    assert_eq!(Vec::from_iter(outcome.types.values()), types);
}

#[test]
fn int96_is_an_instant_that_reaches_the_year_9999() {
    let schema = Arc::new(parse_message_type("message spark_schema { required int96 v; }").unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int96Type>().write_batch(&[Int96::from(vec![1_000, 0, 5_373_484])], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let mut source = source("v timestamp");
    source.reading.timezone = Some("Asia/Tokyo".into());
    assert_eq!(read(&source, "a.parquet", writer.into_inner().unwrap()).rows, [r#"v="9999-12-31T00:00:00.000001Z""#]);
    let local = file(vec![("v", Arc::new(TimestampMicrosecondArray::from(vec![0])))], 9);
    assert_eq!(read(&source, "a.parquet", local).rows, [r#"v="1969-12-31T15:00:00Z""#]);
}

#[test]
fn a_half_written_file_is_unreadable() {
    let bytes = file(vec![("id", Arc::new(Int32Array::from(vec![1, 2])))], 1);
    for length in (0..bytes.len()).step_by(37) {
        assert_unreadable(&orders(), "a.parquet", &bytes[..length], "cut short or is not Parquet");
    }
}

#[test]
fn bronze_is_retyped_as_strictly() {
    let columns: [(&str, ArrayRef); 4] = [
        ("id", Arc::new(Int32Array::from(vec![1, 2]))),
        ("AMOUNT", Arc::new(StringArray::from(vec!["1.5", "1.239"]))),
        ("ssn", Arc::new(StringArray::from(vec!["s3cret"; 2]))),
        ("_row", Arc::new(Int64Array::from(vec![7, 9]))),
    ];
    let source = Source { drop: vec!["ssn".into()], ..orders() };
    let mut outcome = Outcome::default();
    outcome.add(retype(&source, &RecordBatch::try_from_iter(columns).unwrap()).unwrap());
    assert_eq!((outcome.rows, outcome.numbers), (vec!["amount=1.50 id=1".into()], vec![7]));
    let Reject { row, raw, key, .. } = outcome.rejects.remove(0);
    assert_eq!((row, raw.unwrap(), key), (9, r#"{"id":2,"amount":"1.239"}"#.into(), Some(vec![Some("2".into())])));
}
