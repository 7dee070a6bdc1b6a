"""Measures each mapping of shapes.toml against DuckDB evaluating all of it over the same silver files.

medal's time is that of the table's step. DuckDB writes one Parquet file, and syncs and checks nothing. With `--check`
nothing is timed: all the mappings are in one project, old rows are corrected too, and every day's rows are compared.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

import duckdb
from billing import TABLES, Billing
from deltalake import DeltaTable
from extracts import name_of
from measure import Project

HERE = Path(__file__).resolve().parent
DAYS = 3


@dataclass
class Shape:
    name: str
    sql: str
    refreshed: str
    key: list[str] = field(default_factory=list)

    @property
    def mapping(self) -> str:
        used = [table for table in TABLES if re.search(rf"(from|join) {table}\b", self.sql)]
        current = ", ".join(f"{table} as (select * from silver.{table} where sys_isactive)" for table in used)
        return f"with {current} {self.sql}"


@dataclass
class Warehouse:
    medal: Path
    project: Project

    def run(self, *words: str) -> str:
        done = subprocess.run(
            [self.medal, *words], cwd=self.project.folder, capture_output=True, text=True, check=False
        )
        return sys.exit(done.stdout + done.stderr) if done.returncode else done.stdout

    def deploy(self, shapes: list[Shape]) -> None:
        (self.project.folder / "gold").mkdir()
        for shape in shapes:
            write = f"key = {shape.key}" if shape.key else 'pattern = "truncate-insert"'
            manifest = f"kind = 'fact'\n[mapping]\nsql = {json.dumps(shape.mapping)}\n[write]\n{write}\n"
            (self.project.folder / f"gold/{shape.name}.toml").write_text(manifest)
            self.run("import", f"gold/{shape.name}.toml")
        self.run("apply")

    def steps(self, shape: Shape) -> list[tuple[float, str]]:
        query = f"select seconds, how from medal.runs where table_name = 'gold.{shape.name}' order by run"
        rows = map(json.loads, self.run("query", "--format", "json", query).splitlines())
        return [(row["seconds"], row["how"]) for row in rows]

    def files(self, table: str) -> str:
        return f"read_parquet({DeltaTable(self.project.folder / 'lake/Tables' / table).file_uris()}, union_by_name = 1)"

    def in_duckdb(self, shape: Shape, day: int) -> float:
        """Exits unless medal's table has the same rows."""
        db, answer = duckdb.connect(), self.project.folder / "answer.parquet"
        db.execute("set timezone = 'UTC'; set enable_progress_bar = false; create schema silver")
        for table in TABLES:
            db.execute(f"create view silver.{table} as from {self.files(f'silver/{table}')}")
        query = shape.mapping.replace("@loaddatetime", f"timestamptz '{name_of(day)}'")
        started = time.monotonic()
        db.execute(f"copy ({query}) to '{answer}'")
        seconds = time.monotonic() - started
        theirs = db.read_parquet(str(answer))
        values = ", ".join(f"{name}::{kind}" for name, kind in zip(theirs.columns, theirs.types))
        summary = f"select count(*), sum(hash({values})) from"
        if db.sql(f"{summary} theirs").fetchall() != db.sql(f"{summary} {self.files(f'gold/{shape.name}')}").fetchall():
            sys.exit(f"after day {day}, medal and DuckDB differ on {shape.name}")
        return seconds


def check(warehouse: Warehouse, billing: Billing, shapes: list[Shape]) -> None:
    warehouse.deploy(shapes)
    for day in range(1, DAYS + 1):
        billing.send(warehouse.project.landing, day)
        warehouse.run("run")
        for shape in shapes:
            warehouse.in_duckdb(shape, day)
    for shape in shapes:
        _, *later = (how for _, how in warehouse.steps(shape))
        if not any(shape.refreshed in how for how in later) or not all(how.startswith("by key") for how in later):
            sys.exit(f"{shape.name} was to be refreshed {shape.refreshed!r}, and was {later}")
    print(f"{len(shapes)} mappings agree")


def measure(base: Warehouse, billing: Billing, shapes: list[Shape], scratch: Path) -> None:
    for day in range(1, DAYS + 1):
        billing.send(scratch / str(day), day)
    print("| mapping | DuckDB | first build | daily |\n|---|--:|--:|--:|")
    ratios = []
    for shape in shapes:
        warehouse = Warehouse(base.medal, base.project.clone(scratch / shape.name))
        warehouse.deploy([shape])
        for day in range(1, DAYS + 1):
            for extract in (scratch / str(day)).glob("*/*"):
                (warehouse.project.landing / extract.parent.name / extract.name).hardlink_to(extract)
            warehouse.run("run")
        first, *later = (seconds for seconds, _ in warehouse.steps(shape))
        full = warehouse.in_duckdb(shape, DAYS)
        ratios.append((full / first, full * len(later) / sum(later)))
        print(f"| {shape.name} | {full:.3f} s | {ratios[-1][0]:.2f}× | {ratios[-1][1]:.1f}× |", flush=True)
    firsts, dailies = zip(*ratios)
    print(f"| geometric mean | | {geometric_mean(firsts):.2f}× | {geometric_mean(dailies):.1f}× |")
    print(f"| worst | | {min(firsts):.2f}× | {min(dailies):.1f}× |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--medal", type=Path, default=HERE.parent / "target/release/medal", help="a release build")
    parser.add_argument("--scale", type=float, default=1, help="1 is 3 million invoices")
    parser.add_argument("--guids", action="store_true", help="random keys for invoices and receipts")
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--only", nargs="+", metavar="MAPPING")
    arguments = parser.parse_args()
    listed = tomllib.loads((HERE / "shapes.toml").read_text())
    shapes = [Shape(name, **listed[name]) for name in arguments.only or listed]
    billing = Billing(arguments.scale, arguments.guids, corrects=arguments.check)
    with tempfile.TemporaryDirectory(prefix="medal-bench-") as scratch:
        base = Warehouse(arguments.medal.resolve(), Project(Path(scratch, "base")))
        billing.declare(base.project.folder)
        billing.send(base.project.landing, 0)
        base.run("apply")
        if arguments.check:
            check(base, billing, shapes)
        else:
            measure(base, billing, shapes, Path(scratch))


if __name__ == "__main__":
    main()
