"""Cases with MongoDB's answers, for when there is no MongoDB. Run this module to record them again.

A line of the file is a collection, as an array, or a case about the collection above it. In an
answer's `documents`, a number stands for the collection's document at that position.
"""

import tempfile
from pathlib import Path

from schemas import extjson
from tests.compat import mongodb
from tests.compat.generators.cases import Case, generate, seeds

FILE = Path(__file__).with_name("recorded.ndjson")
CASES = 2000
SEED = 0


def read():
    """Yield each case with MongoDB's answer."""
    for line in map(extjson.loads, FILE.read_bytes().splitlines()):
        if isinstance(line, list):
            documents = line
            continue
        answer = line["answer"]
        if "documents" in answer:
            answer["documents"] = [
                documents[entry] if type(entry) is int else entry for entry in answer["documents"]
            ]
        yield Case(documents, line["route"], line["body"]), answer


def _lines(side):
    documents = None
    for case in generate(seeds(CASES, SEED)):
        if case.documents is not documents:
            documents = case.documents
            positions = {mongodb.exact(document): at for at, document in enumerate(documents)}
            yield documents
        answer = side.answer(case)
        if "documents" in answer:
            answer["documents"] = [positions.get(mongodb.exact(d), d) for d in answer["documents"]]
        yield {"route": case.route, "body": case.body, "answer": answer}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, mongodb.started(Path(folder)) as side:
        FILE.write_bytes(b"".join(extjson.dumps_exact(line) + b"\n" for line in _lines(side)))
