//! A graph of tables or columns, and its forms as text, Graphviz and Mermaid.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use indexmap::IndexSet;
use itertools::Itertools;
use medal_plan::TableName;

use crate::trace::{ColumnId, Role};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Origin(String),
    Table(TableName),
    Column(ColumnId),
    /// Which rows a table has, apart from their values.
    Rows(TableName),
    Consumer(String),
}

impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Origin(origin) => out.write_str(origin),
            Self::Table(table) => write!(out, "{table}"),
            Self::Column(column) => write!(out, "{column}"),
            Self::Rows(table) => write!(out, "the rows of {table}"),
            Self::Consumer(name) => write!(out, "consumer {name}"),
        }
    }
}

type Edges = BTreeMap<(usize, usize), BTreeSet<Role>>;

/// Data flows along its edges. It displays as text.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: IndexSet<Node>,
    forward: Edges,
    backward: Edges,
    /// The nodes that are drawn in bold.
    marked: BTreeSet<usize>,
    /// The column that the graph is about.
    focus: Option<usize>,
}

fn leaving(edges: &Edges, node: usize) -> impl Iterator<Item = (usize, &BTreeSet<Role>)> {
    edges.range((node, 0)..(node + 1, 0)).map(|((_, to), roles)| (*to, roles))
}

fn describe(roles: &BTreeSet<Role>) -> String {
    roles.iter().map(|role| role.as_str()).join(", ")
}

impl Graph {
    pub(crate) fn add(&mut self, node: Node) -> usize {
        self.nodes.insert_full(node).0
    }

    pub(crate) fn mark(&mut self, node: Node) {
        let index = self.add(node);
        self.marked.insert(index);
    }

    pub(crate) fn has(&self, node: &Node) -> bool {
        self.nodes.contains(node)
    }

    pub(crate) fn link(&mut self, from: Node, to: Node, roles: impl IntoIterator<Item = Role> + Clone) {
        let (from, to) = (self.add(from), self.add(to));
        self.forward.entry((from, to)).or_default().extend(roles.clone());
        self.backward.entry((to, from)).or_default().extend(roles);
    }

    pub(crate) fn tables(&self) -> BTreeSet<TableName> {
        let table = |node: &Node| match node {
            Node::Table(table) | Node::Rows(table) | Node::Column(ColumnId { table, .. }) => Some(table.clone()),
            Node::Origin(_) | Node::Consumer(_) => None,
        };
        self.nodes.iter().filter_map(table).collect()
    }

    /// The part that leads to this node, or from it.
    pub(crate) fn around(mut self, focus: Node) -> Self {
        let (start, mut part) = (self.add(focus.clone()), Self::default());
        part.mark(focus);
        part.focus = Some(0);
        for (edges, is_forward) in [(&self.backward, false), (&self.forward, true)] {
            let (mut seen, mut waiting) = (BTreeSet::from([start]), vec![start]);
            while let Some(node) = waiting.pop() {
                // A column comes from columns. The rows of a dimension would bring in all that decides them.
                let is_wanted = |(next, _): &(usize, _)| is_forward || !matches!(self.nodes[*next], Node::Rows(_));
                for (next, roles) in leaving(edges, node).filter(is_wanted) {
                    let (from, to) = if is_forward { (node, next) } else { (next, node) };
                    part.link(self.nodes[from].clone(), self.nodes[to].clone(), roles.iter().copied());
                    waiting.extend(seen.insert(next).then_some(next));
                }
            }
        }
        part
    }

    pub fn to_dot(&self) -> String {
        let quoted =
            |text: String| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', " "));
        let mut lines = vec!["digraph lineage {".to_owned(), "  rankdir=LR;".to_owned()];
        for (index, node) in self.nodes.iter().enumerate() {
            let shape = match node {
                Node::Origin(_) => "folder",
                Node::Consumer(_) => "ellipse",
                _ => "box",
            };
            let style = if self.marked.contains(&index) { ", style=bold" } else { "" };
            lines.push(format!("  {} [shape={shape}{style}];", quoted(node.to_string())));
        }
        for ((from, to), roles) in &self.forward {
            let label = if roles.is_empty() { String::new() } else { format!(" [label={}]", quoted(describe(roles))) };
            lines.push(format!(
                "  {} -> {}{label};",
                quoted(self.nodes[*from].to_string()),
                quoted(self.nodes[*to].to_string())
            ));
        }
        lines.join("\n") + "\n}\n"
    }

    pub fn to_mermaid(&self) -> String {
        let escape = |letter: char| match letter {
            _ if letter.is_alphanumeric() || " ._-/".contains(letter) => letter.to_string(),
            _ => format!("#{};", u32::from(letter)),
        };
        let mut lines = vec!["flowchart LR".to_owned()];
        for (index, node) in self.nodes.iter().enumerate() {
            let (open, close) = match node {
                Node::Origin(_) => ("[/", "/]"),
                Node::Consumer(_) => ("([", "])"),
                _ => ("[", "]"),
            };
            lines.push(format!("  n{index}{open}\"{}\"{close}", node.to_string().chars().map(escape).join("")));
        }
        for ((from, to), roles) in &self.forward {
            let label = if roles.is_empty() { String::new() } else { format!("|{}|", describe(roles)) };
            lines.push(format!("  n{from} -->{label} n{to}"));
        }
        lines.extend(self.marked.iter().map(|index| format!("  style n{index} stroke-width:3px")));
        lines.join("\n") + "\n"
    }

    /// Writes what `start` leads to as a tree. A node that was already followed is not followed again.
    fn write_tree(&self, out: &mut fmt::Formatter<'_>, edges: &Edges, start: usize) -> fmt::Result {
        let below = |node, depth| leaving(edges, node).map(move |edge| (edge, depth)).collect_vec().into_iter().rev();
        let (mut seen, mut waiting) = (BTreeSet::new(), below(start, 1).collect_vec());
        if waiting.is_empty() {
            writeln!(out, "  nothing")?;
        }
        while let Some(((node, roles), depth)) = waiting.pop() {
            let roles = if roles.is_empty() { String::new() } else { format!("  ({})", describe(roles)) };
            let is_new = seen.insert(node);
            let again = if is_new || leaving(edges, node).next().is_none() { "" } else { ", as above" };
            writeln!(out, "{}{}{roles}{again}", "  ".repeat(depth), self.nodes[node])?;
            waiting.extend(below(node, depth + 1).filter(|_| is_new));
        }
        Ok(())
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(focus) = self.focus {
            writeln!(out, "{} comes from", self.nodes[focus])?;
            self.write_tree(out, &self.backward, focus)?;
            writeln!(out, "and feeds")?;
            return self.write_tree(out, &self.forward, focus);
        }
        let shown = || self.nodes.iter().enumerate().filter(|(_, node)| !matches!(node, Node::Origin(_)));
        let width = shown().map(|(_, node)| node.to_string().chars().count()).max().unwrap_or(0);
        for (index, node) in shown() {
            match leaving(&self.backward, index).map(|(from, _)| &self.nodes[from]).join(", ").as_str() {
                "" => writeln!(out, "{node}")?,
                from => writeln!(out, "{:width$} ← {from}", node.to_string())?,
            }
        }
        Ok(())
    }
}
