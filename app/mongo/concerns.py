"""This module checks a command's `readConcern` and `writeConcern`."""

from app.mongo.call import Call
from app.mongo.errors import Refused
from app.mongo.fields import Fields, members
from schemas.error_numbers import Mongo
from schemas.extjson import show
from storage.query.arithmetic import NUMBERS
from storage.query.numbers import clamped

_READ_CONCERN = members("level:text afterClusterTime atClusterTime")
_WRITE_CONCERN = members("w j:flag fsync:flag wtimeout provenance")
_READ_LEVELS = ("local", "available", "majority", "linearizable", "snapshot")


def allows_local_read(call: Call) -> bool:
    """Return whether the read concern allows a local read. Any other read is linearizable."""
    concern = Fields(call.document("readConcern"), "readConcern", _READ_CONCERN)
    level = "linearizable" if concern.raw.get("level") is None else concern.raw["level"]
    if level not in _READ_LEVELS:
        raise Refused(Mongo.BadValue, f"There is no read concern {show(level)}.")
    if "atClusterTime" in concern.raw and (level != "snapshot" or "autocommit" in call.raw):
        raise Refused(
            Mongo.InvalidOptions, "atClusterTime is for snapshot reads outside a transaction."
        )
    return level in ("local", "available") and "afterClusterTime" not in concern.raw


def write_shortfall(call: Call) -> Refused | None:
    """Return the error to report if the write concern cannot be met, or else None.

    Every write is on disk before it is answered. As in MongoDB, a write concern that asks for too
    much does not stop the write.
    """
    concern = Fields(call.document("writeConcern"), "writeConcern", _WRITE_CONCERN)
    w = concern.raw.get("w")
    if type(wait := concern.raw.get("wtimeout")) in NUMBERS and (clamped(wait) or 0) >= 1 << 31:
        raise Refused(Mongo.FailedToParse, "wtimeout takes a number within 32 bits.")
    if w == "majority":
        return None
    is_tags = type(w) is dict and w and all(type(it) in NUMBERS for it in w.values())
    if "w" in concern.raw and not (type(w) is str or is_tags or clamped(w) in range(51)):
        raise Refused(Mongo.FailedToParse, f"w is a name or a number from 0 to 50, not {show(w)}.")
    if isinstance(w, str | dict):
        return Refused(Mongo.UnknownReplWriteConcern, f"There is no write concern {show(w)}.")
    settings = call.service.settings
    if (concern.count("w") or 0) > (1 + settings.tolerate if settings.cluster else 1):
        return Refused(Mongo.UnsatisfiableWriteConcern, "Not enough data-bearing nodes")
    return None
