"""This module gives an example of every route, keyed by the name of the route's handler.

The OpenAPI document lists the routes in this order, and on a new data folder the examples succeed
when they are run in this order. Swagger UI groups routes by tag and then by path, so keep such
routes together. An example that destroys anything uses the database `example`, because people also
try the examples on servers that they care about.
"""

from typing import Any


class Example:
    """Holds an example's body, and its path and query parameters by name."""

    def __init__(self, body: Any = None, /, **parameters: Any) -> None:
        self.body = body
        self.parameters = parameters


_NETWORK = {
    "cidr": "198.51.100.0/24",
    "country_code": "PT",
    "nearest_city": "Porto",
    "position": {"lat": 41.1496, "lon": -8.611},
    "radius": 12.5,
}
_TAGS = {"type": "array", "items": {"type": "symbol"}, "max_items": 4, "default": []}
_PARTS: dict[str, Any] = {
    "key": "sku",
    "fields": {
        "sku": {"type": "string", "max_bytes": 16},
        "stock": {"type": "int32", "min": 0, "default": 0},
        "maker": {"type": "symbol", "optional": True},
    },
}
_NOTE = {"collection": "example.notes", "id": "first"}

EXAMPLES = {
    "insert_documents": Example(_NETWORK, collection="geo"),
    "get_document": Example(collection="geo", id="198.51.100.0/24"),
    "put_document": Example({"text": "Renew the certificate", "tags": ["ops"]}, **_NOTE),
    "patch_document": Example({"done": True, "tags": None}, **_NOTE),
    "delete_document": Example(**_NOTE),
    "update_matching": Example(
        {"filter": {"name": "visits"}, "update": {"$inc": {"n": 1}}, "upsert": True},
        collection="example.notes",
    ),
    "delete_matching": Example(
        {"filter": {"n": {"$lt": 0}}, "many": True}, collection="example.notes"
    ),
    "list_documents": Example(collection="geo", filter={"country_code": "PT"}),
    "find_documents": Example(
        {"filter": {"radius": {"$lt": 50}}, "sort": {"radius": -1}, "limit": 10}, collection="geo"
    ),
    "explain_find": Example({"filter": {"cidr": {"$contains": "198.51.100.7"}}}, collection="geo"),
    "count_documents": Example(
        {"filter": {"cidr": {"$within": "198.51.0.0/16"}}}, collection="geo"
    ),
    "run_pipeline": Example(
        {"pipeline": [{"$group": {"_id": "$country_code", "radius": {"$avg": "$radius"}}}]},
        collection="geo",
    ),
    "distinct_values": Example({"field": "country_code"}, collection="geo"),
    "run_sql": Example(
        {
            "query": "SELECT country_code, count(*) FROM geo WHERE radius < ? GROUP BY 1",
            "parameters": [50],
        }
    ),
    "look_up_address": Example(collection="geo", ip="198.51.100.7"),
    "look_up_addresses": Example({"ips": ["198.51.100.7", "2001:db8::1"]}, collection="geo"),
    "look_up_in_layers": Example(ip="198.51.100.7", collections=["geo"], merge=True),
    "look_up_many_in_layers": Example({"ips": ["198.51.100.7"], "collections": ["geo"]}),
    "import_documents": Example("203.0.113.0/24,NZ,NZ-WGN,Wellington,6011\n", collection="geo"),
    "export_documents": Example(collection="geo"),
    "export_layers": Example(collections=["geo"], format="nginx", fields=["country_code"]),
    "create_index": Example({"keys": {"name": 1, "n": -1}}, collection="example.notes"),
    "list_indexes": Example(collection="example.notes"),
    "change_index": Example({"hidden": True}, collection="example.notes", name="name_1_n_-1"),
    "drop_index": Example(collection="example.notes", name="name_1_n_-1"),
    "run_transaction": Example(
        {
            "operations": [
                {
                    "op": "replace",
                    "collection": "example.accounts",
                    "id": "a",
                    "document": {"n": 9},
                },
                {
                    "op": "update",
                    "collection": "example.accounts",
                    "id": "a",
                    "update": {"$inc": {"n": -5}},
                },
                {
                    "op": "find",
                    "collection": "example.accounts",
                    "filter": {"n": {"$lt": 0}},
                    "expect": 0,
                },
            ]
        }
    ),
    "follow_changes": Example(collection="geo", follow=False),
    "list_collections": Example(),
    "create_collection": Example({"schema": _PARTS}, collection="example.parts"),
    "get_collection": Example(collection="example.parts"),
    "change_collection": Example(
        {"schema": {**_PARTS, "fields": {**_PARTS["fields"], "tags": _TAGS}}},
        collection="example.parts",
    ),
    "drop_collection": Example(collection="example.parts"),
    "rename_collection": Example(
        {"to": "example.memos", "replace": True}, collection="example.notes"
    ),
    "describe_layout": Example({"schema": _PARTS}),
    "who_am_i": Example(),
    "create_key": Example({"name": "example", "role": "read", "collections": ["example.*"]}),
    "list_keys": Example(),
    "revoke_key": Example(key="example"),
    "ticket_for_changes": Example(collection="geo"),
    "ticket_for_export": Example(collection="geo"),
    "ticket_for_backup": Example(),
    "health": Example(),
    "ready": Example(),
    "metrics": Example(),
    "take_backup": Example(),
    "describe_cluster": Example(),
    "change_group": Example({"draining": False}, group="main"),
}
