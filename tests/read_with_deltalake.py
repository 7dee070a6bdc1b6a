"""Compare every table under ./lake, as `deltalake` reads it, with `medal query`: `read_with_deltalake.py MEDAL`."""

import json
import os
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

from deltalake import DeltaTable


def spelled(value):
    """As medal's JSON has it."""
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%d %H:%M:%S.%f").rstrip("0").rstrip(".")
    return str(value) if isinstance(value, (date, Decimal)) else value


folders = sorted(Path("lake/Tables").glob("*/*"))
for folder in folders:
    table = f"{folder.parent.name}.{folder.name}"
    query = [sys.argv[1], "query", "--format", "json", f"select * from {table}"]
    ours = [json.loads(line) for line in subprocess.run(query, check=True, capture_output=True).stdout.splitlines()]
    rows = DeltaTable(folder).to_pyarrow_table().to_pylist()
    theirs = [{name: spelled(value) for name, value in row.items()} for row in rows]
    assert sorted(map(repr, ours)) == sorted(map(repr, theirs)), f"{table} differs:\n{ours[:2]}\n{theirs[:2]}"
print(f"{len(folders)} tables have the same rows", flush=True)
# deltalake's threads can abort an interpreter that is shutting down.
os._exit(0)
