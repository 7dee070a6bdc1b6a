//! Parquet as other writers leave it: odd footers, odd types, and values that are large once decoded.

use std::sync::Arc;

use ::parquet::arrow::ArrowWriter;
use ::parquet::basic::{Compression, ZstdLevel};
use ::parquet::data_type::{ByteArray, FixedLenByteArray, FixedLenByteArrayType, Int32Type as StoredInt};
use ::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader, ParquetMetaDataWriter};
use ::parquet::file::properties::{EnabledStatistics, WriterProperties};
use ::parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use ::parquet::schema::parser::parse_message_type;
use datafusion::arrow::array::*;
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Int32Type};

use super::parquet::file;
use super::*;

/// One row group, whose leaves `write` fills in turn.
fn by_leaf(schema: &str, write: impl Fn(usize, &mut SerializedColumnWriter)) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let (mut group, mut leaf) = (writer.next_row_group().unwrap(), 0);
    while let Some(mut column) = group.next_column().unwrap() {
        write(leaf, &mut column);
        column.close().unwrap();
        leaf += 1;
    }
    group.close().unwrap();
    writer.into_inner().unwrap()
}

fn footer_start(file: &[u8]) -> usize {
    file.len() - 8 - u32::from_le_bytes(*file[file.len() - 8..].first_chunk().unwrap()) as usize
}

fn with_chunks(file: &[u8], edit: impl Fn(ColumnChunkMetaData) -> ColumnChunkMetaData) -> Vec<u8> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::copy_from_slice(file)).unwrap();
    let mut footer = footer.into_builder();
    let mut groups = footer.take_row_groups();
    groups.iter_mut().flat_map(|group| group.columns_mut()).for_each(|chunk| *chunk = edit(chunk.clone()));
    let mut edited = file[..footer_start(file)].to_vec();
    ParquetMetaDataWriter::new(&mut edited, &footer.set_row_groups(groups).build()).finish().unwrap();
    edited
}

fn one_column(declared: &str, values: impl Array + 'static) -> Outcome {
    read(&source(&format!("v {declared}")), "a.parquet", file(vec![("v", Arc::new(values))], 9))
}

fn values(outcome: &Outcome) -> Vec<&str> {
    outcome.rows.iter().map(|row| row.trim_start_matches("v=").trim_matches('"')).collect()
}

#[test]
fn a_footer_that_counts_no_rows_hides_none() {
    let schema =
        "message user { required int32 id; optional group phones { repeated group phone { required int32 n; } } }";
    let mut bytes = by_leaf(schema, |leaf, column| {
        let column = column.typed::<StoredInt>();
        match leaf {
            0 => column.write_batch(&[1, 2, 3], None, None).unwrap(),
            _ => column.write_batch(&[5, 6], Some(&[0, 1, 2, 2]), Some(&[0, 0, 0, 1])).unwrap(),
        };
    });
    // In Thrift's compact form: the file's three rows, and then its list of one row group.
    let count = bytes.windows(4).rposition(|window| window == [0x16, 6, 0x19, 0x1c]).unwrap();
    bytes[count + 1] = 0;
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(bytes.clone())).unwrap();
    assert_eq!((footer.file_metadata().num_rows(), footer.row_group(0).num_rows()), (0, 3));
    let rows = ["id=1", r#"id=2 phones={"phone":[]}"#, r#"id=3 phones={"phone":[{"n":5},{"n":6}]}"#];
    assert_eq!(read(&source("id int"), "a.parquet", bytes).rows, rows);
}

#[test]
fn a_dictionary_at_offset_zero_is_where_the_pages_start() {
    let names = StringArray::from(vec!["a", "a", "b"]);
    let bytes = file(vec![("id", Arc::new(Int32Array::from(vec![1, 2, 3]))), ("name", Arc::new(names))], 9);
    let zeroed = with_chunks(&bytes, |chunk| {
        let start = chunk.dictionary_page_offset().unwrap();
        chunk.into_builder().set_dictionary_page_offset(Some(0)).set_data_page_offset(start).build().unwrap()
    });
    assert_eq!(read(&orders(), "a.parquet", zeroed).rows, [r#"id=1 name="a""#, r#"id=2 name="a""#, r#"id=3 name="b""#]);
}

#[test]
fn a_far_time_is_kept_unless_its_column_is_declared() {
    // Nanoseconds that a writer marked as microseconds.
    let times: ArrayRef =
        Arc::new(TimestampMicrosecondArray::from(vec![1_608_822_900_000_000_000]).with_timezone("UTC"));
    let field = Arc::new(Field::new("min", times.data_type().clone(), false));
    let bytes = file(vec![("v", Arc::new(StructArray::from(vec![(field, times)])))], 9);
    assert_eq!(read(&source(""), "a.parquet", &bytes).rows, [r#"v={"min":"+52951-07-27T10:00:00Z"}"#]);
    let declared = read(&source("v struct<min:timestamp>"), "a.parquet", &bytes);
    assert!(
        declared.reasons()[0].starts_with("v.min: ") && declared.reasons()[0].ends_with("out of range for timestamp")
    );
}

#[test]
fn infinity_is_the_first_or_the_last_day() {
    let days = || Date32Array::from(vec![i32::MAX, -i32::MAX, -719_164, 0, 5_000_000, 2_000_000_000]);
    let expected = ["9999-12-31", "0001-01-01", "0001-01-01", "1970-01-01"];
    for declared in ["date", "string"] {
        let outcome = one_column(declared, days());
        assert_eq!((values(&outcome), outcome.rejects.len()), (expected.into(), 2), "{declared}");
    }
    assert_eq!(values(&one_column("timestamp", days())), expected.map(|day| format!("{day}T00:00:00Z")));

    let ends = ["9999-12-31T00:00:00Z", "0001-01-01T00:00:00Z"];
    assert_eq!(values(&one_column("timestamp", TimestampMicrosecondArray::from(vec![i64::MAX, -i64::MAX]))), ends);
    assert_eq!(values(&one_column("timestamp", TimestampMillisecondArray::from(vec![i64::MAX, -i64::MAX]))), ends);
    assert_eq!(values(&one_column("timestamp", TimestampNanosecondArray::from(vec![i64::MAX, -i64::MAX]))), ends);
    let from_new_york = TimestampMicrosecondArray::from(vec![253_402_318_799_000_000]).with_timezone("UTC");
    assert_eq!(values(&one_column("timestamp", from_new_york)), ["9999-12-31T23:59:59.999999Z"]);
    let lists =
        ListArray::from_iter_primitive::<datafusion::arrow::datatypes::Date32Type, _, _>([Some([Some(i32::MAX)])]);
    assert_eq!(values(&one_column("array<date>", lists)), [r#"["9999-12-31"]"#]);
}

#[test]
fn an_interval_keeps_its_months_days_and_time() {
    let schema = "message m { required fixed_len_byte_array(12) v (INTERVAL); required group s {
                      required fixed_len_byte_array(16) id (UUID); repeated fixed_len_byte_array(12) each (INTERVAL); } }";
    let bytes = by_leaf(schema, |leaf, column| {
        let value = if leaf == 1 { vec![0xab; 16] } else { [14_u32, 3, 3_600_500].map(u32::to_le_bytes).concat() };
        let levels = |level: &'static [i16]| (leaf == 2).then_some(level);
        let value = [FixedLenByteArray::from(ByteArray::from(value))];
        column.typed::<FixedLenByteArrayType>().write_batch(&value, levels(&[1]), levels(&[0])).unwrap();
    });
    let (text, id) = ("1 years 2 months 3 days 1 hours 0.5 seconds", "abababab-abab-abab-abab-abababababab");
    let expected = format!(r#"s={{"id":"{id}","each":["{text}"]}} v="{text}""#);
    assert_eq!(read(&source("v string"), "a.parquet", bytes).rows, [expected]);
}

#[test]
fn a_map_has_one_order_whatever_its_file_had() {
    let maps = || {
        let mut maps = MapBuilder::new(None, Int32Builder::new(), Int32Builder::new());
        for keys in [&[9, 10][..], &[10, 9], &[], &[7, 7]] {
            maps.keys().append_slice(keys);
            maps.values().append_slice(keys);
            maps.append(true).unwrap();
        }
        maps.finish()
    };
    let stored_keys = |name: &str, bytes: &[u8], source: &Source| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let input = Input { source, file: file.path(), name, path_columns: &BTreeMap::new(), piece_rows: 9 };
        let parsed = open(&input).unwrap().next().unwrap().unwrap().parse().unwrap();
        let maps = parsed.records[0].column(0).as_map().clone();
        let keys =
            |entries: Option<StructArray>| entries.unwrap().column(0).as_primitive::<Int32Type>().values().to_vec();
        maps.iter().map(keys).collect::<Vec<_>>()
    };
    let (bytes, declared) = (file(vec![("v", Arc::new(maps()))], 9), source("v map<int,int>"));
    assert_eq!(stored_keys("a.json", br#"{"v":{"9":9,"10":10}}"#, &declared), [[10, 9]]);
    for source in [declared, source("")] {
        assert_eq!(stored_keys("a.parquet", &bytes, &source), [vec![10, 9], vec![10, 9], vec![]]);
    }
    assert!(one_column("map<int,int>", maps()).reasons()[0].ends_with("has one key twice"));
    let as_text = one_column("string", maps());
    assert_eq!(as_text.rows[0], as_text.rows[1]);
}

#[test]
fn ids_that_became_floats_are_the_same_ids_or_are_refused() {
    let floats = || Float64Array::from(vec![1001.0, 12_345_678.0, -0.0, 2.5, 123_456_789_012_345_678.0]);
    let texts = one_column("string", floats());
    assert_eq!(values(&texts), ["1001", "12345678", "0", "2.5"]);
    assert!(texts.reasons()[0].contains("too large to have kept its last digits"));
    let numbers = one_column("bigint", floats());
    assert_eq!((values(&numbers), numbers.rejects.len()), (vec!["1001", "12345678", "0"], 2));
    assert_eq!(one_column("int", Float32Array::from(vec![16_777_217.0])).rejects.len(), 1);
    assert_eq!(one_column("double", floats()).rows.len(), 5);
}

#[test]
fn a_time_with_no_zone_is_not_moved_into_one() {
    let mut source = source("v timestamp_ntz");
    source.reading.timezone = Some("Asia/Tokyo".into());
    let stored = file(vec![("v", Arc::new(TimestampMillisecondArray::from(vec![0])))], 9);
    assert_eq!(values(&read(&source, "a.parquet", stored)), ["1970-01-01T00:00:00"]);
    assert_eq!(values(&read(&source, "a.csv", "v\n1970-01-01 00:00\n")), ["1970-01-01T00:00:00"]);
}

fn packed(values: ArrayRef, statistics: EnabledStatistics) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([("v", values)]).unwrap();
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_dictionary_page_size_limit(1 << 30)
        .set_statistics_enabled(statistics);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn pieces_are_cut_by_their_decoded_size() {
    let long = StringArray::from(vec!["x".repeat(100_000)]);
    let repeated = DictionaryArray::new(Int32Array::from_value(0, 2_000), Arc::new(long));
    let stated = packed(Arc::new(repeated), EnabledStatistics::None);
    let unstated =
        with_chunks(&stated, |chunk| chunk.into_builder().set_unencoded_byte_array_data_bytes(None).build().unwrap());
    assert_eq!([stated, unstated].map(pieces), [5, 5]);
}

fn pieces(bytes: Vec<u8>) -> usize {
    let (file, source) = (tempfile::NamedTempFile::new().unwrap(), &source(""));
    std::fs::write(&file, bytes).unwrap();
    let (name, path_columns) = ("a.parquet", &BTreeMap::new());
    open(&Input { source, file: file.path(), name, path_columns, piece_rows: 10_000 }).unwrap().count()
}

#[test]
fn a_row_or_a_page_that_is_too_large_is_refused_before_it_is_decoded() {
    let lists = |lengths: Vec<usize>| -> ArrayRef {
        let items = Arc::new(Int64Array::from_value(0, lengths.iter().sum()));
        let item = Arc::new(Field::new("item", DataType::Int64, true));
        Arc::new(ListArray::new(item, OffsetBuffer::from_lengths(lengths), items, None))
    };
    let many = with_chunks(&packed(lists(vec![3]), EnabledStatistics::None), |chunk| {
        chunk.into_builder().set_num_values(1 << 30).build().unwrap()
    });
    assert_unreadable(&source(""), "a.parquet", &many, "`v` takes more than 64 MiB in one row");
    assert_eq!(read(&Source { drop: vec!["v".into()], ..source("") }, "a.parquet", &many).numbers, [1]);

    // Each member is the same megabyte, which the file holds once.
    let long_members = |lengths: Vec<usize>| {
        let long = Arc::new(StringArray::from(vec!["x".repeat(1 << 20)]));
        let items = Arc::new(DictionaryArray::new(Int32Array::from_value(0, lengths.iter().sum()), long));
        let item = Arc::new(Field::new("item", items.data_type().clone(), true));
        packed(
            Arc::new(ListArray::new(item, OffsetBuffer::from_lengths(lengths), items, None)),
            EnabledStatistics::Chunk,
        )
    };
    let uneven = |longest| long_members([vec![1; 9], vec![0, 3, longest, 2]].concat());
    assert_eq!(pieces(uneven(63)), 2);
    assert_unreadable(&source(""), "a.parquet", uneven(64), "`v` takes more than 64 MiB in one row");

    let mut bytes = vec![0; 257 << 20];
    bytes[0] = 1;
    let offsets = OffsetBuffer::from_lengths([bytes.len()].into_iter().chain([0; 99]));
    let one_of_many = packed(Arc::new(BinaryArray::new(offsets, bytes.into(), None)), EnabledStatistics::None);
    assert_unreadable(&source(""), "a.parquet", one_of_many, "a page of `v` takes more than 256 MiB");
}

#[test]
fn a_struct_that_delta_cannot_hold_is_kept_as_json() {
    let member =
        |name, value| (Arc::new(Field::new(name, DataType::Int32, true)), Arc::new(Int32Array::from(vec![value])) as _);
    let bytes = file(vec![("v", Arc::new(StructArray::from(vec![member("a", 1), member("A", 2)])))], 9);
    assert_eq!(read(&source(""), "a.parquet", bytes).rows, [r#"v="{\"a\":1,\"A\":2}""#]);
}
