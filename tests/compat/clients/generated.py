"""A program on the client that openapi-python-client makes from /openapi.json."""

import json
import sys

from lodestore_client import AuthenticatedClient, models
from lodestore_client.api.documents import (
    delete_document,
    get_document,
    insert_documents,
    patch_document,
    put_document,
)
from lodestore_client.api.indexes import create_index
from lodestore_client.api.lookups import look_up_address
from lodestore_client.api.queries import find_documents

NETWORK = "192.0.2.0/24"
client = AuthenticatedClient(sys.argv[1], sys.argv[2], httpx_args={"trust_env": False})


def record(region):
    return models.AnyInputObject.from_dict({"cidr": NETWORK, "region": region})


index = models.CreateIndex.from_dict({"keys": {"region": 1}})
assert create_index.sync("geo", client=client, body=index).name == "region_1"
insert_documents.sync("geo", client=client, body=record("made"))
read = get_document.sync("geo", NETWORK, client=client)
replaced = put_document.sync("geo", NETWORK, client=client, body=record("replaced"))
change = models.PatchDocumentBody.from_dict({"region": "patched"})
patched = patch_document.sync("geo", NETWORK, client=client, body=change)
query = models.Find.from_dict({"filter": {"region": "patched"}})
page = find_documents.sync("geo", client=client, body=query)
match = look_up_address.sync("geo", "192.0.2.7", client=client)
delete_document.sync("geo", NETWORK, client=client)
gone = get_document.sync("geo", NETWORK, client=client)
regions = [it["region"] for it in (read, replaced, patched)]
print(json.dumps([*regions, [it["_id"] for it in page.documents], match["_id"], gone.code]))
