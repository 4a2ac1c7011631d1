"""Sending generated statements to Lodestore and to SQLite."""

import random
import re
from collections import Counter

from tests.compat.sql import tables
from tests.compat.sql.generator import Generator, spelt

_EACH_DATABASE = 100


def differences(client, seed, statements, options=None):
    """Yield each statement whose answers differ. The tables are made again after each hundred."""
    for number in range(statements // _EACH_DATABASE):
        chance, database = random.Random(f"{seed} {number}"), f"sql{seed}x{number}"
        judge = tables.fill(client, chance, database, number & 1, number & 2, options)
        for _ in range(_EACH_DATABASE):
            generator = Generator(chance)
            statement, is_ordered = generator.statement()
            query = spelt(statement, 1)
            parameters = {it: generator.parameters[it] for it in re.findall(r":(p\d+)", query)}
            answer = client.post(
                "/v1/sql", json={"query": query, "parameters": parameters, "database": database}
            ).json()
            cursor = judge.execute(spelt(statement, 2), parameters)
            expected = cursor.fetchall() if cursor.description else cursor.rowcount
            rows = [tuple(map(tables.plain, row)) for row in answer.get("rows", ())]
            if "rows" not in answer:
                found = answer.get("changed", answer)
            else:
                found, expected = (rows, expected) if is_ordered else map(Counter, (rows, expected))
            if found != expected:
                yield {
                    "database": database,
                    "query": query,
                    "parameters": parameters,
                    "found": found,
                    "expected": expected,
                }
        judge.close()
        for table in tables.TABLES:
            client.delete(f"/v1/collections/{database}.{table}")
