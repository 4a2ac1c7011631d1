"""Flips one bit at a time in copies of a folder, and judges what the server and the commands then do.

    python -m tests.app.admin.flips COUNT [FIRST_SEED]

Each command is forked from this process, which spares it the imports. It prints each flip that broke a
rule, and then how many flips had each outcome.
"""

import contextlib
import os
import random
import re
import shutil
import signal
import struct
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import httpx

import app.server.supervisor  # noqa: F401
from app.admin import offline
from app.cli import main
from tests.support.answers import ok
from tests.support.server import Server

ROOT = "/v1/collections"
PAGE = 4096
NOTES = {"fields": {"n": {"type": "int32"}, "kind": {"type": "symbol"}}}
NETWORKS = [f"10.{n >> 8}.{n & 255}.0/24" for n in range(700)]
FINDS = [
    ("geo", {"filter": {"postal_code": "C3"}}),
    ("geo", {"filter": {"region": "r7"}, "hint": "region_1"}),
    ("notes", {"filter": {"kind": "k2"}}),
    ("docs", {"filter": {"tags": {"$gte": 5}}, "hint": "tags_1"}),
    ("docs", {"filter": {"name": {"$gt": ""}}, "sort": {"name": -1}, "projection": {"name": 1}}),
    *((name, {}) for name in ("geo", "notes", "docs")),
]
KEYED = {"headers": {"Idempotency-Key": "once"}, "json": {"_id": "keyed", "name": "keyed"}}


def make_folders(work):
    """Return a folder that was closed, and one whose last writes only the journal has."""
    dice = random.Random(0)
    with Server(work / "clean", workers=1) as server:
        post = server.client.post
        ok(server.client.put(f"{ROOT}/notes", json={"schema": NOTES}), 201)
        ok(post(f"{ROOT}/geo/indexes", json={"keys": {"region": 1}}), 201)
        ok(post(f"{ROOT}/docs/indexes", json={"keys": {"tags": 1}}), 201)
        ok(post(f"{ROOT}/docs/indexes", json={"keys": {"name": 1}, "unique": True}), 201)
        for part in range(7):
            numbers = range(part, 700, 7)
            places = [
                {"cidr": NETWORKS[n], "region": f"r{n % 30}", "postal_code": f"C{n % 9}"}
                for n in numbers
            ]
            docs = [
                {
                    "_id": n,
                    "name": f"n{n}",
                    "tags": [n % 7, n % 11],
                    "text": dice.randbytes(90).hex(),
                }
                for n in numbers
            ]
            notes = [{"_id": f"i{n}", "n": n, "kind": f"k{n % 40}"} for n in numbers]
            for name, batch in (("geo", places), ("docs", docs), ("notes", notes)):
                ok(post(f"{ROOT}/{name}/documents", json=batch), 201)
        ok(post(f"{ROOT}/docs/documents", **KEYED), 201)
        for name in ("geo", "notes", "docs"):
            filter = {"$or": [{"region": "r1"}, {"kind": "k1"}, {"tags": 10}]}
            ok(post(f"{ROOT}/{name}/delete", json={"filter": filter, "many": True}))
    offline.compact(work / "clean")  # Otherwise most of the pages would be free.
    with Server(work / "clean", workers=1) as server:
        ok(server.client.patch(f"{ROOT}/docs/documents/9", json={"changed": True}))
    shutil.copytree(work / "clean", work / "killed")
    server = Server(work / "killed", workers=1)
    for n in range(5):
        ok(server.client.patch(f"{ROOT}/docs/documents/{n}", json={"late": n}))
    # A flip in the very last commit looks like a torn write, so that one changes nothing that is read.
    ok(server.client.post(f"{ROOT}/unread/documents", json={}), 201)
    server.kill()
    (work / "killed" / "reserve").unlink()
    return work / "clean", work / "killed"


def read_all(client, with_history):
    """Return the status and the body of each read, or None where the connection was lost."""
    requests = [("POST", f"{name}/find", {"json": {"limit": 9999, **it}}) for name, it in FINDS]
    for name in ("geo", "notes", "docs"):
        requests.append(("POST", f"{name}/count", {"json": {}}))
        requests.append(("POST", f"{name}/count", {"json": {"filter": {"n": {"$ne": 3}}}}))
    for n in range(0, 700, 25):
        paths = f"geo/lookup/{NETWORKS[n][:-4]}9", f"docs/documents/{n}", f"notes/documents/i{n}"
        requests += [("GET", path, {}) for path in paths]
    if with_history:
        requests.append(("POST", "docs/documents", KEYED))
    answers = []
    for method, path, options in requests:
        try:
            response = client.request(method, f"{ROOT}/{path}", **options)
            answers.append((path, response.status_code, response.content))
        except httpx.TransportError:
            answers.append((path, None, b""))
    return answers


class Command:
    def __init__(self, *arguments):
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        sys.stdout.flush()
        self.status, self.pid = None, os.fork()
        if not self.pid:
            os.dup2(self._output.fileno(), 1)
            os.dup2(self._output.fileno(), 2)
            signal.alarm(60)
            sys.argv, status = ["lodestore", *map(str, arguments)], 1
            try:
                main()
            except SystemExit as exit:
                status = exit.code if isinstance(exit.code, int) else print(exit.code) or 1
            except BaseException:
                traceback.print_exc()
            sys.stdout.flush()
            os._exit(status)

    def output(self):
        return os.pread(self._output.fileno(), 1 << 20, 0).decode(errors="replace")

    def has_ended(self, options=os.WNOHANG):
        if self.status is None and (ended := os.waitpid(self.pid, options))[0]:
            self.status = os.waitstatus_to_exitcode(ended[1])
        return self.status is not None

    def finish(self):
        self.has_ended(0)
        assert self.status in (0, 1) and "Traceback" not in self.output(), self.output()[-1500:]
        return self


@contextlib.contextmanager
def served(folder):
    """Yield a client, or None if the server refuses the folder."""
    server = Command("serve", "--data", folder, "--port", 0, "--workers", 1)
    while not (url := re.search(r"ready at (\S+)", server.output())) and not server.has_ended():
        time.sleep(0.005)
    try:
        if url:
            with httpx.Client(base_url=url[1], trust_env=False, verify=False) as client:
                yield client
        else:
            assert re.search(r"damaged|not Lodestore's", server.output()), server.output()
            yield None
    finally:
        if not server.has_ended():
            os.kill(server.pid, signal.SIGTERM)
    assert "replacing it" not in server.finish().output(), server.output()[-1500:]


def flip(folder, dice):
    """Flip a bit. Few bytes hold LMDB's own structure, so those are chosen more often."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
    file = dice.choice(files) if dice.random() < 0.3 else folder / "data.mdb"
    content = bytearray(file.read_bytes())
    at = dice.randrange(len(content.rstrip(b"\0")) or len(content))
    if file.name == "data.mdb" and dice.random() < 0.5:
        start = at - at % PAGE
        kind, lower = struct.unpack_from("<HH", content, start + 10)
        at = start + dice.randrange(152 if start < 2 * PAGE else 24)
        if kind in (1, 2) and 16 < lower < PAGE and dice.random() < 0.8:
            [node] = struct.unpack_from("<H", content, start + dice.randrange(16, lower, 2))
            at = min(start + node + dice.randrange(28), len(content) - 1)
    content[at] ^= 1 << (bit := dice.randrange(8))
    file.write_bytes(content)
    return f"bit {bit} at {at} (page {at // PAGE} + {at % PAGE}) of {file.name}"


def judge(work, expected):
    """Test the rules on the flipped folder in `work`, and return the outcome."""
    for copy in ("checked", "salvaged"):
        shutil.copytree(work / "flipped", work / copy)
    is_found = Command("check", "--data", work / "checked").finish().status == 1
    with served(work / "flipped") as client:
        answers = read_all(client, True) if client else []
        changed = [
            answer for answer, right in zip(answers, expected, strict=False) if answer != right
        ]
        for path, status, body in changed:
            name = {500: b'"damaged"', 410: b"outcome was lost to damage"}.get(status)
            assert name and name in body, f"{path} gave {status} {body[:200]}"
        if client:
            for name, document in (("geo", {"cidr": "11.0.0.0/8"}), ("docs", {"name": "new"})):
                response = client.post(f"{ROOT}/{name}/documents", json=document)
                assert response.status_code == 201 or '"damaged"' in response.text, response.text
    assert is_found or (client and not changed), "check called it sound"
    if not is_found:
        return "harmless"
    said = Command("check", "--data", work / "salvaged", "--salvage", work / "new").finish()
    assert said.status == 0, said.output()
    if is_whole := "Copied all" in said.output():
        said = Command("check", "--data", work / "checked", "--repair").finish()
        assert said.status == 0, said.output()
        with served(work / "new") as saved:
            assert read_all(saved, False) == expected[:-1], "the salvage lost something unnamed"
    state = "refused" if not client else "answered with errors" if changed else "answered right"
    return f"found, {state}, {'salvaged whole' if is_whole else 'salvaged with a named loss'}"


def sweep(count, first=0):
    tally = Counter()
    with tempfile.TemporaryDirectory() as name:
        folders, work, expected = make_folders(Path(name)), Path(name, "work"), {}
        for folder in folders:
            with served(shutil.copytree(folder, work / folder.name)) as client:
                expected[folder] = read_all(client, True)
            assert all(status in (200, 201, 404) for _, status, _ in expected[folder])
        for seed in range(first, first + count):
            shutil.rmtree(work)
            dice = random.Random(seed)
            folder = folders[dice.random() < 0.25]
            place = flip(shutil.copytree(folder, work / "flipped"), dice)
            try:
                tally[judge(work, expected[folder])] += 1
            except AssertionError as broken:
                tally["BROKEN"] += 1
                print(f"Seed {seed}, {place} in the {folder.name} folder: {broken}")
    print(*(f"{number} {outcome}" for outcome, number in tally.most_common()), sep="\n")
    return tally


if __name__ == "__main__":
    sys.exit(bool(sweep(*map(int, sys.argv[1:]))["BROKEN"]))
