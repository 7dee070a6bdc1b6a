"""Builds each case of engine_faults.toml as a gold table, in several ways: `engine_faults.py MEDAL [WORDS]`."""

import json
import sys
import tempfile
import tomllib
from pathlib import Path

from lake import Lake

WAYS = [(1, []), (2, ["tiny-batches"]), (8, []), (2, ["sort-merge-joins"])]


def columns_of(text):
    """`a int, b decimal(9,2)` as a TOML table."""
    return "{ " + ", ".join('{} = "{}"'.format(*column.split(" ", 1)) for column in text.split(", ")) + " }"


def cell(value):
    return "NULL" if value is None else value


def faults(medal, case):
    with tempfile.TemporaryDirectory() as folder:
        lake = Lake(medal, folder, [])
        for name, table in case.get("tables", {}).items():
            header = [column.split()[0] for column in table["columns"].split(", ")]
            source = f'source = {{ files = "in/{name}/{{yyyy-MM-dd}}.csv", load = "changes" }}'
            columns = f"bronze.columns = {columns_of(table['columns'])}"
            lake.write(f"sources/{name}.toml", f'{source}\n{columns}\nsilver.key = ["{header[0]}"]\n')
        mapping = f"mapping.sql = {json.dumps(case['sql'])}\nwrite.pattern = 'truncate-insert'"
        lake.write("gold/pre_x.toml", f"kind = 'pre'\nschema = {columns_of(case['columns'])}\n{mapping}\n")
        # One run for each day leaves each day's rows in a file of their own.
        for day in range(max([len(table["files"]) for table in case.get("tables", {}).values()], default=1)):
            for name, table in case.get("tables", {}).items():
                header = ",".join(column.split()[0] for column in table["columns"].split(", "))
                for rows in table["files"][day : day + 1]:
                    lake.write(f"in/{name}/2026-01-{day + 1:02}.csv", f"{header}\n{rows}\n")
            done = lake.run("apply")
        texts = ", ".join(
            f"cast({name} as string) as {name}" for name in tomllib.loads(f"x = {columns_of(case['columns'])}")["x"]
        )
        for threads, tuning in WAYS:
            lake = Lake(medal, folder, tuning)
            done = done if done.returncode else lake.run("rebuild", "gold.pre_x", "--threads", threads)
            found = lake.run("query", "--format", "json", f"select {texts} from gold.pre_x").stdout.splitlines()
            rows = sorted("|".join(map(cell, json.loads(row).values())) for row in found)
            if done.returncode or rows != sorted(case["rows"]):
                yield f"with {threads} threads and {tuning}: {done.stderr[:600] if done.returncode else rows}"


medal, words = sys.argv[1], " ".join(sys.argv[2:])
cases = [
    case for case in tomllib.loads(Path(__file__).with_suffix(".toml").read_text())["case"] if words in case["name"]
]
failed = [f"{case['name']}\n  {fault}" for case in cases if (fault := next(faults(medal, case), None))]
print(*failed, f"{len(cases) - len(failed)} of {len(cases)} cases pass", sep="\n")
sys.exit(bool(failed) or not cases)
