"""JSON merge patch (RFC 7396)."""

from typing import Any

from schemas.values import Document


def merge_patch(target: Any, patch: Document) -> Document:
    """Return the patched document, leaving `target` as it was."""
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict):
            merged[name] = merge_patch(merged.get(name), value)
        else:
            merged[name] = value
    return merged
