"""Extended JSON, cursors and the journal, given spoilt input. `make fuzz` runs these for longer."""

import base64
import json
import random
import shutil
from contextlib import closing, suppress

import pytest

from app.admin.folder import open_for_writing
from schemas import extjson
from schemas.errors import Failure, Problem
from schemas.indexes import CreateIndex
from storage.codec import documents
from storage.engine import journal
from storage.engine.environment import DEFAULT_MAP_BYTES
from storage.read import cursors
from storage.read.find import Search, find
from storage.write.commands.indexes import DeclareIndex
from tests.formats import EVERY_TYPE
from tests.support.mutation import garbled, mutated, rounds
from tests.support.stores import LIMITS, SCHEMAS, TARGETS, create, insert, run

pytestmark = pytest.mark.parser


def test_extended_json():
    dice, accepted = random.Random(0), 0
    for _ in rounds(3000):
        name = dice.choice(list(EVERY_TYPE))
        value = {name: EVERY_TYPE[name]}
        text = json.dumps({"v": mutated(value, dice) if dice.random() < 0.5 else value}).encode()
        try:
            read = extjson.loads(garbled(text, dice) if dice.random() < 0.6 else text)
            body = documents.DocumentCodec().encode(read)[1].body
        except Problem as problem:
            assert problem.code.status < 500, text
        else:
            exact = extjson.dumps_exact(documents.unpack(body))
            assert extjson.dumps_exact(extjson.loads(exact)) == exact, text
            accepted += 1
    assert accepted > 300


def test_cursors(tmp_path, monkeypatch):
    """A client can compute a cursor's checksum, so here every one is right."""
    monkeypatch.setattr(cursors, "_check", lambda query, position: bytes(6))
    dice, accepted = random.Random(0), 0
    sorts = [None, {"_id": -1}, {"region": 1, "radius": -1}, {"radius": 1}, {"postal_code": -1}]
    with closing(create(tmp_path)) as store:
        for name in SCHEMAS:
            index = CreateIndex(keys={"region": 1, "radius": -1}).definition()
            run(store, DeclareIndex(TARGETS[name], index))
            run(store, *(insert(name, n, region=f"r{n % 3}", radius=n % 7) for n in range(40)))
        with store.snapshot() as snapshot:
            for _ in rounds(1500):
                records = snapshot.named(dice.choice(list(SCHEMAS)))
                search = Search(
                    dice.choice([{}, {"region": {"$in": ["r0", "r1"]}}]), dice.choice(sorts)
                )
                cursor = find(records, search, None, dice.randrange(9), 3, 1 << 20).next
                bookmark = cursors.decode(b"", cursor)
                if dice.random() < 0.7:
                    bookmark.position = garbled(bookmark.position, dice)
                    cursor = cursors.encode(b"", bookmark)
                else:
                    cursor = base64.urlsafe_b64encode(
                        garbled(base64.urlsafe_b64decode(cursor + "=="), dice)
                    ).decode()
                try:
                    accepted += bool(find(records, search, cursor, 0, 3, 1 << 20).documents)
                except Problem as problem:
                    assert problem.code.status == 400, (search, bookmark)
    assert accepted > 100


def test_the_journal(tmp_path):
    """Recovery gives the first commits, whole, or else refuses the folder."""
    (live := tmp_path / "live").mkdir()
    with closing(create(live)) as store:
        store.checkpointer.take()
        start = store.journal.end
        for number in range(8):
            run(store, insert("geo", number), insert("plain", number))
        saved, end = shutil.copytree(live, tmp_path / "saved"), store.journal.end
    dice, counts = random.Random(0), set()
    content = journal.segment_path(saved, 0).read_bytes()[:end]
    for _ in rounds(40):
        folder = shutil.copytree(saved, tmp_path / "data")
        journal.segment_path(folder, 0).write_bytes(
            content[:start] + garbled(content[start:], dice)
        )
        with (
            suppress(Failure),
            closing(open_for_writing(folder, LIMITS, DEFAULT_MAP_BYTES)) as store,
            store.snapshot() as snapshot,
        ):
            keys = [[key for key, _ in snapshot.named(name).walk()] for name in SCHEMAS]
            expected = [record.key for record in insert("plain", *range(len(keys[0]))).records]
            assert keys[1] == sorted(expected) and len(keys[0]) == len(keys[1])
            counts.add(len(keys[0]))
        shutil.rmtree(folder)
    assert len(counts) > 1
