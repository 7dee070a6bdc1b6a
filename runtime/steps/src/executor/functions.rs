//! A function is compiled code, and cannot be sent. Each side lists the same ones, and a plan names them by index.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{LogicalPlan, ScalarUDF};
use datafusion::prelude::Expr;
use medal_common::Result;
use sha2::{Digest, Sha256};

#[derive(Default)]
pub(crate) struct Functions {
    pub list: Vec<Arc<ScalarUDF>>,
    calls: Sha256,
}

impl Functions {
    pub fn add(&mut self, function: Arc<ScalarUDF>) {
        self.calls.update(function.name());
        self.list.push(function);
    }

    pub fn add_calls_in(&mut self, expression: &Expr) -> Result<()> {
        self.calls.update(expression.to_string());
        expression.apply(|part| {
            if let Expr::ScalarFunction(call) = part {
                self.add(Arc::clone(&call.func));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(())
    }

    /// Shows that two lists were made from the same calls, in the same order.
    pub fn digest(&self) -> String {
        hex::encode(self.calls.clone().finalize())
    }

    pub fn add_calls_of(&mut self, plan: &LogicalPlan) -> Result<()> {
        expressions(plan)?.iter().try_for_each(|expression| self.add_calls_in(expression))
    }
}

fn expressions(plan: &LogicalPlan) -> Result<Vec<Expr>> {
    let mut found = Vec::new();
    plan.apply(|node| {
        found.extend(node.expressions());
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}
