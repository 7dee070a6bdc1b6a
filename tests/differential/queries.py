"""Random queries. Every table and subquery has the same four column names, as ordinary tables share `id` and `name`."""

from dataclasses import dataclass

from expressions import Expressions
from sql import CLAUSE, KEYED, NUMBER, ROWS, TEST, sql

COLUMNS = "select {} as id, {} as ref, {} as n, {} as s"
MOST_ROWS = 500
WINDOWS = ["@sys_isactive", "@sys_validfrom <= @@loaddatetime and @@loaddatetime < @sys_validto"]


@dataclass(frozen=True)
class Table:
    name: str
    size: int
    is_versioned: bool
    is_keyed: bool


class Queries:
    def __init__(self, rng, tables):
        self.rng, self.tables, self.aliases = rng, tables, 0

    def pick(self, *makers):
        return self.rng.choice(makers)()

    def alias(self):
        self.aliases += 1
        return f"t{self.aliases}"

    def in_force(self, table, prefix=""):
        conditions = [self.rng.choice(WINDOWS)] if table.is_versioned else []
        if not table.name.startswith("silver"):
            conditions.append("@id is not null")
        elif self.rng.random() < 0.7:
            conditions.append("not @sys_isdeleted")
        return " and ".join(conditions).replace("@@", "\0").replace("@", prefix).replace("\0", "@")

    def table(self, keyed):
        return self.rng.choice([table for table in self.tables if table.is_keyed or not keyed])

    def leaf(self, keyed):
        table, luck = self.table(keyed), self.rng.random()
        if luck < 0.04:
            rows = "(values (0, 1, 2, 'a'), (1, null, 0, 'b'), (3, 3, null, null)) v(id, ref, n, s)"
            return sql(KEYED, f"(select * from {rows})", size=3)
        if luck < 0.12 and table.is_versioned and not keyed:
            columns = "day(sys_validto) as id, id as ref, day(sys_validfrom) as n, s"
            where = self.rng.choice(["true", "sys_isactive", "not sys_isactive"])
            return sql(ROWS, f"(select {columns} from {table.name} where {where})", size=table.size * 2)
        text = f"(select id, ref, n, s from {table.name} where {self.in_force(table)})"
        return sql(KEYED if table.is_keyed else ROWS, text, size=table.size)

    def relation(self, depth, keyed=False):
        if depth <= 0:
            return self.leaf(keyed)
        shapes = [self.lookups] * 4 + [self.grouped] * 2 + [self.latest, self.matched, self.halves, self.total]
        shapes += [self.windowed, self.first_rows, self.repeated, self.guarded, self.summed, self.summed]
        shapes += [self.running, self.running, self.aged, self.in_span, self.summed_lookup, self.over_totals]
        if not keyed:
            shapes += [self.joined] * 7 + [self.set_operation] * 3 + [self.subtotals, self.exploded, self.shared]
            shapes += [self.overlapping]
        relation = self.rng.choice(shapes)(depth - 1, keyed)
        return relation if keyed or relation.kind == ROWS else sql(ROWS, "{}", relation, size=relation.size)

    def input(self, depth, keyed=False):
        return self.relation(self.rng.choice([0, depth]), keyed)

    def item(self, depth, keyed):
        """A table or subquery of a `from` clause, its alias, and the condition that a bare table needs."""
        alias = self.alias()
        if self.rng.random() < 0.3:
            table = self.table(keyed)
            return sql(CLAUSE, table.name, size=table.size), alias, self.in_force(table, f"{alias}.")
        return self.input(depth, keyed), alias, "true"

    def equality(self, left, right, column):
        own, new = Expressions(self.rng, left), f"{right}.{column}"
        return self.pick(
            *[lambda: sql(CLAUSE, f"{own.column(['id', 'ref'])} = {new}")] * 4,
            lambda: sql(CLAUSE, f"{new} = {{}}", own.number()),
            lambda: sql(CLAUSE, f"{own.column()} + {own.column()} = {new}"),
            lambda: sql(CLAUSE, f"{own.column()} is not distinct from {new}"),
        )

    def tables_joined(self, depth, keyed=False):
        """A `from` and `where` clause, and the expressions over it. If `keyed`, its first table's key stays one."""
        rng, (first, alias, where) = self.rng, self.item(depth, keyed)
        clause, aliases, size = sql(CLAUSE, f"{{}} {alias}", first), [alias], first.size
        for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3])):
            kinds = ["inner"] * 3 + ["left"] * 3 + ["semi", "anti", "cross"] + ([] if keyed else ["right", "full"] * 2)
            kind, looks_up = rng.choice(kinds), keyed or size * 10 > MOST_ROWS or rng.random() < 0.3
            item, alias, window = self.item(depth, looks_up)
            if size * item.size > MOST_ROWS * 10 and not looks_up:
                continue
            column = "id" if looks_up else rng.choice(["id", "ref", "n"])
            on, both = self.equality(aliases, alias, column), Expressions(rng, [*aliases, alias])
            if rng.random() < 0.1:
                on = sql(CLAUSE, "({} and {} or {} and {})", str(on), both.test(0), both.test(0), str(on))
            if not looks_up and size * item.size < MOST_ROWS and rng.random() < 0.3:
                on, size = both.test(), size * item.size // 2
            on = sql(CLAUSE, f"{{}} and {{}} and {window}", on, both.test() if rng.random() < 0.3 else "true")
            if kind == "cross":
                clause, where = (
                    sql(CLAUSE, f"{{}} cross join {{}} {alias}", clause, item),
                    sql(CLAUSE, "{} and {}", where, on),
                )
            else:
                clause = sql(CLAUSE, f"{{}} {kind} join {{}} {alias} on {{}}", clause, item, on)
            if kind not in ("semi", "anti"):
                aliases.append(alias)
                size = size if looks_up else size * max(1, item.size // 4)
                size += item.size if kind in ("right", "full") else 0
        values = Expressions(rng, aliases)
        test = self.pick(lambda: "true", lambda: "true", values.test, lambda: self.subquery_test(depth, values))
        return sql(CLAUSE, "from {} where {} and {}", clause, where, test, size=size), values

    def subquery(self, depth, outer):
        """A `from` and `where` clause that mostly reads the query around it, and the expressions over it."""
        alias, rng = self.alias(), self.rng
        own, both = Expressions(rng, [alias]), Expressions(rng, [alias, *outer.aliases])
        where = self.pick(
            *[lambda: sql(TEST, f"{own.column()} = {outer.column()}")] * 2,
            lambda: sql(TEST, f"{own.column()} = {outer.column()} and {{}}", both.test(0)),
            lambda: sql(TEST, f"{own.column()} < {outer.column()}"),
            lambda: sql(TEST, f"{alias}.id > {rng.choice([1, 5, 999])}"),
            own.test,
        )
        return sql(CLAUSE, f"from {{}} {alias} where {{}}", self.input(depth), where), own

    def scalar(self, depth, outer):
        rows, own = self.subquery(depth, outer)
        value = own.column()
        return self.pick(
            lambda: sql(NUMBER, f"(select {self.rng.choice(['min', 'max', 'sum', 'count'])}({value}) {{}})", rows),
            lambda: sql(NUMBER, "(select count(*) {})", rows),
            lambda: sql(NUMBER, f"(select {value} {{}} order by {own.column()} desc, {value} limit 1)", rows),
        )

    def subquery_test(self, depth, outer):
        (rows, own), negation = self.subquery(depth, outer), self.rng.choice(["", "not "])
        test = self.pick(
            lambda: sql(TEST, f"{negation}exists (select 1 {{}})", rows),
            lambda: sql(TEST, f"{outer.column()} {negation}in (select {own.column()} {{}})", rows),
            lambda: sql(TEST, f"{outer.column()} >= {{}}", self.scalar(depth, outer)),
        )
        return sql(TEST, "({} or {})", test, outer.test(0)) if self.rng.random() < 0.25 else test

    def third_column(self, depth, values):
        return self.pick(*[values.number] * 4, values.window, lambda: self.scalar(depth, values))

    def joined(self, depth, _):
        rows, values = self.tables_joined(depth)
        select = COLUMNS.replace("select", self.rng.choice(["select"] * 4 + ["select distinct"]))
        columns = values.number(), values.number(), self.third_column(depth, values), values.text()
        return sql(ROWS, f"({select} {{}})", *columns, rows, size=rows.size)

    def lookups(self, depth, _):
        rows, values = self.tables_joined(depth, keyed=True)
        columns = f"{values.aliases[0]}.id", values.number(), self.third_column(depth, values), values.text()
        return sql(KEYED, f"({COLUMNS} {{}})", *columns, rows, size=rows.size)

    def grouped(self, depth, keyed):
        (rows, values), rng = self.tables_joined(depth), self.rng
        key = sql(CLAUSE, f"coalesce({{}}, {rng.choice([-1, 0])})", values.number())
        additive = rng.random() < 0.5
        text = "'sum'" if additive else sql(CLAUSE, f"{rng.choice(['min', 'max'])}({{}})", values.text())
        having = sql(CLAUSE, " having {} > 1", values.aggregate()) if rng.random() < 0.2 else ""
        if keyed or rng.random() < 0.5:
            columns = key, values.aggregate(additive), values.aggregate(additive), text
            return sql(KEYED, f"({COLUMNS} {{}} group by 1{{}})", *columns, rows, having, size=min(rows.size, 30))
        columns = values.column(), values.column(), values.aggregate(additive), text
        return sql(ROWS, f"({COLUMNS} {{}} group by 1, 2{{}})", *columns, rows, having, size=rows.size)

    def summed(self, depth, _):
        """Sums and counts of mostly one table, which medal adjusts from the changed rows alone."""
        rows, values = self.input(depth), Expressions(self.rng, ["x"])
        columns = sql(CLAUSE, "coalesce({}, -1)", values.number()), values.aggregate(True), values.aggregate(True)
        return sql(KEYED, f"({COLUMNS} from {{}} x group by 1)", *columns, "'sum'", rows, size=min(rows.size, 30))

    def summed_lookup(self, depth, _):
        """Sums and counts over a join, either side of which may change."""
        rng, values = self.rng, Expressions(self.rng, ["f", "d"])
        facts, kind = self.input(0), rng.choice(["inner", "left", "left"])
        key = sql(CLAUSE, "coalesce({}, -1)", values.number()) if rng.random() < 0.8 else "0"
        text = f"({COLUMNS} from {{}} f {kind} join {{}} d on f.ref = d.id{'' if key == '0' else ' group by 1'})"
        columns = key, values.aggregate(True), values.aggregate(True), "'sum'"
        return sql(KEYED, text, *columns, facts, self.input(depth, True), size=min(facts.size, 30))

    def over_totals(self, depth, _):
        rows, values = self.input(depth), Expressions(self.rng, ["x"])
        key = f"coalesce({values.column()}, -1)"
        over = self.rng.choice(
            [
                f"sum(sum(x.n)) over (order by {key} rows between 2 preceding and current row)",
                "rank() over (order by count(*))",
            ]
        )
        text = f"({COLUMNS} from {{}} x group by {key})"
        return sql(KEYED, text, key, values.aggregate(True), over, "'sum'", rows, size=min(rows.size, 30))

    def running(self, depth, _):
        """Windows of which medal evaluates only the end of each partition."""
        rng, rows = self.rng, self.input(depth, True)
        order = rng.choice(["id", "id", "n, id", "id desc", "n desc, id"])

        def call():
            start = rng.choice(["unbounded preceding", "1 preceding", "3 preceding", "current row"])
            frame = f"rows between {start} and {rng.choice(['current row', 'current row', '2 following'])}"
            over = f"over (partition by {partition} order by {order}"
            return rng.choice(
                [
                    f"{rng.choice(['sum', 'max', 'count', 'first_value'])}(n) {over} {frame})",
                    f"{rng.choice(['lag', 'lead'])}(n, {rng.choice([1, 2])}) {over})",
                    f"{rng.choice(['row_number()', 'rank()', 'sum(n)'])} {over})",
                    f"sum(id) over (partition by {partition} order by {order.split(',')[0]} range between 2 preceding and current row)",
                ]
            )

        partition = rng.choice(["ref", "ref", "s", "s, ref"])
        return sql(
            KEYED, f"({COLUMNS} from {{}} w)", "id", rng.choice(["ref", call()]), call(), "s", rows, size=rows.size
        )

    def aged(self, depth, _):
        """Rows that change with the time alone."""
        rows, is_old = self.input(depth, True), f"x.{self.rng.choice(['id', 'ref', 'n'])} < day(@loaddatetime)"
        text = self.rng.choice(
            [
                f"(select id, ref, case when {is_old} then n end as n, s from {{}} x)",
                f"(select * from {{}} x where not {is_old})",
                (
                    f"(select coalesce(ref, -1) as id, count(*) filter (where {is_old}) as ref, "
                    f"sum(case when {is_old} then n end) as n, 'a' as s from {{}} x group by 1)"
                ),
            ]
        )
        return sql(KEYED, text, rows, size=rows.size)

    def in_span(self, depth, _):
        """Each row with the one of another table in whose span it lies."""
        rows, till = self.input(0, True), "lead(id, 1, 999) over (partition by ref order by id) as till"
        on = "r.ref = x.ref and r.id <= x.id and x.id < r.till"
        text = f"(select x.id, x.ref, r.n, r.s from {{}} x left join (select *, {till} from {{}} y) r on {on})"
        return sql(KEYED, text, rows, self.input(depth, True), size=rows.size)

    def overlapping(self, depth, _):
        """Each row with every span that holds it. Spans overlap, and may be empty or lack an end."""
        rng, left, right = self.rng, self.input(0), self.input(depth)
        point, (start, end) = rng.choice(["l.n", "l.ref", "l.id"]), rng.sample(["r.id", "r.ref", "r.n"], 2)
        within = rng.choice([f"{point} between {start} and {end}", f"{start} < {point} and {end} > {point}"])
        on = sql(CLAUSE, f"{within}{rng.choice(['', ' and l.s = r.s'])} and {{}}", Expressions(rng, "lr").test(0))
        text = f"(select l.id, r.id as ref, r.n, l.s from {{}} l {rng.choice(['inner', 'left'])} join {{}} r on {{}})"
        return sql(ROWS, text, left, right, on, size=left.size * max(1, right.size // 4))

    def total(self, depth, _):
        rows, values = self.tables_joined(depth)
        columns = values.constant(), values.aggregate(), values.aggregate(), f"max({values.column(['s'])})"
        return sql(KEYED, f"({COLUMNS} {{}})", *columns, rows, size=1)

    def subtotals(self, depth, _):
        rows, values = self.tables_joined(depth)
        a, b = values.column(["id", "n"]), values.column(["ref"])
        sets = self.rng.choice([f"rollup({a}, {b})", f"cube({a}, {b})", f"grouping sets (({a}), ({b}), ({a}), ())"])
        columns = a, b, values.aggregate(), f"cast(grouping({a}) as string)"
        # The engines differ on whether no rows have a grand total.
        text = f"({COLUMNS} {{}} group by {sets} having count(*) > 0)"
        return sql(ROWS, text, *columns, rows, size=rows.size * 2)

    def latest(self, depth, _):
        rows, key = self.input(depth), self.rng.choice(["id", "ref"])
        numbered = f"row_number() over (partition by {key} order by n desc, s, id, ref) as place"
        columns = "id, ref" if key == "id" else "ref as id, id as ref"
        text = (
            f"(select {columns}, n, s from (select *, {numbered} from {{}} x) y where place = 1 and {key} is not null)"
        )
        return sql(KEYED, text, rows, size=min(rows.size, 30))

    def windowed(self, depth, keyed):
        rows, values = self.input(depth, keyed), Expressions(self.rng, ["w"])
        columns = "w.id", self.pick(values.window, values.number), values.window("w.id, w.ref, w.n, w.s"), "w.s"
        return sql(rows.kind, f"({COLUMNS} from {{}} w)", *columns, rows, size=rows.size)

    def matched(self, depth, _):
        left, right, values = self.input(depth, True), self.input(depth, True), Expressions(self.rng, ["l", "r"])
        key, on = self.rng.choice([("coalesce(l.id, r.id)", "on l.id = r.id"), ("id", "using (id)")])
        columns = key, values.column(["ref", "n"]), "coalesce(r.n, l.n)", values.column(["s"])
        text = f"({COLUMNS} from {{}} l full join {{}} r {on})"
        return sql(KEYED, text, *columns, left, right, size=left.size + right.size)

    def halves(self, depth, _):
        left, right = self.input(depth, True), self.input(depth, True)
        text = "(select id * 2 as id, ref, n, s from {} l union all select id * 2 + 1, n, ref, s from {} r)"
        return sql(KEYED, text, left, right, size=left.size + right.size)

    def set_operation(self, depth, _):
        operator = self.rng.choice(["union all"] * 3 + ["union", "intersect", "intersect all", "except", "except all"])
        columns = self.rng.choice(["*", "ref as id, n as ref, 1 as n, 'a' as s"])
        left, right = self.input(depth), self.input(depth)
        text = f"(select {columns} from {{}} l {operator} select {columns} from {{}} r)"
        return sql(ROWS, text, left, right, size=left.size + right.size)

    def first_rows(self, depth, keyed):
        rows, rng = self.input(depth, keyed), self.rng
        limit = f"limit {rng.choice([0, 2, 5, 5, 9])}{rng.choice(['', '', ' offset 2'])}"
        limit = limit if rng.random() < 0.9 else "offset 2"
        order = rng.choice(["n desc, id, ref, s", "id, ref, n, s"])
        return sql(rows.kind, f"(select * from {{}} x order by {order} {limit})", rows, size=rows.size)

    def repeated(self, depth, keyed):
        rows = self.input(depth, keyed)
        step = f"(select id, {self.rng.choice(['ref, n + 1 as n', 'n as ref, ref as n'])}, s from {{}})"
        return sql(rows.kind, step, sql(rows.kind, step, rows), size=rows.size)

    def guarded(self, depth, keyed):
        rows = self.input(depth, keyed)
        text = "(select id, ref, pmod(12, ref + n - n) as n, 'a' as s from {} x where ref <> 0)"
        return sql(rows.kind, text, rows, size=rows.size)

    def exploded(self, depth, _):
        rows = self.input(depth)
        return sql(ROWS, "(select id, ref, explode(array(n, ref, 1)) as n, s from {} x)", rows, size=rows.size * 3)

    def shared(self, depth, _):
        rows, name = self.input(depth, True), self.alias()
        both = f"select a.id, b.ref, a.n + b.n as n, b.s from {name} a left join {name} b on a.ref = b.id"
        return sql(ROWS, f"(with {name} as {{}} {both})", rows, size=rows.size)
