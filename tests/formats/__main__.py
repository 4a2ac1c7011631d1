import gzip
import json
import tempfile
from contextlib import closing
from pathlib import Path

from app.cluster import records
from storage.engine import log
from storage.engine.environment import DATA_FILE, FORMAT
from storage.engine.store import Store
from storage.write import maintenance
from storage.write.limits import Limits
from tests.formats import contents, fill
from tests.support.server import Server

folder = Path(__file__).with_name(str(FORMAT))
folder.mkdir()
with tempfile.TemporaryDirectory() as data:
    with Server(data, workers=1) as server:
        fill(server.client)
        (folder / "contents.json").write_text(json.dumps(contents(server.client), indent=1) + "\n")
        (folder / "backup.gz").write_bytes(
            gzip.compress(server.client.get("/v1/backup").content, mtime=0)
        )
    with closing(Store(Path(data))) as store:
        while maintenance.step(store, Limits()):
            pass
        with store.snapshot() as snapshot:
            effects = [effect for entry in log.entries(snapshot.txn, 0) for effect in entry.effects]
        store.environment.pad()
    record = records.seal(records.Record(b"", 0, 0, effects, {bytes(16): records.encode([])}))
    (folder / "record.gz").write_bytes(gzip.compress(record, mtime=0))
    (folder / f"{DATA_FILE}.gz").write_bytes(
        gzip.compress(Path(data, DATA_FILE).read_bytes(), mtime=0)
    )
