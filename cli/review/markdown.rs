//! A plan as one pull-request comment.
//!
//! All that a user wrote stands in a code span or block, where it cannot become markup, a link or a mention.

use medal_compiler::Change;

use super::report::{Report, edit_lines, one_line, summary, verb};

/// GitHub takes 65,536 characters. The rest is for a heading that a workflow may add.
const MAX_BYTES: usize = 64_000;
const MAX_GRAPH_TABLES: usize = 30;
const MAX_DETAIL_LINES: usize = 60;
const OPEN_DETAILS: usize = 5;

pub fn render(report: &Report) -> String {
    let changes = &report.diff.changes;
    let mut page = format!("### {}\n\n", summary(&report.diff));
    report
        .warnings()
        .iter()
        .for_each(|warning| page += &format!("> [!WARNING]\n> {}\n\n", warning.replace('_', "\\_")));
    if !report.diff.consumers.is_empty() {
        page += "| Consumer | Kind | Owner |\n|---|---|---|\n";
        let cell = |text: &Option<String>| text.as_deref().map(code).unwrap_or_default();
        let rows = report.consumers().into_iter().map(|consumer| {
            format!("| {} | {} | {} |\n", code(&consumer.name), cell(&consumer.kind), cell(&consumer.about.owner))
        });
        page += &within(6_000, rows, "consumers");
    }
    if !changes.is_empty() {
        let graph = report.diff.graph(MAX_GRAPH_TABLES).to_mermaid();
        page += &within(8_000, std::iter::once(format!("```mermaid\n{graph}```\n")), "graph");
        if changes.len() > MAX_GRAPH_TABLES {
            page += &format!("The graph shows the first {MAX_GRAPH_TABLES} of {} tables.\n\n", changes.len());
        }
    }
    if changes.len() > OPEN_DETAILS {
        page += "| Table | Action | Breaking |\n|---|---|---|\n";
        let row = |change: &Change| {
            format!(
                "|{}|{}|{}|\n",
                code(&change.table.to_string()),
                verb(change.action),
                if change.breaking { "yes" } else { "" }
            )
        };
        page += &within(34_000, changes.iter().map(row), "tables");
    }
    if !report.diff.settings.is_empty() {
        let lines = report.diff.settings.iter().flat_map(edit_lines).collect();
        page += &within(4_000, std::iter::once(format!("**Settings**\n\n{}", block(lines))), "list of settings");
    }
    // What a reviewer must judge comes first, in case the rest does not fit.
    let mut ordered: Vec<&Change> = changes.iter().collect();
    ordered.sort_by_key(|change| (!change.direct, !change.breaking));
    let details = ordered.into_iter().map(|change| {
        let (open, breaking) = (
            if changes.len() <= OPEN_DETAILS { " open" } else { "" },
            if change.breaking { " (breaking)" } else { "" },
        );
        // A table's name has only letters, digits and underscores.
        let title = format!("{} <code>{}</code>{breaking}", verb(change.action), change.table);
        format!("<details{open}><summary>{title}</summary>\n\n{}\n</details>\n", block(report.lines(change)))
    });
    let room = MAX_BYTES.saturating_sub(page.len() + 200);
    page + &within(room, details, "tables in detail")
}

/// As many of the items as fit, and then a line on how many did not.
fn within(bytes: usize, items: impl ExactSizeIterator<Item = String>, what: &str) -> String {
    let (mut text, mut left) = (String::new(), items.len());
    for item in items {
        if text.len() + item.len() > bytes {
            return format!("{text}\n_Left out for length: {left} {what}. `medal plan` shows everything._\n\n");
        }
        text += &item;
        left -= 1;
    }
    text + "\n"
}

/// More backticks than the text has in a row.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

fn code(text: &str) -> String {
    let text = one_line(text).replace('|', "\\|");
    let (fence, space) = (fence(&text, 1), if text.contains('`') || text.is_empty() { " " } else { "" });
    format!("{fence}{space}{text}{space}{fence}")
}

fn block(mut lines: Vec<String>) -> String {
    if lines.len() > MAX_DETAIL_LINES {
        let left_out = lines.len() - MAX_DETAIL_LINES;
        lines.splice(MAX_DETAIL_LINES / 2..MAX_DETAIL_LINES / 2 + left_out, [format!("  … {left_out} more lines")]);
    }
    let text = lines.join("\n");
    let fence = fence(&text, 3);
    format!("{fence}diff\n{text}\n{fence}\n")
}
