"""Making documents to import, sending them, and reading what came of it."""

import json
import random

#: An import of this many documents takes several commands to the writer.
MANY = 8000


def ndjson(documents):
    return "".join(json.dumps(document) + "\n" for document in documents)


def numbered(count, **fields):
    return [{"_id": number, **fields} for number in random.Random(0).sample(range(count), count)]


def send(client, path, content, **options):
    return client.post(f"{path}/import", content=content, params=options)


def stored(client, path):
    return client.post(f"{path}/find", json={"sort": {"_id": 1}, "limit": 10_000}).json()[
        "documents"
    ]


def refusal(response):
    problem = response.json()
    return response.status_code, problem["code"], problem.get("line")


def counts(answer):
    """Return an import's answer, less the members that tell how the file was read."""
    reading = ("format", "layout", "encoding", "fields")
    return {name: value for name, value in answer.items() if name not in reading}
