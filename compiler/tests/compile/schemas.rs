//! `schemas/` is generated from the types.

use std::fs;
use std::path::Path;

#[test]
fn the_schemas_are_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../schemas");
    for (name, schema) in medal_compiler::json_schemas() {
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            fs::write(folder.join(name), &schema).unwrap();
        }
        let committed = fs::read_to_string(folder.join(name)).unwrap_or_default().replace("\r\n", "\n");
        assert!(
            committed == schema,
            "schemas/{name} is stale: run `UPDATE_SCHEMAS=1 cargo test --test compile schemas`"
        );
    }
}
