"""Random values and conditions over the tables of a `from` clause, in SQL that Spark and DuckDB read alike."""

from sql import NUMBER, TEST, TEXT, sql

COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">=", "is not distinct from", "is distinct from"]


class Expressions:
    def __init__(self, rng, aliases):
        self.rng, self.aliases = rng, aliases

    def pick(self, *makers):
        return self.rng.choice(makers)()

    def column(self, names=("id", "ref", "n")):
        return f"{self.rng.choice(self.aliases)}.{self.rng.choice(names)}"

    def constant(self):
        return str(self.rng.randrange(5))

    def number(self, depth=1):
        if depth < 0 or self.rng.random() < 0.6:
            return sql(NUMBER, self.column())

        def inner():
            return self.number(depth - 1)

        return self.pick(
            lambda: sql(NUMBER, self.constant()),
            lambda: sql(NUMBER, f"({{}} {self.rng.choice('+-')} {{}})", inner(), inner()),
            lambda: sql(NUMBER, "({} % 3)", inner()),
            lambda: sql(NUMBER, "coalesce({}, {})", inner(), inner()),
            lambda: sql(NUMBER, f"coalesce({{}}, {self.constant()})", inner()),
            lambda: sql(NUMBER, f"nullif({{}}, {self.constant()})", inner()),
            lambda: sql(NUMBER, "case when {} then {} else {} end", self.test(depth - 1), inner(), inner()),
            lambda: sql(NUMBER, "case {} when true then 1 when false then 0 end", self.test(depth)),
            lambda: sql(NUMBER, "greatest({}, {})", inner(), inner()),
            lambda: sql(NUMBER, "cast({} as bigint)", inner()),
            lambda: sql(NUMBER, "length({})", self.text()),
        )

    def text(self):
        own = sql(TEXT, self.column(["s"]))
        if self.rng.random() < 0.7:
            return own
        return self.pick(
            lambda: sql(TEXT, "'c'"),
            lambda: sql(TEXT, "coalesce({}, 'none')", own),
            lambda: sql(TEXT, "upper({})", own),
            lambda: sql(TEXT, "({} || 'x')", own),
            lambda: sql(TEXT, f"cast({self.column()} as string)"),
        )

    def test(self, depth=1):
        rng, column = self.rng, self.column()

        def inner():
            return self.test(depth - 1)

        def members():
            return ", ".join(rng.choice([self.constant()] * 6 + [self.column(), "null"]) for _ in range(4))

        if depth > 0 and rng.random() < 0.4:
            return self.pick(
                lambda: sql(TEST, "({} and {})", inner(), inner()),
                lambda: sql(TEST, "({} or {})", inner(), inner()),
                lambda: sql(TEST, "({} or {})", inner(), inner()),
                lambda: sql(TEST, "(not {})", inner()),
            )
        if rng.random() < 0.02:
            return sql(TEST, f"({rng.choice([column, '3'])} < day(@loaddatetime))")
        one, other, bound = rng.choice(COMPARISONS), rng.choice(COMPARISONS), self.constant()
        return self.pick(
            lambda: sql(TEST, f"({{}} {one} {{}})", self.number(depth - 1), self.number(depth - 1)),
            lambda: sql(TEST, f"({{}} {one} {bound})", self.number(depth - 1)),
            lambda: sql(TEST, f"({bound} {one} {column} and {column} {other} {rng.choice([bound] * 4 + ['null'])})"),
            lambda: sql(TEST, f"({column} is {rng.choice(['', 'not ', 'not '])}null)"),
            lambda: sql(TEST, f"({column} {rng.choice(['', 'not '])}in ({members()}))"),
            lambda: sql(TEST, f"({column} between 1 and {{}})", self.number(depth - 1)),
            lambda: sql(TEST, f"({{}} {one} {{}})", self.text(), self.text()),
            lambda: sql(TEST, f"({{}} {rng.choice(['', 'not '])}like 'a%')", self.text()),
            # The second half fails where the first is false.
            lambda: sql(TEST, f"({column} <> 0 and pmod(12, {column}) = 0)"),
        )

    def aggregate(self, additive=False):
        adding = ["sum({})", "count({})", "count({})"]
        others = ["min({})", "max({})", "count(distinct {})", "sum(distinct {})"]
        call = sql(NUMBER, self.rng.choice(adding if additive else adding + others), self.number())
        return self.pick(
            lambda: call,
            lambda: call,
            lambda: sql(NUMBER, "count(*)"),
            lambda: sql(NUMBER, "{} filter (where {})", str(call), self.test(0)),
        )

    def window(self, tie_breaks=None):
        """Without columns that break every tie, only the functions that give tied rows one value."""
        rng = self.rng
        partition = rng.choice(["", *(f"partition by {self.column(['id', 'ref', 'ref', 'n', 's'])} " for _ in "abc")])
        direction = rng.choice(["", "", " desc", " nulls last", " desc nulls first"])
        order = f"{partition}order by {self.column()}{direction}"
        total = f"{rng.choice(['sum', 'count', 'min', 'max'])}({self.column()})"
        calls = [
            f"{rng.choice(['rank', 'dense_rank'])}() over ({order})",
            f"{total} over ({partition})",
            f"{total} over ({order})",
            f"{total} over ({order} range between 1 preceding and {rng.choice(['current row', '1 following'])})",
        ]
        if tie_breaks:
            order += f", {tie_breaks}"
            frame = rng.choice(["2 preceding and current row", "current row and unbounded following"])
            calls += [
                f"row_number() over ({order})",
                f"{rng.choice(['lag', 'lead'])}({self.column()}, {rng.choice([1, 2])}) over ({order})",
                f"{rng.choice([total, f'last_value({self.column()})'])} over ({order} rows between {frame})",
            ]
        return sql(NUMBER, "{}", rng.choice(calls))
