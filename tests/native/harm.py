"""Damaging the arguments of kernels. LODESTORE_FUZZ multiplies the cases."""

import os
import random

import httptools

from native import kernels
from native.kernels import Predicate, Top, Word
from schemas.errors import Problem

ROUNDS = 300 * int(os.environ.get("LODESTORE_FUZZ", 1))
#: A panic is a BaseException, and so is none of these.
REFUSALS = (
    ValueError,
    TypeError,
    OverflowError,
    Problem,
    IndexError,
    kernels.Refused,
    httptools.HttpParserError,
)
EDGES = [0, 1, -1, 7, 255, 2**16, 2**31, 2**32, 2**63 - 1, 2**64 - 1, 2**128]
NETWORK = kernels.read_network("10.0.1.0/24")


class Harm:
    """Call it on a valid argument. A third of the time, it damages it."""

    def __init__(self, seed):
        self.dice = random.Random(seed)

    def __call__(self, value):
        return self.always(value) if self.dice.random() < 0.33 else value

    def always(self, value):
        dice = self.dice
        match value:
            case bytes() if dice.random() < 0.2 or not value:
                return dice.randbytes(dice.randrange(2 * len(value) + 9))
            case bytes():
                at = dice.randrange(len(value))
                changed = value[:at] + bytes([dice.choice([0, 255, value[at] ^ 1])])
                return changed + value[dice.choice([at, at + 1, at + 1, len(value)]) :]
            case str():
                return self.always(value.encode()).decode(errors="surrogateescape")
            case float():
                return dice.choice([float("nan"), float("inf"), -0.0, 1e308])
            case int():
                return dice.choice([*EDGES, value + 1, value - 1])
            case list() | tuple():
                return type(value)(self(item) for item in value if dice.random() < 0.9)
            case dict():
                return {name: self(item) for name, item in value.items() if dice.random() < 0.9}
        return None


def word(harm):
    encoding = harm.dice.choice(["signed", "unsigned", "float", "bytes"])
    return Word.bit(harm(770)) if harm.dice.random() < 0.1 else Word(harm(64), harm(8), encoding)


def predicate(harm):
    operand = harm(harm.dice.choice([1, 1.5, bytes(8)]))
    makers = [
        lambda: Predicate.compare(word(harm), harm("$gte"), operand),
        lambda: Predicate.among([word(harm)], harm([[operand], [operand]])),
        lambda: Predicate.remainder(word(harm), harm(-1), harm(0)),
        lambda: Predicate.any_bit(word(harm), harm(5), True),
        lambda: Predicate.contains(Word(harm(8), harm(18), "bytes"), NETWORK),
        lambda: Predicate.symbol(Word(harm(36), harm(4), "unsigned"), bool),
        lambda: Predicate.any_of([~Predicate.constant(True), Predicate.all_of([predicate(harm)])]),
    ]
    return harm.dice.choice(makers)()


def top(harm):
    if harm.dice.random() < 0.5:
        return Top.by_value(word(harm), harm(772), harm(1.0), harm(0.0), harm(3))
    point = word(harm), word(harm)
    return Top.by_distance(point, harm((1.0, 2.0)), harm(6e6), harm(0.0), harm(3), harm(1.0))
