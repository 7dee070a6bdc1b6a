//! Record batches, as a broker stores and sends them, and which of their messages are committed.
//!
//! The protocol crate's decoder does not tell where a compacted batch ends, which a reader needs in order to move on.

use bytes::Buf;
use std::collections::HashSet;
use std::io::{self, Read};

use bytes::Bytes;

use super::broker::Fetched;
use super::fault::Fault;

const CODEC: i16 = 0b111;
const DATED_BY_BROKER: i16 = 1 << 3;
const TRANSACTIONAL: i16 = 1 << 4;
/// The batch is the marker that ends a transaction.
const CONTROL: i16 = 1 << 5;
const MOST_BYTES: usize = 1 << 30;
/// Java's library cuts snappy into blocks, and starts with this and two version numbers.
const JAVA_SNAPPY: &[u8] = b"\x82SNAPPY\0";

pub struct Message {
    pub offset: i64,
    /// In milliseconds.
    pub time: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
}

/// The batches of one fetch.
pub struct Batches {
    rest: Bytes,
    /// The aborted transactions that have not begun, the earliest last.
    ahead: Vec<(i64, i64)>,
    /// The producers that are within one.
    aborting: HashSet<i64>,
}

pub struct Batch {
    /// Compaction may remove any of a batch's messages, but leaves this.
    pub last_offset: i64,
    pub committed: Vec<Message>,
}

impl Batches {
    pub fn new(Fetched { batches, mut aborted }: Fetched) -> Self {
        aborted.sort_by_key(|(_, first_offset)| std::cmp::Reverse(*first_offset));
        Self { rest: batches, ahead: aborted, aborting: HashSet::new() }
    }

    /// A broker cuts its reply at a number of bytes, so the last batch may be incomplete. The next fetch brings it.
    pub fn next(&mut self) -> Result<Option<Batch>, Fault> {
        let (Ok(offset), Ok(body)) = (self.rest.try_get_i64(), sized(&mut self.rest)) else { return Ok(None) };
        match self.read(offset, body) {
            Err(Fault::Garbled) => Err(Fault::Batch { offset, why: "are damaged".into() }),
            Err(Fault::Io(error)) => Err(Fault::Batch { offset, why: format!("cannot be decompressed: {error}") }),
            other => other.map(Some),
        }
    }

    fn read(&mut self, offset: i64, mut batch: Bytes) -> Result<Batch, Fault> {
        let (_leader_epoch, format) = (batch.try_get_i32()?, batch.try_get_i8()?);
        if format != 2 {
            return Err(Fault::Batch {
                offset,
                why: "are in the format of Kafka 0.10, which medal cannot read".into(),
            });
        }
        if batch.try_get_i32()?.cast_unsigned() != crc32c::crc32c(&batch) {
            return Err(Fault::Garbled);
        }
        let (attributes, last_offset) = (batch.try_get_i16()?, offset.saturating_add(batch.try_get_i32()?.into()));
        let (first_time, last_time, producer) = (batch.try_get_i64()?, batch.try_get_i64()?, batch.try_get_i64()?);
        let (_producer_epoch, _sequence, count) = (batch.try_get_i16()?, batch.try_get_i32()?, batch.try_get_i32()?);
        while let Some((producer, _)) = self.ahead.pop_if(|(_, first_offset)| *first_offset <= last_offset) {
            self.aborting.insert(producer);
        }
        let is_aborted = attributes & TRANSACTIONAL != 0 && self.aborting.contains(&producer);
        let is_marker = attributes & CONTROL != 0;
        if count == 0 || is_aborted && !is_marker {
            return Ok(Batch { last_offset, committed: Vec::new() });
        }
        let mut records = decompressed(attributes & CODEC, batch)?;
        let message = |_| {
            let mut record = field(&mut records)?.unwrap_or_default();
            let (_attributes, later, further) = (record.try_get_i8()?, varint(&mut record)?, varint(&mut record)?);
            let time = if attributes & DATED_BY_BROKER == 0 { first_time.saturating_add(later) } else { last_time };
            let (key, value) = (field(&mut record)?, field(&mut record)?);
            Ok(Message { offset: offset.saturating_add(further), time, key, value })
        };
        let mut committed: Vec<Message> = (0..count).map(message).collect::<Result<_, Fault>>()?;
        // A marker's key is a version, and then 0 for an abort.
        if is_marker
            && std::mem::take(&mut committed)
                .iter()
                .any(|marker| matches!(marker.key.as_deref(), Some([_, _, 0, 0, ..])))
        {
            self.aborting.remove(&producer);
        }
        Ok(Batch { last_offset, committed })
    }
}

/// A negative length means null.
fn take(bytes: &mut Bytes, length: i64) -> Result<Option<Bytes>, Fault> {
    match usize::try_from(length) {
        Ok(length) if length > bytes.len() => Err(Fault::Garbled),
        length => Ok(length.ok().map(|length| bytes.split_to(length))),
    }
}

/// Bytes that follow their length, which takes four bytes.
fn sized(bytes: &mut Bytes) -> Result<Bytes, Fault> {
    let length = bytes.try_get_i32()?;
    Ok(take(bytes, length.into())?.unwrap_or_default())
}

/// Bytes that follow their length, which is a varint.
fn field(bytes: &mut Bytes) -> Result<Option<Bytes>, Fault> {
    let length = varint(bytes)?;
    take(bytes, length)
}

/// Seven bits to a byte, the least first, with the sign in the lowest bit.
fn varint(bytes: &mut Bytes) -> Result<i64, Fault> {
    let mut zigzag = 0_u64;
    for shift in (0..64).step_by(7) {
        let byte = bytes.try_get_u8()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
        }
    }
    Err(Fault::Garbled)
}

fn decompressed(codec: i16, bytes: Bytes) -> Result<Bytes, Fault> {
    let too_large = || io::Error::other("they are larger than 1 GiB");
    let mut whole = Vec::new();
    let mut take_all = |decoder: &mut dyn Read| decoder.take(MOST_BYTES as u64 + 1).read_to_end(&mut whole).map(drop);
    match codec {
        0 => return Ok(bytes),
        1 => take_all(&mut flate2::read::MultiGzDecoder::new(&*bytes))?,
        3 => take_all(&mut lz4_flex::frame::FrameDecoder::new(&*bytes))?,
        4 => take_all(&mut zstd::Decoder::new(&*bytes)?)?,
        2 => {
            let (is_in_blocks, mut rest) = (bytes.starts_with(JAVA_SNAPPY), bytes);
            take(&mut rest, if is_in_blocks { 16 } else { 0 })?;
            while !rest.is_empty() {
                let block = if is_in_blocks { sized(&mut rest)? } else { std::mem::take(&mut rest) };
                if snap::raw::decompress_len(&block).map_err(io::Error::from)? > MOST_BYTES - whole.len() {
                    return Err(too_large().into());
                }
                whole.extend(snap::raw::Decoder::new().decompress_vec(&block).map_err(io::Error::from)?);
            }
        }
        _ => return Err(io::Error::other("their codec is unknown").into()),
    }
    if whole.len() > MOST_BYTES { Err(too_large().into()) } else { Ok(whole.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Offsets 10 to 19, of which compaction has left `records`.
    fn batch(attributes: i16, count: i32, records: &[u8]) -> Vec<u8> {
        let (last_offset, times, no_producer) =
            (9_i32.to_be_bytes(), [1_000_i64, 2_000].map(i64::to_be_bytes), [0xff; 14]);
        let checked = [
            &attributes.to_be_bytes(),
            &last_offset[..],
            times.as_flattened(),
            &no_producer,
            &count.to_be_bytes(),
            records,
        ]
        .concat();
        let body = [&[0, 0, 0, 0, 2], &crc32c::crc32c(&checked).to_be_bytes()[..], &checked].concat();
        [&10_i64.to_be_bytes()[..], &(body.len() as u32).to_be_bytes(), &body].concat()
    }

    /// A tombstone with the key `k`, 3 offsets and 64 milliseconds into its batch.
    const RECORD: &[u8] = &[16, 0, 0x80, 1, 6, 2, b'k', 1, 0];

    fn read(bytes: Vec<u8>) -> Result<Option<Batch>, Fault> {
        Batches::new(Fetched { batches: bytes.into(), aborted: Vec::new() }).next()
    }

    #[test]
    fn a_compacted_batch_keeps_its_offsets() {
        let block = snap::raw::Encoder::new().compress_vec(RECORD).unwrap();
        let as_java_does = [JAVA_SNAPPY, &[0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, block.len() as u8], &block].concat();
        for bytes in [batch(0, 1, RECORD), batch(2, 1, &as_java_does)] {
            let Batch { last_offset: 19, committed } = read(bytes).unwrap().unwrap() else { panic!("its last offset") };
            assert!(
                matches!(&committed[..], [Message { offset: 13, time: 1_064, key: Some(key), value: None }] if key == "k")
            );
        }
        assert_eq!(read(batch(0, 0, &[])).unwrap().unwrap().last_offset, 19);
    }

    #[test]
    fn damage_is_an_error_and_a_cut_batch_is_left_for_the_next_fetch() {
        let whole = batch(0, 1, RECORD);
        for index in 0..whole.len() {
            assert!(read(whole[..index].to_vec()).unwrap().is_none());
            let mut damaged = whole.clone();
            damaged[index] ^= 0x40;
            // The checksum does not cover the offset, the length or the leader's epoch.
            assert!(read(damaged).is_err() || index < 16);
        }
        for codec in 0..8 {
            assert!(read(batch(codec, i32::MAX, RECORD)).is_err());
        }
    }
}
