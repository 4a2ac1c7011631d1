import gzip
import json
import tempfile
from pathlib import Path

from storage.environment import DATA_FILE, FORMAT
from tests.formats import contents, fill
from tests.server import Server

folder = Path(__file__).with_name(str(FORMAT))
folder.mkdir()
with tempfile.TemporaryDirectory() as data:
    with Server(data, workers=1) as server:
        fill(server.client)
        (folder / "contents.json").write_text(json.dumps(contents(server.client), indent=1) + "\n")
        (folder / "backup.gz").write_bytes(
            gzip.compress(server.client.get("/v1/backup").content, mtime=0)
        )
    (folder / f"{DATA_FILE}.gz").write_bytes(
        gzip.compress(Path(data, DATA_FILE).read_bytes(), mtime=0)
    )
