import gzip
import json
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from pymongo import MongoClient

from app.admin.folder import open_for_writing
from app.cluster import records
from storage.engine import history, journal
from storage.engine.environment import DATA_FILE, DEFAULT_MAP_BYTES, FORMAT
from storage.write import checkpoint, maintenance
from storage.write.limits import Limits
from storage.write.store import WritableStore
from storage.write.transaction import UNLIMITED
from tests.app.cluster.support.harness import Cluster
from tests.formats import RARE, SHARDED_IDS, add_view_and_keys, contents, create, fill
from tests.support.answers import metric
from tests.support.keys import ADMIN, login, make_key
from tests.support.server import Server

NEW_SCHEMA = {"drop": ["lost"], "schema": {"fields": {"kept": {"type": "symbol"}}}}

folder = Path(__file__).with_name(str(FORMAT))
folder.mkdir()


def anonymous(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def save(data, name):
    with tarfile.open(folder / f"{name}.tar.gz", "w:gz") as files:
        for part in (DATA_FILE, checkpoint.FILE, journal.FOLDER):
            files.add(data / part, part, filter=anonymous)


def save_record(data, name):
    """Recover a folder, and save its effects as one record of a cluster's log, and return its entries."""
    with closing(open_for_writing(data, Limits(), DEFAULT_MAP_BYTES)) as store:
        while maintenance.step(store):
            pass
        with store.snapshot() as snapshot:
            entries = [entry for entry, _ in history.entries(snapshot, 0)]
    effects = [effect for entry in entries for effect in entry.effects]
    record = records.seal(records.LogRecord(b"", 0, 0, effects, {bytes(16): records.encode([])}))
    (folder / f"{name}.gz").write_bytes(gzip.compress(record, mtime=0))
    return entries


def save_folders(data, entries, early):
    """Write a server's entries again, and leave those after the revision `early` to the journal.

    A server merges runs and takes checkpoints by the clock, so its own folder may show neither.
    """

    def commit(*entries):
        with store.begin() as transaction:
            for entry in entries:
                transaction.apply_all(entry.effects, entry.time)
            store.commit(transaction)

    data.mkdir()
    with closing(WritableStore(data, Limits())) as store:
        while entries[0].revision <= early:
            commit(entries.pop(0))
            store.checkpointer.take()  # Pages are then used again, which keeps the file small.
        with store.begin() as transaction:  # A merge that has only begun gives a run a floor.
            transaction.named("layered").kernel.settle(UNLIMITED, 1000)
            store.commit_local(transaction)
        commit(*entries[:2])
        store.journal.start_segment()
        commit(*entries[2:])
        save(data, "unclean")
    save(data, "folder")


def delete_scattered(client, first):
    scattered = {"filter": {"_id": {"$mod": [50, first]}}, "many": True}
    client.post("/v1/collections/layered/delete", json=scattered).raise_for_status()


def make_late_changes(server):
    client = server.client
    delete_scattered(client, 1)
    for name, document in [
        ("layered", {"_id": 1150, "again": True}),
        ("networks", {"cidr": "10.0.0.0/8", "label": "own", "source": "all"}),
    ]:
        client.post(f"/v1/collections/{name}/documents", json=document).raise_for_status()
    client.patch("/v1/collections/changed", json=NEW_SCHEMA).raise_for_status()
    # Only a driver can ask for pre-images, or give an index remarks.
    key = make_key(client, "admin")
    with MongoClient(server.mongo_url, **login(key)) as driver:
        options = driver.default.options
        driver.default.command("collMod", "options", changeStreamPreAndPostImages={"enabled": True})
        options.drop_index(options.create_index("body"))
        options.create_index([("xy", "2d")], bits=20)
        options.update_one({"_id": 1}, {"$set": {"a.c": 2, "body": "Wege"}})
        options.delete_one({"_id": 2})
    client.delete(f"/v1/keys/{key['name']}").raise_for_status()


with (
    tempfile.TemporaryDirectory() as name,
    Cluster(name, tolerate=0, nodes=1, groups=["other"]) as cluster,
):
    client, path = cluster.nodes[1].client, "/v1/collections/sharded"
    client.post(
        f"{path}/documents", json=[{"_id": id} for id in SHARDED_IDS[::2]]
    ).raise_for_status()
    client.patch(path, json={"placement": {"sharded": True}}).raise_for_status()
    cluster.settle()
    client.post(
        f"{path}/documents", json=[{"_id": id} for id in SHARDED_IDS[1::2]]
    ).raise_for_status()
    # A change of schema across groups seals the original.
    path, placement = "/v1/collections/changed", {"sharded": True, "tolerate": 0}
    definition, documents, _ = RARE["changed"]
    create(client, {"changed": (definition | {"placement": placement}, documents, [])})
    client.patch(path, json=NEW_SCHEMA).raise_for_status()
    for node in cluster.nodes:
        node.kill()
        save(node.data, f"group-{node.group}")
        save_record(node.data, f"record-{node.group}")

with tempfile.TemporaryDirectory() as name:
    with Server(Path(name, "served"), "--mongo-port", 0, workers=1, env=ADMIN) as server:
        fill(server.client)
        (folder / "viewer.txt").write_text(add_view_and_keys(server.client))
        create(server.client, RARE)
        delete_scattered(server.client, 0)
        early = metric(server.client, "revision")
        make_late_changes(server)
        expected, backup = contents(server.client), server.client.get("/v1/backup").content
    (folder / "contents.json").write_text(json.dumps(expected, indent=1) + "\n")
    (folder / "backup.gz").write_bytes(gzip.compress(backup, mtime=0))
    save_folders(Path(name, "replayed"), save_record(server.data, "record"), early)
