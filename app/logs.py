"""This module configures the server's log, which has one line of text or JSON for each event.

The log never holds an access key or a document.
"""

import logging
from datetime import UTC, datetime
from typing import Literal

import orjson


class _Formatter(logging.Formatter):
    """Formats an event as one line.

    The event's `fields` become members of the JSON object, or `name=JSON` pairs in text. Either way
    their values are escaped, so a value cannot break the line.
    """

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
