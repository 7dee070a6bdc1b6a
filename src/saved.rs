//! A plan saved for `medal apply FILE`, with what it was compared against.

use std::path::Path;

use medal_plan::Plan;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{Error, Result};

/// The state of a lake that a review depends on. New arrivals do not change it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Basis {
    /// The lake's id, once it has been deployed to.
    pub lake: Option<String>,
    /// Where the lake is. This tells apart lakes that have no id yet.
    pub location: String,
    /// The id of the plan that was deployed.
    pub deployed: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Saved<P> {
    basis: Basis,
    /// Of `plan`. An edited plan would run under the fingerprints of the one that was reviewed.
    id: String,
    plan: P,
}

pub fn save(file: &Path, basis: Basis, plan: &Plan) -> Result<()> {
    let json = serde_json::to_string_pretty(&Saved { basis, id: plan.id(), plan }).map_err(std::io::Error::from);
    json.and_then(|json| std::fs::write(file, json + "\n"))
        .map_err(Error::io(format!("cannot write {}", file.display())))
}

/// The saved plan, unless the lake is not as it was when the plan was reviewed.
pub fn load(file: &Path, now: &Basis) -> Result<Plan> {
    let json = std::fs::read_to_string(file).map_err(Error::io(format!("cannot read {}", file.display())))?;
    let saved = serde_json::from_str::<Saved<Box<RawValue>>>(json.trim_start_matches('\u{feff}'));
    let Saved { basis, id, plan } =
        saved.map_err(|why| Error::NotASavedPlan { file: file.into(), why: why.to_string() })?;
    let plan = Plan::from_json(plan.get()).map_err(|source| Error::UnusablePlan { file: file.into(), source })?;
    let is_same_lake = if basis.lake.is_some() { basis.lake == now.lake } else { basis.location == now.location };
    if plan.id() != id {
        Err(Error::EditedPlan(file.into()))
    } else if !is_same_lake {
        Err(Error::OtherLake { file: file.into(), location: basis.location })
    } else if basis.deployed != now.deployed {
        Err(Error::StalePlan(file.into()))
    } else {
        Ok(plan)
    }
}
