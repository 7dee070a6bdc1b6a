"""The star of bench/star, written by hand on DuckDB and delta-rs: `load.py DAY` loads a day, and `load.py` prints totals.

Each merge gets only the rows that changed, and a lower bound on the key that lets it skip files.
"""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import duckdb
from deltalake import DeltaTable, write_deltalake

LAKE = Path("lake")
db = duckdb.connect()
db.execute("set timezone = 'UTC'")


def stored(table: str) -> str:
    return f"read_parquet({DeltaTable(LAKE / table).file_uris()})"


def save(table: str, query: str, mode: Literal["append", "overwrite"]) -> None:
    write_deltalake(LAKE / table, db.sql(query).to_arrow_reader(), mode=mode)


def least(column: str, rows: str) -> object:
    return db.sql(f"select min({column}) from {rows}").fetchall()[0][0]


@dataclass
class History:
    table: str
    key: list[str]
    deletes: bool = False
    tracked: list[str] | None = None

    def take(self, rows: str, day: str) -> None:
        opened = "timestamptz '9999-12-31' as valid_to, true as is_active"
        if not (LAKE / self.table).exists():
            save(
                self.table,
                f"select *, false as is_deleted, timestamptz '1900-01-01' as valid_from, {opened} from {rows}",
                "append",
            )
            return
        columns, key, first = db.sql(f"from {rows}").columns, ", ".join(self.key), self.key[0]
        low = least(first, rows)
        reach = f"{first} >= {low}" if isinstance(low, int) and not self.deletes else "true"
        db.execute(f"create or replace temp view standing as from {stored(self.table)} where is_active and {reach}")
        old, new = (", ".join(f"{side}.{name}" for name in self.tracked or columns) for side in ["standing", "sent"])
        news = f"""
            select sent.*, false as is_deleted, standing.is_active is not null as replaces
            from {rows} sent left join standing using ({key})
            where standing.is_deleted is not false or row({old}) is distinct from row({new})"""
        gone = (
            f"select {', '.join(columns)}, true, true from standing anti join {rows} using ({key}) where not is_deleted"
        )
        db.execute(f"create or replace temp table news as {news} {f'union all {gone}' if self.deletes else ''}")
        if least(first, "news") is None:
            return
        # A new version is sent twice: once to close the version before it, and once to be inserted.
        source = db.sql(f"""
            select * exclude (replaces), if(replaces, '{day}', '1900-01-01')::timestamptz as valid_from, {opened}
            from news, (values (false), (true)) roles(closing) where replaces or not closing""").to_arrow_table()
        same_key = [f"old.{name} = new.{name}" for name in self.key]
        bound = [f"old.{first} >= {least(first, 'news')}"] if isinstance(low, int) else []
        condition = " and ".join([*same_key, *bound, "old.is_active", "new.closing"])
        (
            DeltaTable(LAKE / self.table)
            .merge(source, condition, source_alias="new", target_alias="old")
            .when_matched_update({"valid_to": "new.valid_from", "is_active": "false"})
            .when_not_matched_insert_all(except_cols=["closing"])
            .execute()
        )


def load_sources(day: str) -> None:
    for history in [
        History("customer", ["c_custkey"], deletes=True),
        History("part", ["p_partkey"], deletes=True),
        History("orders", ["o_orderkey"]),
        History("lineitem", ["l_orderkey", "l_linenumber"]),
    ]:
        extract, raw = next(Path("landing", history.table).glob(f"{day}.*")), LAKE / "raw" / history.table
        raw.mkdir(parents=True, exist_ok=True)
        shutil.copy(extract, raw)
        db.execute(f"create view sent_{history.table} as from '{extract}'")
        provenance = f"'{extract}' as _source, timestamptz '{day}' as _loaded_at"
        save(f"bronze_{history.table}", f"select *, {provenance} from sent_{history.table}", "append")
        history.take(f"sent_{history.table}", day)


def load_fact() -> None:
    def lines(condition: str) -> str:
        return f"""
            select sha256(l_orderkey || '~' || l_linenumber) as line_key, sha256(o_custkey::text) as buyer_key,
                   sha256(l_partkey::text) as item_key, l_orderkey as order_id, o_orderdate as ordered,
                   l_shipdate as shipped, (l_extendedprice * (1 - l_discount))::decimal(18, 4) as revenue
            from {stored("orders")} o join {stored("lineitem")} l on l_orderkey = o_orderkey
            where o.is_active and l.is_active and {condition}"""

    if not (LAKE / "lines").exists():
        save("lines", lines("true"), "append")
        return
    db.execute(
        "create temp table touched as select o_orderkey as id from sent_orders union select l_orderkey from sent_lineitem"
    )
    low = least("id", "touched")
    # A bound rules out no file where keys are random.
    bound = f">= {low}" if isinstance(low, int) else "is not null"
    source = db.sql(lines(f"l_orderkey {bound} and l_orderkey in (from touched)")).to_arrow_table()
    condition = f"old.line_key = new.line_key and old.order_id {bound}"
    merge = DeltaTable(LAKE / "lines").merge(source, condition, source_alias="new", target_alias="old")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()


def load(day: str) -> None:
    load_sources(day)
    buyers = (
        f"select sha256(c_custkey::text) as buyer_key, c_name, c_mktsegment from {stored('customer')} where is_active"
    )
    db.execute(f"create temp table buyers_now as {buyers}")
    History("buyers", ["buyer_key"], tracked=["c_mktsegment"]).take("buyers_now", day)
    save(
        "items",
        f"select sha256(p_partkey::text) as item_key, p_name, p_type from {stored('part')} where is_active",
        "overwrite",
    )
    load_fact()
    measures = "date_trunc('month', ordered)::date as month, count(*) as line_count, sum(revenue) as revenue"
    save("months", f"select {measures} from {stored('lines')} group by all", "overwrite")


if len(sys.argv) > 1:
    load(sys.argv[1])
else:
    counts = ", ".join(f"(select count(*) from {stored(table)})" for table in ["customer", "lineitem", "buyers"])
    print(
        db.sql(f"select concat_ws(',', {counts}, sum(line_count), sum(revenue)) from {stored('months')}").fetchall()[0][
            0
        ]
    )
