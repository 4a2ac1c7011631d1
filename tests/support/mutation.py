"""Spoiling JSON values and bytes at random, to make bad requests out of good ones."""

import faulthandler
import itertools
import os
import sys
import time

_HANG_SECONDS = 60

JUNK = [
    None,
    True,
    0,
    -1,
    2**63 - 1,
    -(2**63),
    1e308,
    0.5,
    "",
    "$",
    "$$",
    "$v",
    "a.",
    "0",
    "\0",
    "x" * 600,
]
JUNK += [
    [],
    [[]],
    [None, None],
    {},
    {"": 1},
    {"$": 1},
    {"$eq": []},
    {"$numberDouble": "NaN"},
    {"$minKey": 1},
]
JUNK += [
    {"$numberDecimal": "Infinity"},
    {"$date": -(2**63)},
    {"$near": [0, 0]},
    {"$expr": "$$ROOT"},
]
NAMES = [
    "",
    "_id",
    "v",
    "w",
    "cidr",
    "position",
    "region",
    "inner.net",
    "$and",
    "$not",
    "$expr",
    "$each",
    "$[]",
]


def rounds(count):
    """Yield `count` numbers, or numbers for LODESTORE_FUZZ_SECONDS. A round that hangs ends the test."""
    deadline = time.monotonic() + float(os.environ.get("LODESTORE_FUZZ_SECONDS", 0))
    try:
        for number in itertools.count():
            if number >= count and time.monotonic() > deadline:
                print(f"\n{number:,} rounds")
                return
            faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True, file=sys.__stderr__)
            yield number
    finally:
        faulthandler.cancel_dump_traceback_later()


def mutated(value, dice):
    """Return a value with one part replaced, renamed or removed."""
    if not value or not isinstance(value, dict | list) or dice.random() < 0.15:
        return dice.choice(JUNK)
    items = list(value.items() if isinstance(value, dict) else enumerate(value))
    at, choice = dice.randrange(len(items)), dice.random()
    name, child = items[at]
    items[at : at + 1] = (
        []
        if choice < 0.05
        else [(dice.choice(NAMES), child) if choice < 0.25 else (name, mutated(child, dice))]
    )
    return dict(items) if isinstance(value, dict) else [child for _, child in items]


def garbled(data, dice):
    data = bytearray(data)
    for _ in range(dice.randint(1, 3)):
        at = dice.randrange(len(data) + 1)
        data[at : at + dice.choice([0, 1, 1, 5, 10_000])] = dice.choice(
            [b"", dice.randbytes(1), *(bytes([c]) for c in b'",;\n\0{[-9#.')]
        )
    return bytes(data)
