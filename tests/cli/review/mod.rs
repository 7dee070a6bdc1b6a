//! validate, plan, apply, lineage and test.
