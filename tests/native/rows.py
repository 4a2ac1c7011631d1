"""A schema with every type of field, and a record of it."""

import json

from schemas import extjson
from schemas.fields import Schema
from schemas.records import record_validator
from storage.codec.rows import RowCodec
from tests.support.field_values import ACCEPTED, EVERY_TYPE

CODEC = RowCodec(Schema.model_validate(EVERY_TYPE))
VALIDATE = record_validator(Schema.model_validate(EVERY_TYPE)).validate_python
RECORD = {name: extjson.loads(json.dumps(sent).encode()) for name, sent, _ in ACCEPTED}
