//! A column's `format`: how its dates and times are written.

use medal_sql::DatePattern;

/// One entry of a column's `format`.
pub enum TimeFormat {
    Pattern(DatePattern),
    /// A pattern with the name of a zone in it.
    Zoned(DatePattern),
    /// A count since 1970, with this many to the second.
    Epoch(i64),
}

impl TimeFormat {
    pub fn new(text: &str) -> Option<Self> {
        Some(match text {
            "epoch_seconds" => Self::Epoch(1),
            "epoch_millis" => Self::Epoch(1_000),
            "epoch_micros" => Self::Epoch(1_000_000),
            "epoch_nanos" => Self::Epoch(1_000_000_000),
            pattern if pattern.contains('z') => Self::Zoned(DatePattern::new(pattern).ok()?),
            pattern => Self::Pattern(DatePattern::new(pattern).ok()?),
        })
    }
}
