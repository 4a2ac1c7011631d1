"""The server's log: one line for each event, in text or JSON. It never holds a key or a document."""

import logging
from datetime import UTC, datetime
from typing import Literal

import orjson


class _Formatter(logging.Formatter):
    """An event's `fields` are members in JSON, and `name=JSON` in text, so neither can break a line."""

    def __init__(self, format: Literal["text", "json"]) -> None:
        super().__init__()
        self._format = format

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message, fields = record.getMessage(), dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        if self._format == "json":
            line = {
                "time": time,
                "level": record.levelname,
                "process": record.process,
                "message": message,
            }
            return orjson.dumps(line | fields).decode()
        pairs = "".join(f" {name}={orjson.dumps(value).decode()}" for name, value in fields.items())
        return f"{time} {record.levelname} {' '.join(message.splitlines())}{pairs}"


def configure(format: Literal["text", "json"], level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(format))
    logging.basicConfig(handlers=[handler], level=level.upper())
