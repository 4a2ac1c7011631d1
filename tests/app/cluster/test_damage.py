"""A gap in the log, or a record that was changed or does not belong, is never applied or passed."""

import base64
import json
import os
import re

import pytest
from msgspec.structs import replace

from app.cluster import records
from tests.app.cluster.support.copies import assert_equal_and_sound
from tests.app.cluster.support.harness import PATIENCE, STREAM, Cluster
from tests.app.cluster.support.workload import IMPATIENT, create, insist
from tests.support.answers import ok, refused
from tests.support.forms import SHORT
from tests.support.server import wait_until

pytestmark = pytest.mark.cluster
NOTES = "/v1/collections/notes"
#: A message's first byte, when no more of its record follows.
WHOLE = b"."


def write(node, id, text):
    assert insist(node.client, "PUT", f"{NOTES}/documents/{id}", json={"text": text}).is_success


def local(node):
    page = ok(node.client.get(f"{NOTES}/documents", params={"consistency": "local"}))
    return {note["_id"]: note["text"] for note in page["documents"]}


def jetstream(cluster, verb, **body):
    with cluster.connection() as request:
        answer = json.loads(request(f"$JS.API.{verb}.{STREAM}", json.dumps(body).encode()).data)
    assert "error" not in answer, answer
    return answer


def log_subject(cluster):
    return next(name for name in cluster.stream()["config"]["subjects"] if name.endswith(".log"))


def newest(cluster):
    """Return the sequence of the log's last record, and its bytes."""
    message = jetstream(cluster, "STREAM.MSG.GET", last_by_subj=log_subject(cluster))["message"]
    return message["seq"], base64.b64decode(message["data"]).removeprefix(WHOLE)


def append(cluster, sealed):
    subject = log_subject(cluster)
    with cluster.connection() as request:
        assert "error" not in json.loads(request(subject, WHOLE + sealed).data)


def assert_stopped(node, reason):
    wait_until(lambda: reason in (node.status()["fault"] or ""), PATIENCE)
    refused(node.client.get(f"{NOTES}/documents"), 503, "no_quorum")
    assert node.client.put(f"{NOTES}/documents/late", json={"text": "late"}).status_code == 503
    wait_until(lambda: node.client.get("/ready").status_code == 503)


def test_a_node_stops_at_a_gap_until_a_peer_has_a_copy(tmp_path):
    with Cluster(tmp_path, nodes=2, flags=IMPATIENT) as cluster:
        ahead, behind = cluster.nodes
        create(ahead, "notes")
        cluster.converge()
        behind.kill()
        write(ahead, "a", "before")
        kept, _ = newest(cluster)
        write(ahead, "b", "lost")
        write(ahead, "c", "after")
        ahead.kill()
        lost = jetstream(cluster, "STREAM.MSG.GET", seq=kept + 1, next_by_subj=log_subject(cluster))
        jetstream(cluster, "STREAM.MSG.DELETE", seq=lost["message"]["seq"])

        behind.restart()
        assert_stopped(behind, "lacks")
        assert local(behind) == {"a": "before"}

        ahead.restart()
        cluster.wait_ready()
        write(behind, "d", "mended")
        assert_equal_and_sound(cluster)
        assert list(local(behind)) == ["a", "b", "c", "d"]


def again(cluster, earlier):
    """Return a record that does what an earlier one did, and rightly follows the last."""
    sequence, sealed = newest(cluster)
    last = records.unseal(sealed, sequence)
    return replace(
        records.unseal(earlier, 0),
        previous=records.hash_of(sealed),
        revision=last.revision + len(last.effects),
        answers={},
    )


#: Each spoils a sound record, and names what the node should then report.
SPOILS = {
    "changed": (lambda record: records.seal(record).replace(b"older", b"other"), "checksum"),
    "forged": (lambda record: records.seal(replace(record, previous=bytes(32))), "does not follow"),
}


@pytest.mark.parametrize("name", SPOILS)
def test_a_node_stops_at_a_spoiled_record(tmp_path, name):
    spoil, reason = SPOILS[name]
    with Cluster(tmp_path, tolerate=0, nodes=1, flags=IMPATIENT) as cluster:
        [node] = cluster.nodes
        create(node, "notes")
        write(node, "a", "older")
        _, older = newest(cluster)
        write(node, "a", "newer")
        # Unspoiled, such a record is applied.
        append(cluster, records.seal(again(cluster, older)))
        assert ok(insist(node.client, "GET", f"{NOTES}/documents/a"))["text"] == "older"

        write(node, "a", "newest")
        sound = again(cluster, older)
        append(cluster, spoil(sound))
        append(cluster, records.seal(sound))
        assert_stopped(node, reason)
        assert local(node) == {"a": "newest"}
        if not SHORT:
            node.restart()
            assert_stopped(node, reason)
            assert local(node) == {"a": "newest"}


@pytest.mark.long
def test_a_record_changed_on_one_servers_disk_reaches_no_copy(tmp_path):
    with Cluster(tmp_path, nodes=2, flags=IMPATIENT) as cluster:
        ahead, behind = cluster.nodes
        create(ahead, "notes")
        behind.kill()
        notes = {"a": "before", "b": "the original text", "c": "after"}
        for id, text in notes.items():
            write(ahead, id, text)

        server = cluster.log_leader()
        server.kill()
        [block] = server.data.glob(f"**/streams/{STREAM}/msgs/*.blk")
        stored = block.read_bytes()
        assert b"original" in stored
        block.write_bytes(stored.replace(b"original", b"origin4l"))

        cluster.restore()
        cluster.wait_ready()
        write(behind, "d", "later")
        assert_equal_and_sound(cluster)
        assert local(behind) == notes | {"d": "later"}


def test_a_node_with_a_damaged_record_takes_a_peers_copy(tmp_path):
    with Cluster(tmp_path, nodes=2, flags=(*IMPATIENT, "--scrub-seconds", "1")) as cluster:
        sound, damaged = cluster.nodes
        create(sound, "notes")
        write(sound, "a", "MARKED")
        cluster.converge()
        with (damaged.data / "data.mdb").open("r+b") as file:
            for found in re.finditer(b"MARKED", file.read()):
                os.pwrite(file.fileno(), b"SPOILT", found.start())
        wait_until(lambda: "Fetching a copy" in damaged.log(), PATIENCE)
        wait_until(lambda: damaged.answers("/ready"), PATIENCE)
        assert local(damaged) == {"a": "MARKED"}
        write(damaged, "b", "later")
        assert_equal_and_sound(cluster)
