//! Finds how much of each window partition a change reaches, and how much more has to be read to evaluate that.

use datafusion::arrow::array::UInt32Array;
use datafusion::arrow::compute::take_arrays;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::Expr;
use itertools::Itertools;
use medal_common::Result;
use medal_incremental::{Earlier, ORDER, Tables, bind};
use medal_table::{Floors, KeySet, LOWEST};

use super::models::Gold;
use super::recipe::Recipe;

pub(super) struct Tails {
    /// The rows that can differ.
    pub replaced: Floors,
    /// The rows from which those are made.
    pub read: Floors,
}

impl Gold {
    /// `None` where whole partitions have to be evaluated.
    pub(super) async fn tails(
        &self,
        recipe: &Recipe,
        present: &Tables,
        changed: &Tables,
        earlier: &Earlier,
    ) -> Result<Option<Tails>> {
        let mapping = &recipe.mapping;
        let Some((tail, places)) = mapping.tail.as_ref().zip(mapping.affected_places(changed, earlier)?) else {
            return Ok(None);
        };
        let places: Vec<LogicalPlan> = places.into_iter().map(|plan| bind(plan, present)).try_collect()?;
        let places = self.collect_together(places).await?.unwrap_or_default();
        let Some(first_changes) = Floors::least_of(&places)? else { return Ok(None) };
        let Some(replaced) = self.lowered(recipe, present, first_changes, tail.rows_after).await? else {
            return Ok(None);
        };
        let read = match tail.rows_before {
            Some(rows) => self.lowered(recipe, present, replaced.clone(), rows).await?,
            None => Some(replaced.moved(|_| LOWEST)),
        };
        Ok(read.map(|read| Tails { replaced, read }))
    }

    /// The floors, each with so many more rows above it, or with all of its partition. `None` if too much had to be read.
    async fn lowered(
        &self,
        recipe: &Recipe,
        present: &Tables,
        mut floors: Floors,
        rows: usize,
    ) -> Result<Option<Floors>> {
        let mut waiting = floors
            .iter()
            .filter(|(_, floor)| rows > 0 && *floor > LOWEST)
            .map(|(partition, _)| partition)
            .collect_vec();
        // Most partitions have those rows within the distance that the stored ones suggest. Only the others are read whole.
        let distance = self.likely_distance(recipe, rows, waiting.len()).await?;
        for distance in distance.map(Some).into_iter().chain([None]) {
            if waiting.is_empty() {
                break;
            }
            let near = distance.map(|distance| floors.moved(|floor| floor.saturating_sub(distance)));
            let indices: UInt32Array = waiting.iter().map(|partition| *partition as u32).collect();
            let short = KeySet::new(take_arrays(floors.partitions.columns(), &indices, None)?)?;
            let is_wanted = |mut parts: Vec<Expr>| match &near {
                Some(near) => near.holds(parts),
                None => {
                    parts.pop();
                    short.holds(parts)
                }
            };
            let Some(found) = self.collect_narrowed(bind(recipe.mapping.places(&is_wanted)?, present)?).await? else {
                return Ok(None);
            };
            let mut below = vec![Vec::new(); floors.floors.len()];
            for (partition, place) in floors.places_in(found.columns())? {
                if place < floors.floors[partition] {
                    below[partition].push(place);
                }
            }
            waiting.retain(|partition| {
                let (places, floor) = (&mut below[*partition], &mut floors.floors[*partition]);
                match places.len().checked_sub(rows) {
                    Some(surplus) => *floor = *places.select_nth_unstable(surplus).1,
                    None if near.is_none() => *floor = places.iter().copied().min().unwrap_or(*floor),
                    None => return true,
                }
                false
            });
        }
        Ok(Some(floors))
    }

    /// How far apart the first and last of so many rows of a partition are likely to lie, at the most.
    async fn likely_distance(&self, recipe: &Recipe, rows: usize, partitions: usize) -> Result<Option<i64>> {
        let stored = self.stored(recipe).await?;
        let Some((least, greatest)) = stored.range(ORDER)? else { return Ok(None) };
        let share = (rows as f64 + 1.0) * partitions as f64 / stored.rows().max(1) as f64;
        Ok(Some((greatest.abs_diff(least) as f64 * share * 1.25).ceil() as i64).filter(|_| share < 0.5))
    }
}
