//! The rows that a table has gained or changed since the last pull, by its watermark.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use itertools::Itertools;
use medal_common::{ExtractError, Warning};
use serde::{Deserialize, Serialize};

use crate::census::{Census, Late, Stretch};
use crate::server::{Server, Table};
use crate::sink::Sink;
use crate::watermark::Watermark;
use crate::window::{Window, row_hash};

/// A changed row that lands again makes no version, so a long list is not worth storing.
const MOST_LISTED_CHANGES: u64 = 1 << 10;
/// An event that lands again is a second event. Each takes 11 bytes of the position.
const MOST_LISTED_EVENTS: u64 = 1 << 22;

/// How far a table has been read.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// Where the next pull starts, and the greatest mark so far. Absent while there is none.
    span: Option<(i64, i64)>,
    /// The rows from that start on, and those with no mark.
    pub window: Window,
    /// The columns that went into the window's hashes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    hashed: Vec<String>,
    /// The rows before that start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    behind: Option<Vec<Stretch>>,
    /// The mark and hash of the oldest event, which tell a table that was filled anew from one that lost its last rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    oldest: Option<(i64, u64)>,
}

pub struct Increment<'a> {
    pub server: &'a mut dyn Server,
    pub table: Table,
    pub mark: Watermark,
    /// The rows are events, which have no key to tell that one has landed before.
    pub appends: bool,
    pub warnings: &'a mut Vec<Warning>,
}

/// Which of the rows that are read again have landed before.
enum Landed {
    These(HashMap<u64, usize>),
    /// All up to this mark, and all that have none.
    UpTo(Option<i64>),
}

type Row<'a> = [Option<&'a [u8]>];

impl Increment<'_> {
    /// Writes the rows that have not landed. The flag says that the progress must be kept even if there were none.
    pub async fn read(
        mut self,
        mut last: Progress,
        overlap: Option<u64>,
        sink: &mut Sink,
    ) -> Result<(Progress, bool), ExtractError> {
        let hashed = self.indices_of(&last.hashed);
        last.oldest.take_if(|_| hashed.is_some());
        let greatest = self.greatest().await?;
        let went_back = greatest.zip(last.span).filter(|(greatest, (start, _))| greatest < start);
        if let Some((greatest, (_, high))) = went_back {
            let starts_again = !self.appends || self.has_replaced(last.oldest).await?;
            self.warn_of_going_back(high, greatest, starts_again);
            if starts_again {
                last = Progress::default();
            }
        }
        let (start, last_high) = last.span.unzip();
        let high = if went_back.is_some() { greatest } else { greatest.max(last_high) };
        let next_start = high.map(|high| high.saturating_sub_unsigned(self.mark.overlap(overlap)));
        let next_start = if went_back.is_some() { next_start } else { next_start.max(start) };

        let (before, mut late, mut behind) = (start.zip(last.behind.as_deref()), Late::default(), None);
        if let Some(next_start) = next_start {
            let census = Census::take(self.server, &self.table, &self.mark, before, next_start).await?;
            late = before.map(|(start, before)| census.late(start, before)).unwrap_or_default();
            behind = Some(census.stretches());
        }
        self.warn_of(&late);
        let among = late.among.iter().filter(|_| !self.appends);
        let caught_up = late.apart.iter().chain(among).map(Stretch::marks).collect_vec();

        let mut landed = self.landed(&last, hashed.as_deref()).await?;
        let (mut window, most_listed) = (Window::default(), self.most_listed());
        let (mut oldest, appends) = (last.oldest, self.appends);
        let each = |row: &Row, mark: Option<i64>| {
            if let Some(mark) = mark.filter(|mark| appends && oldest.is_none_or(|(least, _)| *mark < least)) {
                oldest = Some((mark, row_hash(row)));
            }
            if mark.is_none() || mark >= next_start {
                window.add(row_hash(row), most_listed);
            }
            let has_landed = match (mark, &mut landed) {
                (Some(own), _) if mark < start => !caught_up.iter().any(|marks| marks.contains(&own)),
                _ if mark > last_high => false,
                (_, Landed::UpTo(last_high)) => mark <= *last_high,
                (_, Landed::These(rows)) => {
                    let left = rows.get_mut(&hash_of(row, hashed.as_deref())).filter(|left| **left > 0);
                    left.map(|left| *left -= 1).is_some()
                }
            };
            if has_landed { Ok(()) } else { sink.push(row) }
        };
        self.scan(start.min(next_start), high, &caught_up, each).await?;
        let hashed = self.table.columns.iter().map(|column| column.name.clone()).collect();
        Ok((
            Progress { span: next_start.zip(high), window: window.packed(), hashed, behind, oldest },
            went_back.is_some(),
        ))
    }

    /// Whether other rows now have this row's mark, and it has gone.
    async fn has_replaced(&mut self, row: Option<(i64, u64)>) -> Result<bool, ExtractError> {
        let Some((mark, hash)) = row else { return Ok(false) };
        let (mut is_taken, mut is_there) = (false, false);
        let each = |row: &Row, own: Option<i64>| {
            is_taken |= own.is_some();
            is_there |= row_hash(row) == hash;
            Ok(())
        };
        self.scan(Some(mark), Some(mark), &[], each).await?;
        Ok(is_taken && !is_there)
    }

    fn most_listed(&self) -> u64 {
        if self.appends { MOST_LISTED_EVENTS } else { MOST_LISTED_CHANGES }
    }

    /// Where the last pull's columns now are in a row. To an event that has landed, a new column is no news.
    fn indices_of(&self, hashed: &[String]) -> Option<Vec<usize>> {
        let columns = &self.table.columns;
        if !self.appends || hashed.is_empty() || hashed.iter().eq(columns.iter().map(|column| &column.name)) {
            return None;
        }
        let indices = hashed.iter().map(|name| columns.iter().position(|column| column.name == *name));
        // A column that has gone has no place, and then no hash matches.
        Some(indices.flatten().chain([columns.len()]).collect())
    }

    async fn landed(&mut self, last: &Progress, hashed: Option<&[usize]>) -> Result<Landed, ExtractError> {
        let has_lost_a_column = hashed.is_some_and(|indices| indices.len() <= last.hashed.len());
        if let Some(rows) = last.window.rows().filter(|rows| rows.is_empty() || !has_lost_a_column) {
            return Ok(Landed::These(rows));
        }
        // Most servers send a table that only grows in the order in which it grew. The sum tells whether this one did.
        let (mut now, mut first) = (Window::default(), Window::default());
        let most_listed = self.most_listed();
        let each = |row: &Row, _| {
            let hash = hash_of(row, hashed);
            now.add(hash, 0);
            if first.count < last.window.count {
                first.add(hash, most_listed);
            }
            Ok(())
        };
        let (start, high) = last.span.unzip();
        self.scan(start, high, &[], each).await?;
        if now.has_same_rows(&last.window) || has_lost_a_column && now.count == last.window.count {
            return Ok(Landed::UpTo(high));
        }
        let known = first.rows().filter(|_| first.has_same_rows(&last.window));
        if known.is_none() && self.appends {
            let repeats = last.window.count.min(now.count);
            let what = format!("up to {repeats} rows land a second time, as they cannot be told from the new ones");
            let help = "choose a `watermark` or an `overlap` that fewer rows share, or a key and load = \"changes\"";
            self.warnings.push(Warning::new("rows-repeated", repeats, what, help));
        }
        Ok(Landed::These(known.unwrap_or_default()))
    }

    async fn greatest(&mut self) -> Result<Option<i64>, ExtractError> {
        let value = self.mark.selected(&format!("max({})", self.mark.column.quoted));
        let mut greatest = None;
        let mut each = |row: &Row| {
            greatest = self.mark.read(row.first().copied().flatten())?;
            Ok(())
        };
        self.server.rows(&format!("select {value} from {}", self.table.quoted), &mut each).await?;
        Ok(greatest)
    }

    /// The rows whose mark is from `start` to `end`, or in one of `further`. A row with no mark could have come at any
    /// time, so it is read every time. The query only narrows them: the bounds are applied here.
    async fn scan(
        &mut self,
        start: Option<i64>,
        end: Option<i64>,
        further: &[RangeInclusive<i64>],
        mut each: impl FnMut(&Row, Option<i64>) -> Result<(), ExtractError> + Send,
    ) -> Result<(), ExtractError> {
        let mark = &self.mark;
        let mut sql = format!(
            "select {}, {} from {}",
            self.table.selection(),
            mark.selected(&mark.column.quoted),
            self.table.quoted
        );
        if let Some(start) = start {
            sql += &format!(" where {} or {}", mark.is_at_least(start), mark.is_unset());
            for marks in further {
                sql += &format!(" or {} and {}", mark.is_at_least(*marks.start()), mark.is_below(marks.end() + 1));
            }
        }
        let mut each = |row: &Row| match mark.read(row.last().copied().flatten())? {
            own if own.is_none() || start <= own && own <= end => each(row, own),
            Some(own) if further.iter().any(|marks| marks.contains(&own)) => each(row, Some(own)),
            _ => Ok(()),
        };
        self.server.rows(&sql, &mut each).await
    }

    fn warn_of_going_back(&mut self, from: i64, to: i64, starts_again: bool) {
        let (name, from, to) = (&self.mark.column.name, self.mark.text(from), self.mark.text(to));
        let outcome = match starts_again {
            true => "the whole table is read again",
            false => "rows with values that were read before are taken to have landed",
        };
        let what = format!("the watermark `{name}` went back, so {outcome}");
        let help = "if the table is emptied or restored at times, choose another `watermark`, or load = \"full\"";
        self.warnings.push(Warning::new("watermark-went-back", 1, what, help).such_as(format!("from {from} to {to}")));
    }

    fn warn_of(&mut self, late: &Late) {
        let (loaded, missed) = match self.appends {
            true => (late.apart.clone(), late.among.clone()),
            false => ([&late.apart[..], &late.among].concat(), Vec::new()),
        };
        let missed_because = "were not loaded, as they cannot be told from the events around them";
        for (code, stretches, outcome) in
            [("rows-late", loaded, "were loaded"), ("rows-missed", missed, missed_because)]
        {
            let Some(marks) = stretches.first().map(Stretch::marks) else { continue };
            let rows = stretches.iter().map(Stretch::rows).sum();
            let what = format!("{rows} of the table's rows turned up behind the watermark, and {outcome}");
            let help = "raise `overlap` to cover the longest transaction, and any change of the clocks";
            let [first, last] = [marks.start(), marks.end()].map(|mark| self.mark.text(*mark));
            let example = format!("`{}` from {first} to {last}", self.mark.column.name);
            self.warnings.push(Warning::new(code, rows, what, help).such_as(example));
        }
    }
}

fn hash_of(row: &Row, indices: Option<&[usize]>) -> u64 {
    match indices {
        Some(indices) => row_hash(&indices.iter().map(|index| row.get(*index).copied().flatten()).collect_vec()),
        None => row_hash(row),
    }
}
