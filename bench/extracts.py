"""TPC-H as a source system would send it: one first extract, and then a day's changes at a time."""

import subprocess
import sys
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import duckdb

FILE_TYPES = {"customer": "csv", "part": "parquet", "orders": "parquet", "lineitem": "parquet"}
# The share of all orders, by key, that count as recent.
RECENT = 0.05


def name_of(day: int) -> str:
    return (date(2025, 1, 1) + timedelta(day)).isoformat()


class Tpch:
    """With `guids`, an order has a random key, and no extract is in any order."""

    def __init__(self, folder: Path, scale: float, guids: bool = False) -> None:
        self.guids = guids
        generator = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run([generator, "parquet", "-s", str(scale), "-T", ",".join(FILE_TYPES), "-o", folder], check=True)
        self.db = duckdb.connect()
        self.db.execute("set enable_progress_bar = false")
        for table in FILE_TYPES:
            self.db.read_parquet(str(folder / f"{table}.parquet")).create_view(table)
        self.last_order: int = self.db.sql("select max(o_orderkey) from orders").fetchall()[0][0]

    def send(self, landing: Path, table: str, day: int, query: str) -> None:
        (landing / table).mkdir(parents=True, exist_ok=True)
        target = landing / table / f"{name_of(day)}.{FILE_TYPES[table]}"
        if self.guids:
            key = {"orders": "o_orderkey", "lineitem": "l_orderkey"}.get(table)
            replaced = f"replace (md5('order' || {key})::uuid::text as {key})" if key else ""
            query = f"select * {replaced} from ({query}) sent order by hash(sent)"
        self.db.execute(f"copy ({query}) to $target", {"target": str(target)})


@dataclass
class Days:
    """Each day 1% of the orders come with their lines, `growth` of them for the first time."""

    tpch: Tpch
    last_day: int
    growth: float

    def newest_order(self, day: int) -> int:
        return round(self.tpch.last_order * (1 - self.growth * (self.last_day - day)))

    def orders_of(self, key: str, day: int, scattered: bool) -> str:
        if day == 0:
            return f"{key} <= {self.newest_order(0)}"
        known, span = self.newest_order(day - 1), 1.0 if scattered else RECENT
        is_updated = f"hash({key} * 1000 + {day}) % 100000 < {round((0.01 - self.growth) / span * 100_000)}"
        return f"{key} between {round(known * (1 - span))} and {self.newest_order(day)} and ({key} > {known} or {is_updated})"

    def send(self, landing: Path, day: int, scattered: bool = False) -> None:
        # Each customer changes once in 100 days, and each part once in 1,000. A customer in 2,000 is away for a day.
        edits = f"(hash(c_custkey) % 100 + {day})::int // 100"
        queries = {
            "customer": f"""
                select * replace ((c_acctbal + {edits})::decimal(15, 2) as c_acctbal,
                                  if(c_custkey % 2 = 1 and {edits} % 2 = 1, 'ONLINE', c_mktsegment) as c_mktsegment)
                from customer where (c_custkey + {day}) % 2000 > 0""",
            "part": f"select * replace (if(hash(p_partkey) % 1000 < {day}, 'RECYCLED', p_type) as p_type) from part",
            "orders": f"""
                select * replace (o_orderdate + {day} as o_orderdate)
                from orders where {self.orders_of("o_orderkey", day, scattered)}""",
            "lineitem": f"{repriced_lines(day)} where {self.orders_of('l_orderkey', day, scattered)}",
        }
        for table, query in queries.items():
            self.tpch.send(landing, table, day, query)


def repriced_lines(day: int) -> str:
    return f"select * replace ((l_extendedprice + {day})::decimal(15, 2) as l_extendedprice) from lineitem"


def send_thousand_lines(tpch: Tpch, landing: Path, day: int) -> None:
    """900 changed lines and 100 new ones, on the latest 5,000 orders."""
    chosen = f"{repriced_lines(day)} where l_orderkey > {tpch.last_order - 20_000} order by hash(l_orderkey, l_linenumber, {day})"
    added = f"select * replace ((l_linenumber + {day * 10})::int as l_linenumber) from ({chosen} limit 100 offset 900)"
    tpch.send(
        landing, "lineitem", day, f"from (({chosen} limit 900) union all {added}) order by l_orderkey, l_linenumber"
    )
