//! A plan saved for `medal apply FILE`, with what it was compared against.

use std::path::Path;

use medal_plan::Plan;
use miette::{IntoDiagnostic, WrapErr, miette};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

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

pub fn save(path: &Path, basis: Basis, plan: &Plan) -> miette::Result<()> {
    let json = serde_json::to_string_pretty(&Saved { basis, id: plan.id(), plan }).into_diagnostic()?;
    std::fs::write(path, json + "\n").into_diagnostic().wrap_err_with(|| format!("cannot write {}", path.display()))
}

/// The saved plan, unless the lake is not as it was when the plan was reviewed.
pub fn load(path: &Path, now: &Basis) -> miette::Result<Plan> {
    let name = path.display();
    let json = std::fs::read_to_string(path).into_diagnostic().wrap_err_with(|| format!("cannot read {name}"))?;
    let Saved { basis, id, plan } = serde_json::from_str::<Saved<Box<RawValue>>>(json.trim_start_matches('\u{feff}'))
        .map_err(|error| {
        miette!(help = "save one with `medal plan --out FILE`", "{name} is not a saved plan: {error}")
    })?;
    let plan = Plan::from_json(plan.get()).into_diagnostic().wrap_err_with(|| format!("cannot use {name}"))?;
    if plan.id() != id {
        let help = "change the manifests, and save it again with `medal plan --out FILE`";
        return Err(miette!(help = help, "{name} has been edited, or was saved by another version of medal"));
    }
    let is_same_lake = if basis.lake.is_some() { basis.lake == now.lake } else { basis.location == now.location };
    if !is_same_lake {
        let help = "choose that lake with --env or --lake, or plan again for this one";
        return Err(miette!(help = help, "{name} was made for another lake, at {}", basis.location));
    }
    if basis.deployed != now.deployed {
        let help = "run `medal plan --out` again, and review what it shows now";
        return Err(miette!(help = help, "{name} is stale: the deployed plan has changed since it was made"));
    }
    Ok(plan)
}
