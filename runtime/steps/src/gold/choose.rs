//! Chooses how a model is brought up to date. It reads nothing: all that it needs to know is handed to it.
//!
//! Full evaluation is always right, so every other choice has to be shown to give the same rows.

use std::fmt;

use medal_common::Cursor;
use medal_common::time::Micros;
use medal_plan::TableName;

/// So few slices cost little however small the table is, and keep its change small for the tables downstream.
const FEW_SLICES: usize = 16;

/// Why a model is not refreshed by key.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Reason {
    /// The plan or the run says why.
    Given(String),
    Redefined,
    LoadWithdrawn,
    DropsLinkedRows,
    ChangesLost(TableName),
    LateLoad,
    PastRepaired,
    InputRebuilt,
    SeveralMoments,
    TooMuchChanged(TableName),
    TooMuchDue(TableName),
    /// The tables that changed.
    ReachesAnyRow(String),
    TooManySlices,
    MostRowsTouched,
    SlicesNotApart,
    /// The shortcut ended in this error. It is the only reason that nobody planned for.
    Failed(String),
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Given(why) => out.write_str(why),
            Self::Redefined => out.write_str("its definition changed"),
            Self::LoadWithdrawn => out.write_str("the latest load was withdrawn"),
            Self::DropsLinkedRows => {
                out.write_str("a `drop` expectation reads a `references` column, so rows that it dropped may be due")
            }
            Self::ChangesLost(table) => write!(out, "{table} changed while this table waited"),
            Self::LateLoad => out.write_str("a load came late"),
            Self::PastRepaired => out.write_str("its past was repaired"),
            Self::InputRebuilt => out.write_str("a table that it reads was rebuilt"),
            Self::SeveralMoments => {
                out.write_str("gold inputs tell only how they ended, and there are several new moments")
            }
            Self::TooMuchChanged(table) => write!(out, "too much of {table} changed"),
            Self::TooMuchDue(table) => write!(out, "too much of {table} came due"),
            Self::ReachesAnyRow(tables) => write!(out, "a change in {tables} can touch any row"),
            Self::TooManySlices => out.write_str("its changes could not be traced to few keys"),
            Self::MostRowsTouched => out.write_str("most of its rows are touched"),
            Self::SlicesNotApart => out.write_str("its changed keys could not be replaced alone"),
            Self::Failed(_) => out.write_str("its refresh by key failed"),
        }
    }
}

/// What a table keeps of its past.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Keeps {
    #[default]
    Nothing,
    /// Each key's first row, or its versions.
    Keys,
    Periods,
}

/// What a model's definition decides.
#[derive(Clone, Debug, Default)]
pub(super) struct Shape {
    pub keeps: Keeps,
    pub can_slice: bool,
    /// The plan's reason for its strategy.
    pub strategy: String,
    /// Its mapping uses the time outside a window.
    pub reads_time: bool,
    /// Its mapping, or an ancestor's, can differ at a load that changed none of its tables.
    pub follows_time: bool,
    pub reads_models: bool,
    /// Some scan sees versions that are no longer true.
    pub reads_closed_versions: bool,
    pub has_ancestor_with_key_history: bool,
    pub drops_linked_rows: bool,
}

impl Shape {
    /// Whether the rows that changed with the time have to be looked for, beside those that changed in a table.
    pub fn follows_time_by_key(&self, news: &News) -> bool {
        self.keeps == Keeps::Nothing && self.reads_time && news.time_moved
    }
}

/// What has happened since a model's cursor.
#[derive(Clone, Debug, Default)]
pub(super) struct News {
    /// The time of the latest load that the cursor reflects.
    pub then: Micros,
    pub time_moved: bool,
    /// Some table differs in a column that the model reads.
    pub inputs_differ: bool,
    /// The earliest time at which a source that it is made from differs.
    pub since: Option<Micros>,
    /// A load up to `then` has come or gone.
    pub past_loads_differ: bool,
    pub first_load_differs: bool,
    /// How many moments after `then` its history is taken at.
    pub moments: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Approach {
    Everything(Reason),
    /// A snapshot's periods from this time on.
    Periods {
        from: Micros,
    },
    /// Trace the changed rows to the slices that they touch.
    Follow(Reach),
}

/// The times at which changed rows can matter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reach {
    Present,
    NewMoments,
    AllOfHistory,
}

/// Why nothing that is stored can be built on, whatever has changed.
pub(super) fn invalidated(old: &Cursor, new: &Cursor) -> Option<Reason> {
    if old.fingerprint != new.fingerprint || old.layout != new.layout {
        Some(Reason::Redefined)
    } else {
        (new.now < old.now).then_some(Reason::LoadWithdrawn)
    }
}

pub(super) fn choose(shape: &Shape, news: &News) -> Approach {
    let is_repair = news.past_loads_differ || news.since.is_some_and(|since| since <= news.then);
    // A load that came late is a new moment, at which any key's changes by a source's clock show sooner.
    let moves_other_keys = shape.reads_time || shape.follows_time && news.past_loads_differ;
    let can_repair_keys = !(moves_other_keys || shape.reads_models || shape.reads_closed_versions);
    match shape.keeps {
        _ if shape.drops_linked_rows && (news.time_moved || news.inputs_differ || news.past_loads_differ) => {
            Approach::Everything(Reason::DropsLinkedRows)
        }
        Keeps::Nothing if shape.reads_time && news.time_moved && !shape.can_slice => {
            Approach::Everything(Reason::Given(shape.strategy.clone()))
        }
        Keeps::Nothing => Approach::Follow(Reach::Present),
        Keeps::Periods if news.past_loads_differ && shape.has_ancestor_with_key_history => {
            Approach::Everything(Reason::LateLoad)
        }
        Keeps::Periods => Approach::Periods { from: news.since.unwrap_or(Micros::MAX).min(news.then + 1) },
        Keeps::Keys if !is_repair => Approach::Follow(Reach::NewMoments),
        Keeps::Keys if can_repair_keys && !news.first_load_differs => Approach::Follow(Reach::AllOfHistory),
        Keeps::Keys => Approach::Everything(Reason::PastRepaired),
    }
}

/// What the changed rows have turned out to be.
#[derive(Clone, Debug, Default)]
pub(super) struct Found {
    pub any_rows: bool,
    pub too_many: Option<Reason>,
}

/// Why the changed rows that were found cannot be followed after all.
pub(super) fn obstacle(shape: &Shape, news: &News, reach: Reach, found: Found) -> Option<Reason> {
    match news.moments {
        _ if reach != Reach::NewMoments => found.too_many,
        0 if found.any_rows && news.since.is_none() => Some(Reason::InputRebuilt),
        1.. if shape.reads_time => Some(Reason::Given(shape.strategy.clone())),
        2.. if shape.reads_models && (news.since.is_some() || shape.follows_time) => Some(Reason::SeveralMoments),
        _ => found.too_many,
    }
}

impl Reach {
    /// Whether a row that came and went, or changed in no column that is read, is no change.
    pub fn is_net(self, news: &News) -> bool {
        self == Self::Present || self == Self::NewMoments && news.moments < 2
    }

    /// Whether the stored history still stands when, for this reason, every key has to be evaluated.
    pub fn keeps_past(self, why: &Reason) -> bool {
        self == Self::NewMoments && *why != Reason::InputRebuilt
    }
}

/// Whether evaluating these slices again costs less than evaluating the whole table.
/// A table may hold few rows of the many that it reads, and then most slices hold none.
pub(super) fn are_few(slices: usize, stored_rows: usize, input_rows: usize) -> bool {
    slices <= FEW_SLICES.max(stored_rows / 2).max(input_rows / 8)
}

#[cfg(test)]
mod tests {
    use medal_plan::Layer;

    use super::*;

    const THEN: Micros = 100;

    fn keeping(keeps: Keeps) -> Shape {
        Shape { keeps, can_slice: true, strategy: "the plan's reason".into(), ..Shape::default() }
    }

    fn next_day() -> News {
        News { then: THEN, time_moved: true, inputs_differ: true, since: Some(THEN + 1), moments: 1, ..News::default() }
    }

    #[test]
    fn each_shape_and_change_gets_its_approach() {
        use Approach::{Everything, Follow, Periods};
        let [plain, keys, periods] = [Keeps::Nothing, Keeps::Keys, Keeps::Periods].map(keeping);
        let correction = News { since: Some(THEN), time_moved: false, moments: 0, ..next_day() };
        let late_load = News { since: None, past_loads_differ: true, ..correction };
        let quiet = News { then: THEN, ..News::default() };
        let comparing_time = Shape { reads_time: true, ..plain.clone() };
        let reading_time = Shape { can_slice: false, ..comparing_time.clone() };
        let clocked = Shape { follows_time: true, ..keys.clone() };
        let dropping = Shape { drops_linked_rows: true, ..plain.clone() };
        let over_type_2 = Shape { has_ancestor_with_key_history: true, ..periods.clone() };
        let repaired = Everything(Reason::PastRepaired);
        for (shape, news, wanted) in [
            (&plain, &next_day(), Follow(Reach::Present)),
            (&plain, &correction, Follow(Reach::Present)),
            (&reading_time, &correction, Follow(Reach::Present)),
            (&reading_time, &next_day(), Everything(Reason::Given("the plan's reason".into()))),
            (&comparing_time, &next_day(), Follow(Reach::Present)),
            (&dropping, &correction, Everything(Reason::DropsLinkedRows)),
            (&dropping, &quiet, Follow(Reach::Present)),
            (&keys, &next_day(), Follow(Reach::NewMoments)),
            (&keys, &correction, Follow(Reach::AllOfHistory)),
            (&keys, &late_load, Follow(Reach::AllOfHistory)),
            (&keys, &News { first_load_differs: true, ..late_load }, repaired.clone()),
            (&clocked, &correction, Follow(Reach::AllOfHistory)),
            (&clocked, &late_load, repaired.clone()),
            (&Shape { reads_time: true, ..clocked.clone() }, &correction, repaired.clone()),
            (&Shape { reads_models: true, ..keys.clone() }, &correction, repaired.clone()),
            (&Shape { reads_closed_versions: true, ..keys.clone() }, &correction, repaired),
            (&periods, &quiet, Periods { from: THEN + 1 }),
            (&periods, &News { since: Some(THEN + 50), ..next_day() }, Periods { from: THEN + 1 }),
            (&periods, &News { since: Some(7), ..late_load }, Periods { from: 7 }),
            (&over_type_2, &correction, Periods { from: THEN }),
            (&over_type_2, &late_load, Everything(Reason::LateLoad)),
        ] {
            assert_eq!(choose(shape, news), wanted, "{shape:?} {news:?}");
        }
    }

    #[test]
    fn history_follows_changed_rows_only_where_they_tell_every_moment() {
        let (keys, rows) = (keeping(Keeps::Keys), Found { any_rows: true, too_many: None });
        let over_gold = Shape { reads_models: true, ..keys.clone() };
        let with = |moments, since| News { moments, since, ..next_day() };
        for (shape, news, wanted) in [
            (&keys, with(3, Some(THEN + 1)), None),
            (&over_gold, with(1, Some(THEN + 1)), None),
            (&over_gold, with(2, Some(THEN + 1)), Some(Reason::SeveralMoments)),
            (&over_gold, with(2, None), None),
            (&over_gold, with(0, None), Some(Reason::InputRebuilt)),
            (&Shape { reads_time: true, ..keys.clone() }, with(1, None), Some(Reason::Given(keys.strategy.clone()))),
        ] {
            assert_eq!(obstacle(shape, &news, Reach::NewMoments, rows.clone()), wanted, "{shape:?} {news:?}");
        }
        let too_many = Some(Reason::TooMuchChanged(TableName::new(Layer::Silver, "t")));
        for reach in [Reach::Present, Reach::NewMoments, Reach::AllOfHistory] {
            assert_eq!(
                obstacle(&keys, &next_day(), reach, Found { any_rows: false, too_many: too_many.clone() }),
                too_many
            );
        }
        assert!(Reach::NewMoments.keeps_past(&Reason::SeveralMoments));
        assert!(!Reach::NewMoments.keeps_past(&Reason::InputRebuilt));
        assert!(!Reach::AllOfHistory.keeps_past(&Reason::TooManySlices));
        assert!(Reach::NewMoments.is_net(&with(1, None)) && !Reach::NewMoments.is_net(&with(2, None)));
    }

    #[test]
    fn a_cursor_holds_until_the_definition_changes_or_time_goes_back() {
        let old = Cursor { now: Some(THEN), ..Cursor::of("a") };
        assert_eq!(invalidated(&old, &Cursor { now: Some(THEN + 1), ..old.clone() }), None);
        assert_eq!(invalidated(&old, &Cursor { now: Some(THEN - 1), ..old.clone() }), Some(Reason::LoadWithdrawn));
        assert_eq!(invalidated(&old, &Cursor { layout: "id".into(), ..old.clone() }), Some(Reason::Redefined));
        assert_eq!(invalidated(&old, &Cursor { fingerprint: "b".into(), ..old.clone() }), Some(Reason::Redefined));
    }

    #[test]
    fn slices_are_few_up_to_half_of_the_table_or_an_eighth_of_its_input() {
        let cases = [(16, 1, 0), (17, 1, 0), (500, 1000, 0), (501, 1000, 0), (100, 1, 800), (101, 1, 800)];
        assert_eq!(cases.map(|(slices, stored, input)| are_few(slices, stored, input)), [true, false].repeat(3)[..]);
    }
}
