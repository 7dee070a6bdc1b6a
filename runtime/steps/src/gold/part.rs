//! A plan for some of a model's rows, and what is still to be done to them before they are linked and stored.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlanBuilder;
use futures::StreamExt;
use medal_common::Result;
use medal_common::time::Micros;
use medal_table::{Engine, chunks_of_sorted, grouped_chunks};
use serde::{Deserialize, Serialize};

use super::history::{Replay, Rows};
use super::recipe::Recipe;
use super::screen::Audit;

#[derive(Clone)]
pub(super) struct Part {
    pub rows: LogicalPlanBuilder,
    pub treatment: Treatment,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Treatment {
    /// They are stored as they are.
    None,
    /// Only those that may be stored are. A fault fails the step, unless they are of this past time.
    Admit { past: Option<Micros> },
    /// Each key's rows become its history.
    Fold { moments: Vec<Micros>, ends_now: bool },
}

impl Part {
    pub fn present(rows: LogicalPlanBuilder) -> Self {
        Self { rows, treatment: Treatment::Admit { past: None } }
    }

    pub async fn stream(self, engine: &Engine, recipe: &Arc<Recipe>) -> Result<Rows> {
        Ok(match self.treatment {
            Treatment::Fold { moments, ends_now } => {
                let chunks = grouped_chunks(engine, self.rows, &recipe.model.key).await?;
                Replay { recipe: Arc::clone(recipe), moments, ends_now }.fold_all(chunks, engine.threads)
            }
            treatment => treatment.apply(engine, recipe, engine.stream(&self.rows.build()?).await?),
        })
    }
}

impl Treatment {
    /// Rows that are to be folded have to come sorted by key.
    pub(super) fn apply(self, engine: &Engine, recipe: &Arc<Recipe>, rows: SendableRecordBatchStream) -> Rows {
        let recipe = Arc::clone(recipe);
        match self {
            Self::None => rows.map(|batch| Ok((batch?, Audit::default()))).boxed(),
            Self::Admit { past } => {
                let admit = move |batch: datafusion::error::Result<RecordBatch>| {
                    let mut audit = Audit::default();
                    Ok((recipe.admit(&batch?, past, &mut audit)?, audit))
                };
                rows.map(admit).boxed()
            }
            Self::Fold { moments, ends_now } => {
                let chunks = chunks_of_sorted(engine, rows, &recipe.model.key);
                Replay { recipe, moments, ends_now }.fold_all(chunks, engine.threads)
            }
        }
    }
}
