"""SQL as a tree of typed pieces, so that a failing query can be cut down piece by piece."""

from dataclasses import dataclass, replace

# A relation has the columns id, ref, n and s. In a keyed one, `id` is unique and never null.
ROWS, KEYED, TEST, NUMBER, TEXT, CLAUSE = "rows", "keyed", "test", "number", "text", "clause"
CONSTANTS = {TEST: "true", NUMBER: "1", TEXT: "'a'"}


@dataclass(frozen=True)
class Sql:
    kind: str
    parts: tuple
    size: int = 0  # For a relation, about the most rows that it can have.

    def __str__(self):
        return "".join(map(str, self.parts))

    def descendants(self):
        for part in self.parts:
            if isinstance(part, Sql):
                yield part
                yield from part.descendants()

    def simpler(self):
        """Each tree that has one piece replaced by a part of it, or by a constant. Some are not valid SQL."""
        fitting = {self.kind, KEYED} if self.kind == ROWS else {self.kind} - {CLAUSE}
        yield from (replace(inner, kind=self.kind) for inner in self.descendants() if inner.kind in fitting)
        if self.kind in CONSTANTS and len(self.parts) > 1:
            yield sql(self.kind, CONSTANTS[self.kind])
        for place, part in enumerate(self.parts):
            for other in part.simpler() if isinstance(part, Sql) else ():
                yield replace(self, parts=(*self.parts[:place], other, *self.parts[place + 1 :]))


def sql(kind, template, *pieces, size=0):
    """Each `{}` in the template stands for the next piece."""
    first, *rest = template.split("{}")
    parts = [first] + [part for pair in zip(pieces, rest, strict=True) for part in pair]
    return Sql(kind, tuple(parts), size)
