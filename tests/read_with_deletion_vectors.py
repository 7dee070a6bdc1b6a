"""Prints a Delta table's rows as each outside reader gives them: `read_with_deletion_vectors.py TABLE COLUMN...`."""

import json
import os
import sys

import polars
import pyarrow
from deltalake import DeltaTable, QueryBuilder

folder, *columns = sys.argv[1:]
table = DeltaTable(folder)
readers = {
    "polars": polars.scan_delta(folder).select(columns).collect().to_arrow(),
    "deltalake": pyarrow.table(QueryBuilder().register("t", table).execute("select * from t")).select(columns),
}
found = {
    name: sorted("|".join(str(value) for value in row.values()) for row in rows.to_pylist())
    for name, rows in readers.items()
}
print(json.dumps({"vectors": len(pyarrow.table(table.deletion_vectors())), **found}), flush=True)
# deltalake's threads can abort an interpreter that is shutting down.
os._exit(0)
