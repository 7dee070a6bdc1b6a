"""Print what `deltalake` reads of a table, having checked its change data feed: `describe_with_deltalake.py TABLE FROM`.

Each version from FROM on must be the one before it with the feed's changes applied, and no change may be empty.
"""

import json
import os
import sys
from collections import Counter

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

folder, first = sys.argv[1], int(sys.argv[2])
table = DeltaTable(folder)
columns = [field.name for field in table.schema().fields]


def counted(rows: list[dict[str, object]]) -> Counter[str]:
    return Counter(repr([row[name] for name in columns]) for row in rows)


def rows_at(version: int) -> Counter[str]:
    # Only the query engine applies deletion vectors.
    rows = QueryBuilder().register("t", DeltaTable(folder, version=version)).execute("select * from t")
    return counted(pa.table(rows).to_pylist())


feed = pa.table(table.load_cdf(starting_version=first)).to_pylist() if first <= table.version() else []
for version in range(first, table.version() + 1):
    changes = [row for row in feed if row["_commit_version"] == version]
    gone = counted([row for row in changes if row["_change_type"] in ("delete", "update_preimage")])
    new = counted([row for row in changes if row["_change_type"] in ("insert", "update_postimage")])
    before, after = rows_at(version - 1), rows_at(version)
    assert (gone, new) == (before - after, after - before), f"version {version}: {changes}"

described = {
    "version": table.version(),
    "description": table.metadata().description,
    "properties": table.metadata().configuration,
    "comments": {field.name: field.metadata["comment"] for field in table.schema().fields if field.metadata},
    "changes": Counter(row["_change_type"] for row in feed),
}
print(json.dumps(described), flush=True)
# deltalake's threads can abort an interpreter that is shutting down.
os._exit(0)
