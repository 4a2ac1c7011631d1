"""This module generates the Yahoo! Cloud Serving Benchmark's records, each from its number."""

from base64 import b64encode
from hashlib import shake_128

from loadtests.data.generated import Record

FIELDS = tuple(f"field{n}" for n in range(10))
FIELD_BYTES = 100
RANDOM_BYTES = FIELD_BYTES * 3 // 4


def key(number: int) -> str:
    # An odd multiplier permutes the range, so no two numbers get the same key.
    return f"user{number * 0x9E3779B97F4A7C15 % 2**63}"


def ycsb_record(number: int) -> Record:
    text = b64encode(shake_128(number.to_bytes(8)).digest(RANDOM_BYTES * len(FIELDS))).decode()
    values = (text[start : start + FIELD_BYTES] for start in range(0, len(text), FIELD_BYTES))
    return {"_id": key(number), **dict(zip(FIELDS, values, strict=True))}
