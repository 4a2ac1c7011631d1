"""This module generates the records of every data set but the geo and YCSB ones.

A record depends only on its number. Its values are cut from one hash of that number, which is
several times faster than `random`.
"""

import struct
from hashlib import shake_128
from random import Random
from typing import Any

Record = dict[str, Any]

EPOCH = 1_600_000_000
CUSTOMERS, MAX_TOTAL = 100_000, 1_000
STATUSES = ("placed", "paid", "packed", "shipped", "delivered")
NUMBER_FIELDS = tuple(f"n{n:03}" for n in range(500))
TEXT_FIELDS = tuple(f"s{n:03}" for n in range(500))
USERS, SERVERS = 10_000, 33
RARE_VALUES = 100
SCORES = 1 << 31
VOCABULARY = 50_000
_SYLLABLES = ("ba", "do", "fi", "gu", "ka", "lo", "mi", "nu", "ra", "to")

SCORE_SCHEMA = {"key": "id", "fields": {"id": {"type": "int32"}, "score": {"type": "int32"}}}


def customer(number: int) -> str:
    return f"customer{number % CUSTOMERS}@example.com"


def customer_record(number: int) -> Record:
    (country,), text = _noise(number, words=1, characters=40)
    return {
        "_id": customer(number),
        "name": text[:20],
        "phone": text[20:],
        "country": f"C{country % 200}",
    }


def order(number: int) -> Record:
    """Return an order of about 220 bytes, with a nested object, an array and an optional field."""
    (buyer, cents, status, city, age), text = _noise(number, words=5, characters=40)
    record = {
        "_id": number,
        "status": STATUSES[status % len(STATUSES)],
        "customer": customer(buyer),
        "address": {"city": f"City {city % 20_000}", "street": text[:16]},
        "items": [text[16:24], text[24:32], text[32:]][: 1 + age % 3],
        "total": cents % (MAX_TOTAL * 100) / 100,
        "placed": EPOCH + age % 100_000_000,
        "gift": status % 7 == 0,
    }
    if city % 4 == 0:
        record["note"] = text
    return record


def article(number: int) -> Record:
    """Return a title of 5 words and a body of 35. As in real text, the n-th word's share falls as 1/n."""
    words = [_word(int(VOCABULARY ** (draw / 2**32))) for draw in _noise(number, 40, 0)[0]]
    return {"_id": number, "title": " ".join(words[:5]), "body": " ".join(words[5:])}


def search_words(random: Random) -> str:
    """Return two words as they occur in the articles, but for the hundred that would be stop words."""
    return " ".join(_word(int(100 * (VOCABULARY / 100) ** random.random())) for _ in range(2))


def _word(rank: int) -> str:
    return "".join(_SYLLABLES[int(digit)] for digit in str(rank)) + "k"


def wide_id(number: int) -> str:
    return f"{number:08}"


def wide(number: int) -> Record:
    """Return a document of 1,000 fields, half integers and half strings, in 16 KB of JSON."""
    words, text = _noise(number, words=len(NUMBER_FIELDS), characters=6 * len(TEXT_FIELDS))
    record: Record = {"_id": wide_id(number)}
    for place, word in enumerate(words):
        record[NUMBER_FIELDS[place]] = word % 100_000_000
        record[TEXT_FIELDS[place]] = text[6 * place : 6 * place + 6]
    return record


def file(number: int) -> Record:
    (length, size, server, deleted), text = _noise(number, words=4, characters=128)
    return {
        "_id": number,
        "path": f"/{text[: 31 + length % 97]}",
        "size": size % 1_000_000_000,
        "server_id": server % SERVERS,
        "deleted": int(deleted % 100 == 0),
        # No two files have the same time, so that "the latest ten" has one right answer.
        "last_updated": EPOCH + _shuffled(number),
        "created": EPOCH - size % 100_000_000,
        "user_id": file_owner(number),
    }


def file_owner(number: int) -> int:
    """Return a file's owner. Owners rotate, so that one user's files are stored far apart."""
    return number % USERS


def uri(number: int) -> Record:
    (created, lifetime), text = _noise(number, words=2, characters=96)
    return {
        "_id": number,
        "uri": f"https://{text[:16]}.example/{text[16:48]}",
        "name": text[48:72],
        "origin": text[72:],
        "created": EPOCH + created % 100_000_000,
        "expires": EPOCH + 100_000_000 + lifetime % 100_000_000,
    }


def account(number: int) -> Record:
    (balance,), owner = _noise(number, words=1, characters=16)
    return {"_id": number, "owner": owner, "balance": balance % 100_000}


def skewed(number: int) -> Record:
    (a, b), _ = _noise(number, words=2, characters=0)
    return {
        "_id": number,
        "a": "X" if a % 10 else rare(a // 10),
        "b": "Y" if b % 10 else rare(b // 10),
    }


def rare(number: int) -> str:
    return f"rare{number % RARE_VALUES}"


def score(number: int) -> Record:
    return {"id": number, "score": _shuffled(number)}


def _shuffled(number: int) -> int:
    # An odd multiplier permutes the range, so no two numbers give the same result.
    return number * 0x4F1BBCDD % SCORES


def _noise(number: int, words: int, characters: int) -> tuple[tuple[int, ...], str]:
    """Return random 32-bit integers and hexadecimal text, always the same for one number."""
    digest = shake_128(number.to_bytes(8)).digest(4 * words + characters // 2)
    return struct.unpack_from(f"<{words}I", digest), digest[4 * words :].hex()
