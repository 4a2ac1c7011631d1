import os
import pickle
import re

import pytest
from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.datetime_ms import DatetimeMS

from app.service.groups import parcels
from schemas.values import Cidr, CidrText, JavaScript, Point, VersionText

VALUES = [
    *(None, True, -0.0, float("inf"), "é\0", 1 << 40, b"\xff", [[]], {"": {}}),
    *(Int64(1), Decimal128("-1.50"), DatetimeMS(-(1 << 62)), Timestamp(1, 2), Binary(b"1" * 16, 4)),
    *(ObjectId(b"a" * 12), MinKey(), MaxKey(), JavaScript("1")),
    *(Regex("a"), Regex("a++", "i"), Regex("a", "imsx"), Regex("a", re.I | re.M)),
    *(Cidr(network="10.0.0.0"), CidrText("::/0"), VersionText("1.2"), Point(lat=1.0, lon=2.0)),
]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_every_kind_of_value_arrives_as_it_was_sent(value):
    arrived = parcels.unpack(parcels.pack({"a": [value]}))["a"][0]
    assert (type(arrived), arrived) == (type(value), value)


@pytest.mark.parametrize(
    "parcel", [parcels.pack(os.getpid), parcels.pack(len), b"cschemas.values\nSimpleNamespace\n."]
)
def test_a_parcel_names_only_the_engine(parcel):
    with pytest.raises(pickle.UnpicklingError, match="may not name"):
        parcels.unpack(parcel)
