"""This module says which errors each route can answer with."""

from collections import defaultdict

from app.access import Role
from app.http.routing import COLLECTION, Honours, Media, Route
from schemas.errors import Code

_QUERY = "bad_filter bad_pipeline expression_failed limit_exceeded index_not_found"
_FIND = f"{_QUERY} bad_sort bad_projection bad_cursor bad_hint"
_ID = "document_not_found ambiguous_id invalid_network"
_STORE = "invalid_document duplicate_key too_large collection_changed"
_UPDATE = f"{_STORE} {_QUERY} bad_update update_failed"
_LOOKUP = f"{_QUERY} collection_not_found is_a_view bad_projection"
_FILE = "invalid_row unreadable_file would_shrink"
_DEFINE = f"{_QUERY} bad_definition bad_sort bad_projection"

#: These are the codes that do not follow from a route's declaration, by the name of its handler.
_OWN = {
    "insert_documents": _STORE,
    "get_document": _ID,
    "put_document": f"{_ID} {_STORE}",
    "patch_document": f"{_ID} {_UPDATE}",
    "delete_document": f"{_ID} collection_changed",
    "update_matching": _UPDATE,
    "delete_matching": f"{_QUERY} collection_changed",
    "list_documents": _FIND,
    "find_documents": _FIND,
    "explain_find": _FIND,
    "count_documents": _QUERY,
    "run_pipeline": f"{_FIND} {_UPDATE} bad_pipeline disk_full",
    "run_sql": f"{_UPDATE} {_LOOKUP} bad_sql disk_full outcome_unknown",
    "distinct_values": _QUERY,
    "look_up_address": f"{_LOOKUP} document_not_found",
    "look_up_addresses": _LOOKUP,
    "look_up_in_layers": _LOOKUP,
    "look_up_many_in_layers": _LOOKUP,
    "import_documents": f"{_STORE} {_FILE} bad_definition collection_exists",
    "export_documents": f"{_QUERY} bad_projection disk_full",
    "export_layers": f"{_LOOKUP} disk_full",
    "create_index": f"{_DEFINE} {_STORE} index_conflict",
    "change_index": "index_not_found bad_definition",
    "drop_index": "index_not_found",
    "run_transaction": f"{_FIND} {_UPDATE} {_ID} {_LOOKUP} expectation_failed precondition_failed",
    "follow_changes": "token_expired",
    "create_collection": f"{_DEFINE} collection_exists",
    "change_collection": f"{_DEFINE} {_STORE}",
    "rename_collection": "collection_exists",
    "describe_layout": "bad_definition",
    "create_key": "key_exists limit_exceeded",
    "revoke_key": "key_not_found",
    "change_group": "group_not_found",
    "take_backup": "disk_full",
    "ready": "damaged timeout no_quorum disk_full",
}


def refusals(route: Route) -> dict[int, list[Code]]:
    """Return a route's codes by status, apart from those of a request that is not valid HTTP."""
    is_guarded = route.role > Role.ANYONE
    follows = {
        "bad_parameter foreign_origin internal": True,
        "unauthenticated forbidden damaged overloaded timeout no_quorum": is_guarded,
        "outcome_unknown disk_full": route.role > Role.READ and route.method != "GET",
        "collection_not_found is_a_view": route.path.startswith(COLLECTION),
        "too_large limit_exceeded": route.body,
        "malformed_json invalid_document": route.query
        or (route.body and not isinstance(route.body, Media)),
        "idempotency_mismatch answer_expired": Honours.IDEMPOTENCY_KEY in route.honours,
        "precondition_failed": Honours.PRECONDITION in route.honours,
        _OWN.get(route.handler.__name__, ""): True,
    }
    codes = {Code(name) for names, holds in follows.items() if holds for name in names.split()}
    by_status = defaultdict(list)
    for code in filter(codes.__contains__, Code):
        by_status[code.status].append(code)
    return dict(sorted(by_status.items()))
