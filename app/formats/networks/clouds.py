"""This module reads the JSON in which clouds and blocklists publish their networks.

A cloud may list a network under several services. Such entries become one row, which has all of their
values, joined by commas.
"""

from collections.abc import Callable, Iterator
from typing import Any

from app.formats.networks.ranges import is_place
from app.formats.records import each_record, reached
from app.formats.rows import CellRows, Columns, Records, unreadable
from schemas.errors import Problem
from schemas.values import Document

#: An entry is a network, its service and its region.
_Entries = Iterator[tuple[Any, Any, Any]]


def _objects(document: Any, *paths: str) -> Iterator[Document]:
    return (item for item in _items(document, *paths) if isinstance(item, dict))


def _items(document: Any, *paths: str) -> Iterator[Any]:
    for path in paths:
        for found in reached(document, path.split(".")):
            yield from found if isinstance(found, list) else ()


def _aws(document: Document) -> _Entries:
    for item in _objects(document, "prefixes", "ipv6_prefixes"):
        yield (
            item.get("ip_prefix", item.get("ipv6_prefix")),
            item.get("service"),
            item.get("region"),
        )


def _google(document: Document) -> _Entries:
    for item in _objects(document, "prefixes"):
        yield item.get("ipv4Prefix", item.get("ipv6Prefix")), item.get("service"), item.get("scope")


def _azure(document: Document) -> _Entries:
    for tag in _objects(document, "values"):
        service = str(tag.get("name", "")).partition(".")[0]
        region = next(reached(tag, ["properties", "region"]), None)
        yield from ((it, service, region) for it in _items(tag, "properties.addressPrefixes"))


def _oracle(document: Document) -> _Entries:
    for region in _objects(document, "regions"):
        for item in _objects(region, "cidrs"):
            for tag in [*_items(item, "tags")] or [None]:
                yield item.get("cidr"), tag, region.get("region")


def _listed(*paths: str) -> Callable[[Document], _Entries]:
    return lambda document: ((network, None, None) for network in _items(document, *paths))


def _fastly(document: Document) -> _Entries:
    names = ("addresses", "ipv6_addresses")
    return _listed(*names * (document.keys() == set(names)))(document)


def _github(document: Document) -> _Entries:
    for service in document if "verifiable_password_authentication" in document else ():
        networks = (it for it in _items(document, service) if type(it) is str and is_place(it))
        yield from ((network, service, None) for network in networks)


def _spamhaus(document: Document) -> _Entries:
    if "sblid" in document:
        yield document.get("cidr"), document["sblid"], None


_PUBLISHERS = {
    "AWS": _aws,
    "Google": _google,
    "Azure": _azure,
    "Oracle": _oracle,
    "Cloudflare": _listed("result.ipv4_cidrs", "result.ipv6_cidrs"),
    "Fastly": _fastly,
    "GitHub": _github,
    "Spamhaus": _spamhaus,
}


def recognised(source: Records, first: Document) -> Columns | None:
    """Return a file's networks as a table, if its first document has a publisher's layout."""
    for publisher, entries in _PUBLISHERS.items():
        network = next(entries(first), (None,))[0]
        if type(network) is str and is_place(network):
            return Columns(
                format=source.format,
                encoding=source.encoding,
                layout=publisher,
                has_networks=True,
                extras=frozenset(["source", *["service"] * (publisher == "Spamhaus")]),
                names=["network", "service", "region", "source"],
                rows=lambda: _rows(source, publisher, entries),  # noqa: B023
            )
    return None


def _rows(source: Records, publisher: str, entries: Callable[[Document], _Entries]) -> CellRows:
    number = 0
    for line, row in source.rows():
        if isinstance(row, Problem):
            raise unreadable(row.detail, line)
        for document in each_record(each for each in [(line, row)]):
            merged: dict[str, tuple[dict[str, None], ...]] = {}
            for network, *values in entries(document):
                for seen, value in zip(
                    merged.setdefault(str(network), ({}, {})), values, strict=True
                ):
                    seen.update({str(value): None} if value else {})
            for network, columns in merged.items():
                number += 1
                yield number, [network, *map(",".join, columns), publisher]
