"""The model given to Porcupine allows what a linearizable store may do, and no more."""

import pytest

from tests.app.cluster.support.porcupine import verdict

pytestmark = pytest.mark.cluster


def during(call, end, outcome="done", **parts):
    return {"call": call, "return": end, "outcome": outcome, **parts}


WRITE = during(1, 4, write={0: 1})
UNKNOWN = during(1, 4, "unknown", write={0: 1})
SWAP = {"expect": {0: 0}, "write": {0: 2}}

ALLOWED = {
    "an old value during a write": [WRITE, during(2, 3, saw={0: 0})],
    "an unknown write that never lands": [UNKNOWN, during(5, 6, saw={0: 0})],
    "one that lands late": [UNKNOWN, during(5, 6, saw={0: 0}), during(7, 8, saw={0: 1})],
    "a swap that lost": [WRITE, during(2, 3, "refused", **SWAP)],
    "groups apart": [WRITE, during(5, 6, group=1, saw={0: 0})],
}
FORBIDDEN = {
    "a stale read": [WRITE, during(5, 6, saw={0: 0})],
    "an invented value": [during(1, 2, saw={0: 1})],
    "a write undone": [UNKNOWN, during(5, 6, saw={0: 1}), during(7, 8, saw={0: 0})],
    "two winners of a swap": [during(1, 3, **SWAP), during(2, 4, **SWAP)],
    "a swap refused for nothing": [during(1, 2, "refused", **SWAP)],
    "half a transaction": [during(1, 4, write={0: 1, 1: 2}), during(2, 3, saw={0: 1, 1: 0})],
    "write skew": [during(1, 3, saw={0: 0}, write={1: 1}), during(2, 4, saw={1: 0}, write={0: 2})],
}


@pytest.mark.parametrize("name", ALLOWED)
def test_the_model_allows(name):
    assert verdict(ALLOWED[name]) == "Ok"


@pytest.mark.parametrize("name", FORBIDDEN)
def test_the_model_forbids(name):
    assert verdict(FORBIDDEN[name]) == "Illegal"
