"""A random collection, and the paths and values for requests about it.

Blind guesses would seldom match, so most paths and operands are taken from the documents.
"""

from tests.compat.generators import values


def places(value, parts=()):
    """Yield everything inside a value, each with its path. A position is an int, a name a str."""
    if isinstance(value, dict | list):
        for part, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*parts, part), child
            yield from places(child, (*parts, part))


def dotted(parts):
    return ".".join(map(str, parts))


class Draw:
    def __init__(self, random):
        self.random = random
        self.pick = random.choice
        chosen = sorted(random.sample(range(len(values.IDS)), random.randint(3, 8)))
        self.documents = [{"_id": values.IDS[index]} | self._fields() for index in chosen]
        self._places = [
            place
            for document in self.documents
            for place in places(document)
            if place[0] != ("_id",) or self.chance(0.3)
        ]

    def chance(self, probability):
        return self.random.random() < probability

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def several(self, make, least=1, most=3):
        """Return a list of `make()`, more often short than long."""
        count = min(self.random.randint(least, most + 1), self.random.randint(least, most))
        return [make() for _ in range(count)]

    def name(self):
        return self.pick(values.RARE_NAMES if self.chance(0.05) else values.NAMES)

    def number(self):
        return self.pick(values.EDGE_NUMBERS if self.chance(0.3) else values.SMALL_NUMBERS)

    def scalar(self):
        if self.chance(0.5):
            return self.number()
        return self.pick(self.pick([values.STRINGS, values.OTHERS, [None, None, True, False]]))

    def value(self, depth=2):
        if depth == 0 or self.chance(0.45):
            return self.scalar()
        return self.array(depth) if self.chance(0.6) else self.subdocument(depth)

    def array(self, depth=2):
        element = self.pick(
            [self.number, lambda: self.subdocument(depth), lambda: self.value(depth - 1)]
        )
        return [] if self.chance(0.1) else self.several(element, 1, 4)

    def subdocument(self, depth=2):
        if self.chance(0.07):
            return {}
        return dict(self.several(lambda: (self.name(), self.value(depth - 1))))

    def place(self, kind=object):
        """Return the exact path of some stored value, of this kind if possible, and the value."""
        fitting = [place for place in self._places if isinstance(place[1], kind)]
        if fitting and self.chance(0.9):
            return self.pick(fitting)
        return tuple(self.several(self.name)), self.value()

    def outer_array(self):
        """Return the place of an array that `$` can index: one with elements, and in no other."""
        for _ in range(4):
            parts, array = self.place(list)
            if isinstance(array, list) and array and all(isinstance(part, str) for part in parts):
                break
        return parts, array

    def inside(self, array):
        """Return a place within an array: its path from there, and the value."""
        return self.pick(list(places(array)) or [((0,), None)])

    def path(self, kind=object):
        return self.blur(self.place(kind)[0])

    def blur(self, parts):
        """Spell a path as a query might: mostly without positions, sometimes going too far."""
        parts = [part for part in parts if isinstance(part, str) or self.chance(0.3)]
        return dotted([*parts, self.name()] if self.chance(0.1) else parts)

    def like(self, value):
        """Return an operand that has a fair chance of being equal to a value, or to its element."""
        if isinstance(value, list) and value and self.chance(0.6):
            return self.pick(value)
        if self.chance(0.6):
            return value
        return None if self.chance(0.2) else self.value(1)

    def spoil(self, operand):
        """Return the operand, or now and then anything at all, to compare what is refused."""
        return self.value(1) if self.chance(0.03) else operand

    def _fields(self):
        fields = dict(self.several(lambda: (self.name(), self.value(3)), 2, 4))
        fields.pop("_id", None)
        return fields
