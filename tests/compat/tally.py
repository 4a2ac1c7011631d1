"""How much a run really tried. Two sides that refuse everything, or find nothing, also agree."""

from collections import Counter, defaultdict

from tests.compat.answers import has_effect
from tests.compat.generators.draw import places


class Tally:
    def __init__(self):
        #: By kind of case, how many were "refused", came to "nothing", or had an "effect".
        self.kinds = defaultdict(Counter)
        #: The operators of the cases that had an effect.
        self.operators = set()

    def add(self, case, answer):
        if has_effect(case, answer):
            self.kinds[case.kind]["effect"] += 1
            self.operators.update(parts[-1] for parts, _ in places(case.body))
        else:
            self.kinds[case.kind]["refused" if "refused" in answer else "nothing"] += 1

    def merge(self, other):
        for kind, counts in other.kinds.items():
            self.kinds[kind] += counts
        self.operators |= other.operators

    def least_effect(self):
        """Return the share of cases with an effect, in the kind where it is lowest."""
        return min(counts["effect"] / counts.total() for counts in self.kinds.values())

    def __str__(self):
        rows = [*sorted(self.kinds.items()), ("all", sum(self.kinds.values(), Counter()))]
        return "\n".join(
            f"{kind:36} {counts.total():7,} cases, {counts['effect'] / counts.total():4.0%} with "
            f"an effect, {counts['refused'] / counts.total():4.0%} refused"
            for kind, counts in rows
        )
