"""Generated statements, which have one answer.

Where the dialects differ, a statement has both spellings, as `«Lodestore's¦SQLite's»`. Each such place is
a difference that the docs list, or else has a comment.
"""

import re
from itertools import count

from tests.compat.sql.tables import COLUMNS, DATES, TABLES, WORDS

KINDS = ("int", "int", "int", "text", "text", "real", "bool", "date", "any")
#: In a form, each `{kind}` stands for an expression of that kind.
_FORMS = {
    "int": [
        *(f"({{int}} {it} {{int}})" for it in "+-*/%"),
        "(- {int})", "abs({int})", "length({text})", "instr({text}, {text})",
        "«sign({int})¦max(-1, min(1, {0}))»", "CAST({real} AS INTEGER)", "CAST({bool} AS INTEGER)",
        "CAST(CAST({int} AS TEXT) AS INTEGER)",
        "«EXTRACT(YEAR FROM {date})¦CAST(strftime('%Y', {0}) AS INTEGER)»",
        "«date_part('dow', {date})¦CAST(strftime('%w', {0}) AS INTEGER)»",
        "«date_diff('day', {date}, {date})¦CAST(julianday({1}) - julianday({0}) AS INTEGER)»",
    ],
    "real": [
        "({real} + {int})", "({real} - {real})", "({int} * {real})", "({real} / 2)", "({real} / 0)",
        "abs({real})", "round({real})", "CAST({int} AS REAL)",
    ],
    "text": [
        "({text} || {text})", "({text} || {int})", "trim({text})", "ltrim({text}, {text})",
        "rtrim({text}, 'a')", "substr({text}, {int})", "substr({text}, {int}, {int})",
        "«upper({text})¦replace(upper({0}), 'é', 'É')»", "«lower({text})¦replace(lower({0}), 'É', 'é')»",
        "replace({text}, 'a', {text})", "CAST({int} AS TEXT)", "strftime('%m/%d', {date})",
    ],
    "date": [
        "«({date} + INTERVAL '3' DAY)¦date({0}, '+3 days')»",
        "«date_trunc('month', {date})¦date({0}, 'start of month')»",
    ],
    "bool": [
        "({bool} AND {bool})", "({bool} OR {bool})", "(NOT {bool})", "({bool} IS TRUE)",
        "({bool} IS NOT FALSE)", "({text} LIKE {text})",
    ],
    "any": [],
}  # fmt: skip
_SHARED_FORMS = [
    "coalesce({X}, {X})", "nullif({X}, {X})", "iif({bool}, {X}, {X})", "CASE WHEN {bool} THEN {X} END",
    "CASE {int} WHEN {int} THEN {X} WHEN {int} THEN {X} ELSE {X} END",
]  # fmt: skip
_PATTERNS = ("'a%'", "'%b%'", "'_'", "'%'", "'a_c'", "'%a'", "'a!%' ESCAPE '!'", "'%b%c'", "'B'")


def spelt(statement, side):
    """Return Lodestore's text for the side 1, and SQLite's for the side 2."""
    while "«" in statement:
        statement = re.sub("«([^«¦»]*)¦([^«¦»]*)»", lambda found: found[side], statement)
    return statement


class Generator:
    """Makes one statement. A *scope* is a list of the columns that can be read, each with its kind."""

    def __init__(self, chance):
        self.chance, self.pick = chance, chance.choice
        self.parameters, self._names, self._named = {}, count(), {}

    def statement(self):
        """Return a statement, and whether the order of its rows is fixed."""
        if self._may(0.03):
            return self._write(), False
        heads = []
        while self._may(0.12):
            name, kinds = f"w{next(self._names)}", self._kinds()
            heads.append(f"{name} AS ({self.query(kinds, [], 1)})")
            self._named[name] = kinds
        query = self.query(self._kinds(), [], 2)
        is_ordered = query.endswith("/*ordered*/")
        return (f"WITH {', '.join(heads)} {query}" if heads else query), is_ordered

    def query(self, kinds, outer, depth):
        query = self._select(kinds, outer, depth)
        if depth and self._may(0.12):
            for operator in self.chance.choices(
                ["UNION", "UNION ALL", "INTERSECT", "EXCEPT"], k=self.pick([1, 2])
            ):
                other = self._select(kinds, outer, depth - 1)
                query = f"«({query})¦{query}» {operator} {other}"
        if not self._may(0.35):
            return query
        places = self.chance.sample(range(1, len(kinds) + 1), len(kinds))
        query += " ORDER BY " + ", ".join(self._key(self.pick([it, f"c{it - 1}"])) for it in places)
        if self._may(0.6):
            query += f" LIMIT {self._constant(self.pick([0, 1, 2, 3, 5, 9]))}"
            query += f" OFFSET {self.pick([0, 1, 3])}" * self._may(0.4)
        return f"{query} /*ordered*/"

    def value(self, kind, scope, depth=2):
        columns = [name for name, it in scope if it == kind]
        if kind == "bool" and depth and self._may(0.7):
            return self._test(scope, depth)
        if not depth or self._may(0.55):
            return self.pick(columns) if columns and self._may(0.8) else self._literal(kind)
        if depth > 1 and self._may(0.1):
            return self._scalar(kind, scope)
        operands = []

        def operand(found):
            if found[1].isdigit():
                return operands[int(found[1])]
            operands.append(self.value(found[1].replace("X", kind), scope, depth - 1))
            return operands[-1]

        return re.sub(r"\{(\w+)\}", operand, self.pick(_FORMS[kind] + _SHARED_FORMS))

    def _may(self, share):
        return self.chance.random() < share

    def _kinds(self):
        return self.chance.choices(KINDS, k=self.pick([1, 2, 2, 3, 4]))

    def _key(self, value):
        nulls = self.pick(["", "", "", " NULLS FIRST", " NULLS LAST"])
        return f"{value}{self.pick(['', ' DESC'])}{nulls}"

    def _constant(self, value):
        if self._may(0.25):
            self.parameters[name := f"p{len(self.parameters)}"] = value
            return f":{name}"
        return "'{}'".format(value.replace("'", "''")) if isinstance(value, str) else str(value)

    def _literal(self, kind):
        if self._may(0.05):
            return "NULL"
        if kind == "date":
            return f"«DATE ¦»'{self.pick(DATES)}'"
        choices = {
            "int": range(-2, 5),
            "real": (-0.5, 0.0, 1.0, 1.25),
            "text": WORDS,
            "bool": (True, False),
        }
        return self._constant(self.pick(choices.get(kind, (1, 2, "a", "1"))))

    def _test(self, scope, depth):
        kind = self.pick(KINDS)
        left, right = (self.value(kind, scope, self.pick([0, 0, depth - 1])) for _ in "lr")
        right, negation = self.pick([right, self._literal(kind)]), self.pick(["", "", "NOT "])
        match self.pick(
            ["=", "=", "<", "<", "null", "list", "between", "like", "same", "in", "exists"]
        ):
            case "<" if kind == "any":
                test = f"({left} {self.pick(['<', '>='])} 1)"
                return f"«{test}¦iif(typeof({left}) = 'integer', {test}, NULL)»"
            case "<":
                return f"({left} {self.pick(['<', '<=', '>', '>='])} {right})"
            case "between" if kind != "any":
                return f"({left} {negation}BETWEEN {right} AND {self._literal(kind)})"
            case "null":
                return f"({left} IS {negation}NULL)"
            case "list":
                listed = [right, *(self._literal(kind) for _ in range(self.pick([0, 1, 3])))]
                return f"({left} {negation}IN ({', '.join(listed)}))"
            case "like":
                return f"({self.value('text', scope, depth - 1)} {negation}LIKE {self.pick(_PATTERNS)})"
            case "same":
                return f"({left} IS {negation}DISTINCT FROM {right})"
            case "in" if depth > 1:
                return f"({left} {negation}IN ({self.query([kind], scope, 0)}))"
            case "exists" if depth > 1:
                return f"({negation}EXISTS ({self._select(['int'], scope, 0)}))"
        return f"({left} {self.pick(['=', '=', '<>'])} {right})"

    def _scalar(self, kind, outer):
        tables, scope, where = self._from(outer, 0)
        return f"(SELECT {self._aggregate(kind, scope)} FROM {tables}{where})"

    def _aggregate(self, kind, scope, over=""):
        def call(name, of):
            distinct = "DISTINCT " * (not over and of != "*" and self._may(0.2))
            value = of if of == "*" else self.value(of, scope, 1)
            if not self._may(0.1):
                return f"{name}({distinct}{value}){over}"
            test = self.value("bool", scope, 1)
            filtered = f"{name}({distinct}{value}) FILTER (WHERE {test})"
            if over and of != "*":  # SQLite 3.40 overlooks the filter of a min or max that slides.
                return f"«{filtered}¦{name}(iif({test}, {value}, NULL))»{over}"
            return filtered + over

        if kind == "int" and self._may(0.5):
            return call("count", self.pick(["*", "*", *KINDS]))
        if kind == "real" and self._may(0.4):  # The result is cut, so that sums of it are exact.
            return f"(CAST({call('avg', self.pick(['int', 'real']))} * 16 AS INTEGER) / 16.0)"
        if kind == "int" and not over and self._may(0.1):
            return f"length(group_concat({self.value('text', scope, 1)} || '.', ', '))"
        return call(self.pick(["min", "max", *["sum"] * 2 * (kind in ("int", "real"))]), kind)

    def _window(self, kind, scope):
        columns = [name for name, _ in scope]
        partition = f"PARTITION BY {self.pick(columns)} " * self._may(0.6)
        by, by_kind = self.pick(scope)
        order = f"{partition}ORDER BY {self._key(by)}"
        total = f"{order}, {', '.join(columns)}"
        bounds = ["UNBOUNDED PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING"]
        bounds += ["3 FOLLOWING", "UNBOUNDED FOLLOWING"]
        frame = "BETWEEN {} AND {}".format(
            *(bounds[it] for it in sorted(self.chance.sample(range(7), 2)))
        )
        value = self.value(kind, scope, 1)
        if kind == "int" and self._may(0.4):
            forms = [f"row_number() OVER ({total})", f"ntile(3) OVER ({total})"]
            return self.pick([*forms, f"rank() OVER ({order})", f"dense_rank() OVER ({order})"])
        if kind == "real" and self._may(0.3):
            share = self.pick(["percent_rank", "cume_dist"])
            return f"(CAST({share}() OVER ({order}) * 16 AS INTEGER) / 16.0)"
        if self._may(0.35):
            shifts = [f"lag({value})", f"lead({value}, 2, {self._literal(kind)})"]
            picks = [f"first_value({value})", f"last_value({value})", f"nth_value({value}, 2)"]
            return self.pick(
                [f"{it} OVER ({total})" for it in shifts + picks]
                + [f"{it} OVER ({total} ROWS {frame})" for it in picks]
            )
        windows = [partition, order, f"{total} ROWS {frame}", f"{order} GROUPS {frame}"]
        windows += [f"{order} RANGE {frame}"] * (by_kind in ("int", "real"))
        return self._aggregate(kind, scope, f" OVER ({self.pick(windows)})")

    def _source(self, earlier, depth):
        alias = f"x{next(self._names)}"
        if earlier and self._may(0.15):
            array = f"{self.pick(earlier)}.tags"
            source = (
                f"«UNNEST({array}) WITH ORDINALITY AS {alias}(value, n)¦json_each({array}) {alias}»"
            )
            return source, [(f"{alias}.value", "int"), (f"«{alias}.n¦({alias}.key + 1)»", "int")]
        if self._named and self._may(0.4):
            name, kinds = self.pick(list(self._named.items()))
        elif depth and self._may(0.2):
            name = f"({self.query(kinds := self._kinds(), [], depth - 1)})"
        else:
            earlier.append(alias)
            return f"{self.pick(TABLES)} {alias}", [
                (f"{alias}.{name}", it) for name, it in COLUMNS.items()
            ]
        return f"{name} {alias}", [(f"{alias}.c{n}", kind) for n, kind in enumerate(kinds)]

    def _link(self, one, other):
        name, kind = self.pick(one)
        partner = self.pick([it for it, its in other if its == kind] or ["NULL"])
        return f"{name} {'=' if kind == 'any' else self.pick(['=', '=', '=', '=', '<', '>='])} {partner}"

    def _from(self, outer, depth):
        """Return the tables of a query, its own columns, and its WHERE."""
        earlier, conditions = [], []
        tables, scope = self._source(earlier, depth)
        for _ in range(self.pick([0, 0, 0, 1, 1, 2] if depth else [0, 0, 0, 0, 1])):
            source, columns = self._source(earlier, depth)
            link, kind = (
                self._link(columns, scope),
                self.pick(["", "", "LEFT ", "LEFT ", "CROSS ", ","]),
            )
            scope = scope + columns
            if kind in ("CROSS ", ","):
                tables += f", {source}" if kind == "," else f" CROSS JOIN {source}"
                conditions += [link] * self._may(0.8)
            else:
                other = f" {self.pick(['AND', 'AND', 'OR'])} {self.value('bool', scope + outer, 1)}"
                tables += f" {kind}JOIN {source} ON {link}{other * self._may(0.4)}"
        if outer and self._may(0.7):
            conditions.append(self._link(scope, outer))
        for _ in range(self.pick([0, 1, 1, 2] if not conditions else [0, 0, 1])):
            conditions.append(
                self.value("bool", scope + outer, 2 if depth or self._may(0.1) else 1)
            )
        return tables, scope, f" WHERE {' AND '.join(conditions)}" if conditions else ""

    def _select(self, kinds, outer, depth):
        tables, scope, ending = self._from(outer, depth)
        nesting = 2 if depth else 1
        if self._may(0.3):
            keys = self.chance.sample(scope, min(len(scope), self.pick([0, 1, 1, 2])))
            if self._may(0.2) and (numbers := [name for name, kind in scope if kind == "int"]):
                keys.append((f"({self.pick(numbers)} % 2)", "int"))
            totals = [(self._aggregate(kind, scope), kind) for kind in kinds]
            values = [self.value(kind, keys + totals, 1) for kind in kinds[1:]]
            values, scope = [totals[0][0], *values], keys + totals
            ending += f" GROUP BY {', '.join(name for name, _ in keys)}" if keys else ""
            ending += f" HAVING {self.value('bool', scope, 1)}" if keys and self._may(0.3) else ""
        else:
            values = [self.value(kind, scope + outer, nesting) for kind in kinds]
        if len(kinds) > 1 and self._may(0.2):
            values[-1] = self._window(kinds[-1], scope)
        listed = ", ".join(f"{value} AS c{n}" for n, value in enumerate(values))
        return f"SELECT {'DISTINCT ' * self._may(0.15)}{listed} FROM {tables}{ending}"

    def _write(self):
        table, other = self.chance.sample(TABLES, 2)
        scope = list(COLUMNS.items())
        where = self.pick([self.value("bool", scope, 1), f"a IN (SELECT o.b FROM {other} o)"])
        number, text = (
            f"{self.value('int', scope, 1)} % 5",
            f"substr({self.value('text', scope, 1)}, 1, 4)",
        )
        values = f"{self._literal('int')}, {self._literal('text')}"
        first = f"(SELECT coalesce(max(_id), 0) + 1 FROM {table})"
        return self.pick([
            f"UPDATE {table} SET a = {number}, s = {text}, b = a WHERE {where}",
            f"DELETE FROM {table} WHERE {where} AND _id % 3 = 0",
            f"INSERT INTO {table} (_id, a, s) VALUES ({first}, {values})",
            f"INSERT INTO {table} (_id, b, u) SELECT {first}, a, u FROM {other} ORDER BY _id LIMIT 1",
        ])  # fmt: skip
