"""Commit to Delta tables as another program would: `other_writer.py ACTION TABLE...`."""

import json
import os
import sys
import uuid
from pathlib import Path

import pyarrow.parquet as pq
from deltalake import DeltaTable


def optimize(folder: Path) -> None:
    """Rewrites every file, and changes no row."""
    table = DeltaTable(folder)
    table.optimize.z_order([table.schema().fields[0].name])


def vacuum(folder: Path) -> None:
    optimize(folder)
    DeltaTable(folder).vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)


def delete(folder: Path) -> None:
    DeltaTable(folder).delete()


def int96(folder: Path) -> None:
    """As Spark's OPTIMIZE does by default: timestamps are INT96, and the file holds no Arrow schema."""
    table = DeltaTable(folder)
    rows, name = table.to_pyarrow_table(), f"part-{uuid.uuid4()}.parquet"
    pq.write_table(rows, folder / name, use_deprecated_int96_timestamps=True, store_schema=False)
    size, stats = (folder / name).stat().st_size, json.dumps({"numRecords": len(rows)})
    add = {"path": name, "partitionValues": {}, "size": size, "modificationTime": 0, "stats": stats}
    removes = [{"remove": {"path": Path(old).name, "dataChange": False}} for old in table.file_uris()]
    actions = [*removes, {"add": {**add, "dataChange": False}}]
    commit = folder / "_delta_log" / f"{table.version() + 1:020}.json"
    commit.write_text("".join(json.dumps(action) + "\n" for action in actions))


ACTIONS = {"optimize": optimize, "vacuum": vacuum, "delete": delete, "int96": int96}
for path in sys.argv[2:]:
    ACTIONS[sys.argv[1]](Path(path))
# deltalake's threads can abort an interpreter that is shutting down.
os._exit(0)
