//! An error of the system is never taken for a fault of the file.

use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::sync::Arc;

use datafusion::arrow::array::Int32Array;

use super::*;
use crate::bytes::SharedFile;
use crate::{Pieces, Unreadable};

/// Fails one read, after so many good ones.
struct Flaky(Cursor<Vec<u8>>, isize);

impl Read for Flaky {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1 -= 1;
        if self.1 == -1 { Err(io::Error::other("the disk is away")) } else { self.0.read(buffer) }
    }
}

impl Seek for Flaky {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

#[test]
fn each_read_that_fails_is_told_as_that() {
    // The first date is settled by a second reading of the file, which can fail as well.
    let text = "id,day\n1,03/04/2026\n2,25/04/2026\n";
    let stored = parquet::file(vec![("id", Arc::new(Int32Array::from(vec![1, 2])))], 1);
    let files = [
        ("a.csv", text.into()),
        ("a.csv.gz", gzip(text)),
        ("a.csv.zst", zstd::encode_all(text.as_bytes(), 1).unwrap()),
        ("a.parquet.gz", gzip(&stored)),
        ("a.parquet", stored),
        ("a.xlsx", excel::workbook(&[("S", &["id|day", "1|03/04/2026", "2|25/04/2026"])])),
    ];
    let (source, path_columns) = (&source("*id int; day date"), &BTreeMap::new());
    for (name, bytes) in files {
        let rows = |good_reads| -> Result<usize, Unreadable> {
            let file = SharedFile::new(bytes.len() as u64, Flaky(Cursor::new(bytes.clone()), good_reads));
            let pieces = Pieces::of(file, &Input { source, file: Path::new(""), name, path_columns, piece_rows: 9 })?;
            pieces.map(|piece| Ok(piece?.parse()?.records.iter().map(|batch| batch.num_rows()).sum::<usize>())).sum()
        };
        let first_other = (0..).find(|good_reads| !matches!(rows(*good_reads), Err(Unreadable::Io(_)))).unwrap();
        assert!(first_other > 0, "{name}");
        assert_eq!(rows(first_other).unwrap(), 2, "{name}");
    }
}
