"""A billing system's extracts: 2,000 days of history at once, and then a day at a time."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
from extracts import name_of

HISTORY = 2000
# Each table's key, and then its other columns. ID is the type of the system's own keys.
TABLES = {
    "accounts": ({"account": "bigint"}, {"holder": "string", "tier": "string"}),
    "invoices": (
        {"invoice": "ID"},
        {"account": "bigint", "issued": "date", "state": "string", "currency": "string", "net": "decimal(12,2)"},
    ),
    "receipts": ({"receipt": "ID"}, {"invoice": "ID", "paid": "decimal(12,2)"}),
    "quotes": ({"currency": "string", "quoted": "date"}, {"factor": "decimal(9,4)"}),
    "readings": ({"meter": "string", "taken": "date"}, {"reading": "decimal(9,2)"}),
}


@dataclass
class Billing:
    """At scale 1 there are 3 million invoices and 2 million readings."""

    scale: float
    guids: bool
    # Each later day also corrects a few old rows of every table.
    corrects: bool = False

    def declare(self, project: Path) -> None:
        (project / "sources").mkdir(parents=True)
        (project / "medal.toml").write_text('name = "billing"\nrules.missing-window = "allow"\n')
        for table, (key, others) in TABLES.items():
            columns = "".join(f'{name} = "{kind} not null"\n' for name, kind in (key | others).items())
            (project / "sources" / f"{table}.toml").write_text(
                f'source.files = "landing/{table}/{{yyyy-MM-dd}}.parquet"\n'
                f'source.load = "{"full" if table == "accounts" else "changes"}"\nsilver.key = {list(key)}\n'
                f"[bronze.columns]\n{columns.replace('ID', 'string' if self.guids else 'bigint')}"
            )

    def send(self, landing: Path, day: int) -> None:
        for table, query in self.queries(day).items():
            (landing / table).mkdir(parents=True, exist_ok=True)
            duckdb.execute(f"copy ({query}) to $target", {"target": str(landing / table / f"{name_of(day)}.parquet")})

    def queries(self, day: int) -> dict[str, str]:
        today = HISTORY + day
        a_day, accounts, meters = (max(round(count * self.scale), 2) for count in (1500, 200_000, 1000))
        identifier = "md5('key' || n)::uuid::text" if self.guids else "n"
        is_corrected = f"hash(n, {day}) % 2000 = 0" if self.corrects and day else "false"
        is_sent = f"(age = 1 or {is_corrected})" if day else "true"

        def rows(each_day: int) -> str:
            dated = f"{today} - n // {each_day} as age, date '{name_of(day)}' - age::int as dated"
            return f"(select n, {dated} from range({today * each_day}) numbers(n))"

        def amount(kind: str) -> str:
            return f"(hash(n, if({is_corrected}, {day}, 0)) % 99999 * 0.01)::{kind}"

        # All but one invoice in 50 is paid within a month.
        paid_after, is_ever_paid = "(2 + hash(n, 'term') % 30)::int", "hash(n, 'lost') % 50 <> 0"
        is_paid, is_paid_today = (f"age {test} {paid_after} and {is_ever_paid}" for test in (">=", "="))
        moves = max(0.001, 2 / accounts)
        return {
            "accounts": f"""select n as account, 'Holder ' || n as holder,
                'tier ' || (hash(n) % 7 + (hash(n, 'move') % 100000 < {day * moves * 100000})::int) as tier
                from range({accounts}) numbers(n)""",
            "invoices": f"""select {identifier} as invoice, (hash(n) % {accounts})::bigint as account, dated as issued,
                if({is_paid}, 'paid', 'due') as state, 'X' || hash(n, 'currency') % 20 as currency,
                {amount("decimal(12, 2)")} as net from {rows(a_day)} where {is_sent} or {is_paid_today}""",
            "receipts": f"""select {identifier} as receipt, {identifier} as invoice, {amount("decimal(12, 2)")} as paid
                from {rows(a_day)} where {is_paid_today if day else is_paid}""",
            "quotes": f"""select 'X' || n % 20 as currency, dated as quoted, {amount("decimal(9, 4)")} as factor
                from {rows(20)} where {is_sent} and n // 20 % 7 = {(HISTORY + 1) % 7}""",
            "readings": f"""select 'M' || n % {meters} as meter, dated as taken, {amount("decimal(9, 2)")} as reading
                from {rows(meters)} where {is_sent}""",
        }
