//! Counts the rows that lie behind the overlap, which no pull reads, in order to notice those that turn up there.
//!
//! Rows may leave a stretch of marks, by an update or a delete. None should enter one, or the gap between two.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use itertools::Itertools;
use medal_common::ExtractError;
use medal_common::time::SECOND;
use serde::{Deserialize, Serialize};

use crate::server::{Server, Table};
use crate::watermark::Watermark;

/// Each band reaches twice as far back as the one before, since most late rows are only a little late.
const BANDS: u32 = 24;
const FIRST_BAND_TIME: i64 = 60 * SECOND;
const FIRST_BAND_UNITS: i64 = 16;

/// The rows whose marks are from `first` to `last`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stretch {
    first: i64,
    last: i64,
    rows: u64,
}

impl Stretch {
    pub fn marks(&self) -> RangeInclusive<i64> {
        self.first..=self.last
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }
}

/// The rows that have turned up behind the overlap since the last pull.
#[derive(Default)]
pub struct Late {
    /// Where there was no row before, so all of them are new.
    pub apart: Vec<Stretch>,
    /// Among rows that have landed. Each counts only the rows that it gained.
    pub among: Vec<Stretch>,
}

pub struct Census {
    /// In order, and none reaches across an edge of the last pull's stretches or of the next bands.
    groups: Vec<Stretch>,
    /// Where each of the next bands ends, in order.
    band_ends: Vec<i64>,
}

impl Census {
    /// Counts up to where the last pull's overlap started or the next one's will, whichever is later.
    pub async fn take(
        server: &mut dyn Server,
        table: &Table,
        mark: &Watermark,
        last: Option<(i64, &[Stretch])>,
        next_start: i64,
    ) -> Result<Self, ExtractError> {
        let width = if mark.is_time() { FIRST_BAND_TIME } else { FIRST_BAND_UNITS };
        let band_ends = (0..BANDS).rev().map(|band| next_start.saturating_sub(width << band)).chain([next_start]);
        let band_ends = band_ends.collect_vec();
        let mut edges = band_ends.clone();
        if let Some((start, stretches)) = last {
            edges.extend(stretches.iter().flat_map(|own| [own.first, own.last.saturating_add(1)]).chain([start]));
        }
        let edges = edges.into_iter().sorted().dedup().collect_vec();
        let arms = edges.iter().enumerate().map(|(band, edge)| format!("when {} then {band}", mark.is_below(*edge)));
        let sql = format!(
            "select {}, {}, concat(count(*), '') \
             from (select case {} end as band, {} as mark from {} where {} and not ({})) as marks group by band",
            mark.selected("min(mark)"),
            mark.selected("max(mark)"),
            arms.collect_vec().join(" "),
            mark.column.quoted,
            table.quoted,
            mark.is_below(edges.last().copied().unwrap_or(next_start)),
            mark.is_unset(),
        );
        let mut groups = Vec::new();
        let mut each = |row: &[Option<&[u8]>]| {
            if let [first, last, Some(rows)] = row
                && let (Some(first), Some(last)) = (mark.read(*first)?, mark.read(*last)?)
            {
                groups.push(Stretch { first, last, rows: String::from_utf8_lossy(rows).parse().unwrap_or(0) });
            }
            Ok(())
        };
        server.rows(&sql, &mut each).await?;
        groups.sort_by_key(|group| group.first);
        Ok(Self { groups, band_ends })
    }

    /// `before` is what lay behind `start` at the last pull.
    pub fn late(&self, start: i64, before: &[Stretch]) -> Late {
        let behind = || self.groups.iter().filter(|group| group.first < start);
        let gained = |old: &Stretch| {
            let rows: u64 = behind().filter(|group| old.marks().contains(&group.first)).map(Stretch::rows).sum();
            (rows > old.rows).then(|| Stretch { rows: rows - old.rows, ..*old })
        };
        let overlaps = |old: &Stretch, group: &Stretch| old.first <= group.last && group.first <= old.last;
        Late {
            apart: behind().filter(|group| !before.iter().any(|old| overlaps(old, group))).copied().collect(),
            among: before.iter().filter_map(gained).collect(),
        }
    }

    /// What the next pull compares with.
    pub fn stretches(&self) -> Vec<Stretch> {
        let mut bands = BTreeMap::<usize, Stretch>::new();
        for group in &self.groups {
            let Some(band) = self.band_ends.iter().position(|end| group.first < *end) else { continue };
            let join = |own: &mut Stretch| (own.last, own.rows) = (own.last.max(group.last), own.rows + group.rows);
            bands.entry(band).and_modify(join).or_insert(*group);
        }
        bands.into_values().collect()
    }
}
