//! Puts models after those they depend on, and finds the cycles that prevent it.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use medal_plan::TableName;
use petgraph::Direction;
use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};

/// Takes each table with those it depends on. Gives their indices in order of building, ties going to the earlier, or
/// else one cycle from each knot, as places that each depend on the next.
pub fn order(tables: &[(&TableName, Vec<TableName>)]) -> Result<Vec<usize>, Vec<Vec<usize>>> {
    let mut graph = DiGraph::<(), ()>::new();
    let nodes: HashMap<&TableName, NodeIndex> = tables.iter().map(|(name, _)| (*name, graph.add_node(()))).collect();
    for (index, (_, needs)) in tables.iter().enumerate() {
        for needed in needs.iter().filter_map(|name| nodes.get(name)).unique() {
            graph.add_edge(NodeIndex::new(index), *needed, ());
        }
    }
    let mut waits: Vec<usize> = graph.node_indices().map(|node| graph.neighbors(node).count()).collect();
    let mut ready: BTreeSet<NodeIndex> = graph.node_indices().filter(|node| waits[node.index()] == 0).collect();
    let mut ordered = Vec::new();
    while let Some(node) = ready.pop_first() {
        ordered.push(node.index());
        for reader in graph.neighbors_directed(node, Direction::Incoming) {
            waits[reader.index()] -= 1;
            ready.extend((waits[reader.index()] == 0).then_some(reader));
        }
    }
    if ordered.len() == tables.len() {
        return Ok(ordered);
    }
    let cycle_in = |knot: Vec<NodeIndex>| {
        let start = *knot.iter().min()?;
        if knot.len() == 1 {
            return graph.contains_edge(start, start).then(|| vec![start.index()]);
        }
        let (_, path) = astar(&graph, start, |node| graph.contains_edge(node, start), |_| 1, |_| 0)?;
        Some(path.into_iter().map(NodeIndex::index).collect())
    };
    Err(kosaraju_scc(&graph).into_iter().filter_map(cycle_in).sorted().collect())
}
