//! How many rows a step read and wrote.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub read: u64,
    pub rejected: u64,
    pub added: u64,
    pub changed: u64,
    pub deleted: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.read += more.read;
        self.rejected += more.rejected;
        self.added += more.added;
        self.changed += more.changed;
        self.deleted += more.deleted;
    }
}
