"""Print a table's rows as each outside reader gives them, as JSON: `read_every_type.py TABLE`."""

import json
import os
import sys

import duckdb
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

table = DeltaTable(sys.argv[1])
columns = [field.name for field in table.schema().fields]
readers = {
    "pyarrow": table.to_pyarrow_table(),
    "datafusion": pa.table(QueryBuilder().register("t", table).execute("select * from t").read_all()),
    "duckdb": pa.table(duckdb.connect().execute("set timezone = 'UTC'").read_parquet(table.file_uris()).arrow()),
}
print(json.dumps({name: rows.select(columns).to_pylist() for name, rows in readers.items()}, default=str), flush=True)
# deltalake's threads can abort an interpreter that is shutting down.
os._exit(0)
