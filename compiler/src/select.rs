//! `--select`, in dbt's forms.

use std::collections::{BTreeSet, HashMap};

use medal_plan::{Layer, Plan, TableName};

use crate::diagnostic::nearest;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("`{selector}` selects no table")]
pub struct SelectError {
    selector: String,
    #[help]
    help: String,
}

/// The tables that any of the selectors names.
///
/// A selector is `gold.factSales`, or a bare name for that table in every layer, and `*` stands for any text. A `+`
/// before it adds all that it is made from, and a `+` after it all that is made from it; `2+` and `+2` stop after two
/// steps. Spaces separate selectors, and a comma keeps only the tables that both its sides name.
pub fn select(plan: &Plan, selectors: &[impl AsRef<str>]) -> Result<BTreeSet<TableName>, SelectError> {
    select_in_any(&[plan], selectors)
}

/// The same over several plans at once, so that a table which only the deployed one still has can be named.
pub fn select_in_any(plans: &[&Plan], selectors: &[impl AsRef<str>]) -> Result<BTreeSet<TableName>, SelectError> {
    let graph = Graph::of(plans);
    let mut selected = BTreeSet::new();
    for term in selectors.iter().flat_map(|selector| selector.as_ref().split_whitespace()) {
        let sides = term.split(',').map(|selector| graph.resolve(selector)).collect::<Result<Vec<_>, _>>()?;
        let common = sides.into_iter().reduce(|one, other| &one & &other).unwrap_or_default();
        if common.is_empty() {
            let help = "a comma keeps only the tables that both its sides name: use a space for either".to_owned();
            return Err(SelectError { selector: term.to_owned(), help });
        }
        selected.extend(common);
    }
    Ok(selected)
}

/// Each table with one that is made from it.
pub(crate) fn edges(plan: &Plan) -> BTreeSet<(TableName, TableName)> {
    let of_sources = plan.sources.iter().map(|source| (source.table(Layer::Bronze), source.table(Layer::Silver)));
    let of_models =
        plan.models.iter().flat_map(|model| model.dependencies().map(|needed| (needed.clone(), model.table.clone())));
    of_sources.chain(of_models).collect()
}

type Neighbours = HashMap<TableName, Vec<TableName>>;

struct Graph {
    tables: Vec<TableName>,
    parents: Neighbours,
    children: Neighbours,
}

impl Graph {
    fn of(plans: &[&Plan]) -> Self {
        let (mut parents, mut children) = (Neighbours::new(), Neighbours::new());
        for (parent, child) in plans.iter().flat_map(|plan| edges(plan)) {
            parents.entry(child.clone()).or_default().push(parent.clone());
            children.entry(parent).or_default().push(child);
        }
        Self { tables: plans.iter().flat_map(|plan| plan.tables()).collect(), parents, children }
    }

    fn resolve(&self, selector: &str) -> Result<BTreeSet<TableName>, SelectError> {
        let steps = |digits: &str| if digits.is_empty() { Some(usize::MAX) } else { digits.parse().ok() };
        let before = selector.split_once('+').and_then(|(digits, rest)| Some((steps(digits)?, rest)));
        let (up, rest) = before.unwrap_or((0, selector));
        let after = rest.rsplit_once('+').and_then(|(rest, digits)| Some((rest, steps(digits)?)));
        let (pattern, down) = after.unwrap_or((rest, 0));
        let pattern = pattern.to_lowercase();
        let spelled = |table: &TableName| if pattern.contains('.') { table.to_string() } else { table.name.clone() };
        let named: BTreeSet<TableName> =
            self.tables.iter().filter(|table| matches(&pattern, &spelled(table).to_lowercase())).cloned().collect();
        if named.is_empty() {
            let help = match nearest(&pattern, self.tables.iter().map(spelled)) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "write `gold.factSales`, `+gold.factSales`, `silver.custtable+` or `gold.*`".to_owned(),
            };
            return Err(SelectError { selector: selector.to_owned(), help });
        }
        Ok(&reach(&named, &self.parents, up) | &reach(&named, &self.children, down))
    }
}

fn reach(start: &BTreeSet<TableName>, neighbours: &Neighbours, mut steps: usize) -> BTreeSet<TableName> {
    let (mut reached, mut edge) = (start.clone(), Vec::from_iter(start));
    while steps > 0 && !edge.is_empty() {
        let next = edge.into_iter().filter_map(|table| neighbours.get(table)).flatten();
        edge = next.filter(|table| reached.insert((*table).clone())).collect();
        steps -= 1;
    }
    reached
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let between = name.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    between
        .and_then(|between| middle.split('*').try_fold(between, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}
