"""The kinds of file that can be imported. A reader knows its file's layout, and no collection."""

from typing import BinaryIO

from app.formats import geofeed, mmdb, ndjson
from app.formats.rows import Reader
from app.formats.text import first_lines
from schemas.errors import Code, Problem
from schemas.requests import ImportFormat

READERS: dict[ImportFormat, Reader] = {
    "ndjson": ndjson.read,
    "geofeed": geofeed.read,
    "mmdb": mmdb.read,
}


def detect(file: BinaryIO) -> ImportFormat:
    if mmdb.recognises(file):
        return "mmdb"
    lines = first_lines(file)
    if ndjson.recognises(lines):
        return "ndjson"
    if geofeed.recognises(lines):
        return "geofeed"
    raise Problem(
        Code.UNREADABLE_FILE,
        "The file is not NDJSON (an object on each line), a geofeed (a network on each line, "
        "with commas between the columns) or a whole .mmdb; if it is, name its format.",
    )
