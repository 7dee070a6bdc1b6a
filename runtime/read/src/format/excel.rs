//! Excel workbooks (`.xlsx`). A sheet is streamed on a thread of its own, since its reader borrows the workbook.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use chrono::NaiveTime;

use super::{Chunk, Chunks, guarded, header};
use crate::bytes::SharedFile;
use crate::columns::{CellsBuilder, Untyped};
use crate::rules::{Heading, Rules};
use crate::{Unreadable, limits};

const NAME: &str = "an .xlsx workbook";

type Workbook = Xlsx<BufReader<SharedFile>>;
type Sent = Result<Box<dyn Chunk>, Unreadable>;

/// The cells of one row that hold something, by column.
type Row = BTreeMap<usize, Cell>;

struct Cell {
    text: String,
    is_exact: bool,
}

struct Header {
    sheet: String,
    /// How many rows that hold something come before the records.
    rows: usize,
    names: Vec<String>,
    likeness: header::Likeness,
}

struct SheetChunk {
    headings: Arc<Vec<Option<Heading>>>,
    rows: Vec<Row>,
    first_row: i64,
}

pub fn chunks(file: SharedFile, rules: &Rules, piece_rows: usize) -> Result<Chunks, Unreadable> {
    check_size(&file)?;
    let mut workbook = guarded(NAME, || Workbook::new(BufReader::new(file)).map_err(damaged))?;
    let header = guarded(NAME, || choose_sheet(&mut workbook, rules))?;
    let headings = Arc::new(rules.headings(&header.names)?);
    let (sender, receiver) = sync_channel(1);
    std::thread::spawn(move || {
        if let Err(error) = guarded(NAME, || send_chunks(&mut workbook, &header, &headings, piece_rows, &sender)) {
            let _ = sender.send(Err(error));
        }
    });
    Ok(Box::new(receiver.into_iter()))
}

/// A workbook is a zip archive, whose stated sizes prove nothing.
fn check_size(file: &SharedFile) -> Result<(), Unreadable> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file.at(0))).map_err(damaged)?;
    let (most, mut total) = (file.most_unpacked().min(limits::WORKBOOK_BYTES), 0);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        total += io::copy(&mut part.take(most + 1 - total), &mut io::sink()).map_err(damaged)?;
        if total > most {
            return Err(Unreadable::LargeWorkbook(most));
        }
    }
    Ok(())
}

/// The sheet that `sheet` names, or else the one visible sheet that has the most declared columns.
fn choose_sheet(workbook: &mut Workbook, rules: &Rules) -> Result<Header, Unreadable> {
    let sheets: Vec<_> = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).collect();
    let is_candidate = |sheet: &&&calamine::Sheet| match &rules.reading.sheet {
        Some(wanted) => sheet.name.to_lowercase() == wanted.to_lowercase(),
        None => sheet.visible == SheetVisible::Visible,
    };
    let candidates: Vec<String> = sheets.iter().filter(is_candidate).map(|sheet| sheet.name.clone()).collect();
    if let (Some(wanted), true) = (&rules.reading.sheet, candidates.is_empty()) {
        return Err(Unreadable::NoSheet {
            wanted: wanted.clone(),
            sheets: listed(sheets.iter().map(|sheet| &sheet.name)),
        });
    }
    let mut headers = Vec::new();
    for sheet in candidates {
        headers.extend(find_header(workbook, sheet, rules)?);
    }
    let most = headers.iter().map(|header| header.likeness).max();
    headers.retain(|header| Some(header.likeness) == most && (header.likeness.names > 0 || rules.declared.is_empty()));
    if headers.len() > 1 {
        return Err(Unreadable::SeveralSheets(listed(headers.iter().map(|header| &header.sheet))));
    }
    headers.pop().ok_or_else(|| header::not_found(rules))
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    itertools::join(names.map(|name| format!("{name:?}")), ", ")
}

fn find_header(workbook: &mut Workbook, sheet: String, rules: &Rules) -> Result<Option<Header>, Unreadable> {
    let (wanted, mut best, mut rows) = (header::Wanted::of(rules), None::<Header>, 0);
    each_row(workbook, &sheet, |mut row| {
        rows += 1;
        let width = row.keys().last().map_or(0, |last| last + 1);
        let names: Vec<_> =
            (0..width).map(|place| row.remove(&place).map(|cell| cell.text).unwrap_or_default()).collect();
        let likeness = wanted.likeness(&names);
        if best.as_ref().is_none_or(|best| likeness > best.likeness) {
            best = Some(Header { sheet: sheet.clone(), rows, names, likeness });
        }
        !likeness.is_certain && rows < limits::HEADER_LINES
    })?;
    Ok(best)
}

fn send_chunks(
    workbook: &mut Workbook,
    header: &Header,
    headings: &Arc<Vec<Option<Heading>>>,
    piece_rows: usize,
    sender: &SyncSender<Sent>,
) -> Result<(), Unreadable> {
    let (mut rows, mut first_row, mut to_skip, mut bytes) = (Vec::new(), 1, header.rows, 0);
    let mut send = |rows: Vec<Row>| {
        let chunk = SheetChunk { headings: Arc::clone(headings), first_row, rows };
        first_row += chunk.rows.len() as i64;
        sender.send(Ok(Box::new(chunk))).is_ok()
    };
    each_row(workbook, &header.sheet, |row| {
        if to_skip > 0 {
            to_skip -= 1;
            return true;
        }
        let is_full = rows.len() >= piece_rows || bytes >= limits::PIECE_BYTES;
        let is_wanted = !is_full || send(std::mem::take(&mut rows));
        let size = row.values().map(|cell| cell.text.len() + size_of::<Cell>()).sum::<usize>() + 4 * headings.len();
        bytes = if is_full { size } else { bytes + size };
        rows.push(row);
        is_wanted
    })?;
    send(rows);
    Ok(())
}

/// Visits the rows that hold something, until `visit` returns false.
fn each_row(workbook: &mut Workbook, sheet: &str, mut visit: impl FnMut(Row) -> bool) -> Result<(), Unreadable> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let (mut row, mut number) = (Row::new(), 0);
    loop {
        let next = cells.next_cell().map_err(damaged)?;
        if next.as_ref().is_none_or(|next| next.get_position().0 != number) {
            let row = std::mem::take(&mut row);
            if row.values().any(|cell| !cell.text.trim().is_empty()) && !visit(row) {
                return Ok(());
            }
        }
        let Some(next) = next else { return Ok(()) };
        let place;
        (number, place) = next.get_position();
        if let Some(cell) = cell(next.get_value()) {
            if place as usize >= limits::COLUMNS {
                return Err(Unreadable::TooManyColumns);
            }
            row.insert(place as usize, cell);
        }
    }
}

fn cell(value: &DataRef) -> Option<Cell> {
    let (text, is_exact) = match value {
        DataRef::Empty => return None,
        DataRef::String(text) => (text.clone(), false),
        DataRef::SharedString(text) => ((*text).into(), false),
        DataRef::Error(error) => (error.to_string(), false),
        DataRef::Bool(value) => (value.to_string(), true),
        DataRef::Int(value) => (value.to_string(), true),
        // A float this large has lost its last digits. So spelled, it is refused as a whole number.
        DataRef::Float(value) if value.abs() >= 2_f64.powi(53) => (format!("{value:.14E}"), false),
        DataRef::Float(value) if value.fract() == 0.0 => (value.to_string(), true),
        // Excel shows fifteen digits. Past them is the noise of binary arithmetic, as in 0.1 + 0.2.
        DataRef::Float(value) => (format!("{value:.14e}").parse().unwrap_or(*value).to_string(), true),
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => (text.clone(), true),
        DataRef::DateTime(serial) if serial.is_duration() || (0.0..1.0).contains(&serial.as_f64()) => {
            let seconds = (serial.as_f64() * 86_400.0).abs().round() as u64;
            let sign = if serial.as_f64() < 0.0 { "-" } else { "" };
            (format!("{sign}{:02}:{:02}:{:02}", seconds / 3_600, seconds / 60 % 60, seconds % 60), true)
        }
        DataRef::DateTime(serial) => match (serial.as_f64().abs() < 3e6).then(|| serial.as_datetime()).flatten() {
            Some(time) if time.time() == NaiveTime::MIN => (time.date().to_string(), true),
            Some(time) => (time.to_string(), true),
            None => (serial.as_f64().to_string(), true),
        },
    };
    (!text.is_empty()).then_some(Cell { text, is_exact })
}

fn damaged(cause: impl ToString) -> Unreadable {
    Unreadable::damaged(NAME, cause)
}

impl Chunk for SheetChunk {
    fn columns(self: Box<Self>, rules: &Rules) -> Result<Untyped, Unreadable> {
        let mut headings = self.headings.to_vec();
        let width = self.rows.iter().filter_map(|row| row.keys().last()).max().map_or(0, |last| last + 1);
        headings.resize(width.max(headings.len()), Some(Heading { name: String::new(), declared: None }));
        let mut columns: Vec<_> = headings.iter().map(|_| CellsBuilder::with_capacity(0, 0)).collect();
        for (index, row) in self.rows.iter().enumerate() {
            for (place, cell) in row {
                let cells = &mut columns[*place];
                cells.pad_to(index);
                if cell.is_exact { cells.push(&cell.text, true) } else { cells.push_field(&cell.text, rules) }
            }
        }
        columns.iter_mut().for_each(|cells| cells.pad_to(self.rows.len()));
        let mut untyped = Untyped::new((self.first_row..).take(self.rows.len()).collect());
        untyped.columns = header::columns(&headings, columns)?;
        Ok(untyped)
    }
}
