//! Puts a change in the user's own words: the types and pieces of SQL that differ.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use medal_plan::Mapping;

use super::{ColumnChange, ColumnEdit, SqlEdit};
use crate::outline::{self, Piece};

pub const METADATA_ONLY: &str = "no rows are written, since nothing that decides them changed";

pub fn full_type(data_type: &str, nullable: bool) -> String {
    format!("{data_type}{}", if nullable { "" } else { " not null" })
}

/// Compares names and types. A name in other letter case is stored differently, and so is dropped and added.
pub fn column_edits(old: &[(&str, String)], new: &[(&str, String)]) -> Vec<ColumnChange> {
    let [old_types, new_types] = [old, new].map(|columns| columns.iter().cloned().collect::<HashMap<_, _>>());
    let dropped =
        old.iter().filter(|(name, _)| !new_types.contains_key(name)).map(|(name, _)| (name, ColumnEdit::Dropped));
    let others = new.iter().filter_map(|(name, after)| match old_types.get(name) {
        None => Some((name, ColumnEdit::Added { data_type: after.clone() })),
        Some(before) => {
            (before != after).then(|| (name, ColumnEdit::Retyped { before: before.clone(), after: after.clone() }))
        }
    });
    dropped.chain(others).map(|(name, kind)| ColumnChange { name: (*name).to_owned(), kind }).collect()
}

/// The old and the new text of a mapping.
pub struct Texts([Vec<Piece>; 2]);

impl Texts {
    pub fn new(old: &Mapping, new: &Mapping) -> Self {
        Self([old, new].map(|mapping| match mapping {
            Mapping::Sql(sql) => outline::pieces(sql),
            Mapping::Rows(_) => Vec::new(),
        }))
    }

    /// What differs among the select items of this name, and those that they are built on.
    pub fn of_column(&self, column: &str) -> SqlEdit {
        let column = column.to_lowercase();
        let [old, new] =
            self.0.each_ref().map(|pieces| built_on(pieces, std::slice::from_ref(&column), BTreeSet::new()));
        differing(&old, &new, Some(&column))
    }

    /// What differs among the pieces that no name leads to from `columns`, such as the items of a scalar subquery.
    pub fn of_rest(&self, columns: &[String], with_clauses: bool) -> SqlEdit {
        let [old, new] = self.0.each_ref().map(|pieces| {
            let reached: BTreeSet<_> =
                built_on(pieces, columns, BTreeSet::new()).iter().map(|piece| &piece.name).collect();
            let rest = pieces.iter().filter(|piece| !reached.contains(&piece.name));
            rest.filter(|piece| with_clauses || piece.name.is_some()).collect_vec()
        });
        differing(&old, &new, None)
    }

    /// What differs among the clauses, or else among the select items that they use.
    pub fn of_rows(&self) -> SqlEdit {
        let clauses = self.0.each_ref().map(|pieces| pieces.iter().filter(|piece| piece.name.is_none()).collect_vec());
        let edit = differing(&clauses[0], &clauses[1], None);
        if edit != SqlEdit::default() {
            return edit;
        }
        let [old, new] = [0, 1]
            .map(|side| built_on(&self.0[side], &[], clauses[side].iter().flat_map(|piece| &piece.words).collect()));
        differing(&old, &new, None)
    }
}

/// The select items that make these output `columns` or that `names` refer to, and all that those refer to in turn.
fn built_on<'a>(pieces: &'a [Piece], columns: &[String], mut names: BTreeSet<&'a String>) -> Vec<&'a Piece> {
    loop {
        let is_wanted = |piece: &&Piece| {
            piece
                .name
                .as_ref()
                .is_some_and(|name| columns.contains(name) || names.contains(name) && !piece.is_shadowed())
        };
        let named = pieces.iter().filter(is_wanted).collect_vec();
        let known = names.len();
        names.extend(named.iter().flat_map(|piece| &piece.words));
        if names.len() == known {
            return named;
        }
    }
}

fn differing(old: &[&Piece], new: &[&Piece], column: Option<&String>) -> SqlEdit {
    let only_in = |own: &[&Piece], other: &[&Piece]| {
        let mut unmatched = other.iter().map(|piece| (&piece.name, &piece.plain)).counts();
        let lone = own.iter().filter(|piece| match unmatched.get_mut(&(&piece.name, &piece.plain)) {
            Some(count @ 1..) => {
                *count -= 1;
                false
            }
            _ => true,
        });
        lone.map(|piece| {
            match piece.name.as_ref().filter(|name| Some(*name) != column && !piece.plain.ends_with(*name)) {
                Some(name) => format!("{} as {name}", piece.text),
                None => piece.text.clone(),
            }
        })
        .collect()
    };
    SqlEdit { before: only_in(old, new), after: only_in(new, old) }
}
