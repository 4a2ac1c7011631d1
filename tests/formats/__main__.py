import gzip
import json
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from app.admin.folder import open_for_writing
from app.cluster import records
from storage.engine import history, journal
from storage.engine.environment import DATA_FILE, DEFAULT_MAP_BYTES, FORMAT
from storage.write import checkpoint, maintenance
from storage.write.limits import Limits
from tests.app.cluster.support.harness import Cluster
from tests.formats import SHARDED_IDS, add_view_and_keys, contents, fill
from tests.support.keys import ADMIN
from tests.support.server import Server

folder = Path(__file__).with_name(str(FORMAT))
folder.mkdir()


def anonymous(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def save(data, name):
    with tarfile.open(folder / f"{name}.tar.gz", "w:gz") as files:
        for part in (DATA_FILE, checkpoint.FILE, journal.FOLDER):
            files.add(data / part, part, filter=anonymous)


def save_record(data, name):
    """Recover a folder, and save all its effects as one record of a cluster's log."""
    with closing(open_for_writing(data, Limits(), DEFAULT_MAP_BYTES)) as store:
        while maintenance.step(store):
            pass
        with store.snapshot() as snapshot:
            effects = [e for entry, _ in history.entries(snapshot, 0) for e in entry.effects]
    record = records.seal(records.LogRecord(b"", 0, 0, effects, {bytes(16): records.encode([])}))
    (folder / f"{name}.gz").write_bytes(gzip.compress(record, mtime=0))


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
    for node in cluster.nodes:
        node.kill()
        save(node.data, f"group-{node.group}")
        save_record(node.data, f"record-{node.group}")

with tempfile.TemporaryDirectory() as name:
    data = Path(name)
    with Server(data, workers=1, env=ADMIN) as server:
        fill(server.client)
        (folder / "viewer.txt").write_text(add_view_and_keys(server.client))
        expected, backup = contents(server.client), server.client.get("/v1/backup").content
        # A write that changes nothing in the end, so that the journal surely has some to replay.
        server.client.post("/v1/collections/documents/documents", json={"_id": "brief"})
        server.client.delete("/v1/collections/documents/documents/brief").raise_for_status()
        server.kill()
    (folder / "contents.json").write_text(json.dumps(expected, indent=1) + "\n")
    (folder / "backup.gz").write_bytes(gzip.compress(backup, mtime=0))
    save(data, "unclean")
    save_record(data, "record")
    save(data, "folder")
