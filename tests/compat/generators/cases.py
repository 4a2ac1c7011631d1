"""A case is one request about one small collection, and depends on no other case."""

import math
from random import Random
from typing import NamedTuple

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.compat.generators import expressions, pipelines, reads, writes
from tests.compat.generators.draw import Draw

CASES_PER_COLLECTION = 50

#: Each kind of case, as its route and the maker of its body, with how often it comes up.
KINDS = {
    ("find", reads.filtered): 30,
    ("find", reads.sorted_page): 10,
    ("find", reads.projected): 9,
    ("find", reads.projected_by_position): 4,
    ("count", reads.filtered): 4,
    ("distinct", reads.distinct): 5,
    ("update", writes.update): 10,
    ("update", writes.update_one_document): 10,
    ("update", writes.update_by_position): 4,
    ("update", writes.update_elements): 5,
    ("update", writes.replace): 2,
    ("update", writes.upsert): 5,
    ("delete", writes.delete): 2,
    ("aggregate", pipelines.reshaped): 6,
    ("aggregate", pipelines.unwound): 2,
    ("aggregate", pipelines.grouped): 5,
    ("aggregate", pipelines.joined): 3,
    ("aggregate", pipelines.faceted): 1,
    ("aggregate", expressions.projected): 12,
    ("find", expressions.filtered): 2,
    ("update", expressions.updated): 2,
}


class Case(NamedTuple):
    documents: list
    route: str
    body: dict
    kind: str = ""

    @property
    def writes(self):
        return self.route in ("update", "delete")


def seeds(count, from_seed):
    """Return a seed for each collection that it takes to make `count` cases.

    Hypothesis draws only these: to draw every value would cost more than asking both servers.
    """
    drawn = []

    @seed(from_seed)
    @settings(max_examples=math.ceil(count / CASES_PER_COLLECTION), database=None, deadline=None)
    @given(st.binary(min_size=8, max_size=8))
    def collect(value):
        drawn.append(value)

    collect()
    return drawn


def generate(seeds):
    for draw in map(Draw, map(Random, seeds)):
        for _ in range(CASES_PER_COLLECTION):
            route, make_body = draw.weighted(KINDS)
            kind = f"{make_body.__module__.rpartition('.')[2]}.{make_body.__name__}"
            yield Case(draw.documents, route, make_body(draw), f"{route}: {kind}")
