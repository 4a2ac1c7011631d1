"""This module provides the console's page, and says where each of its files is."""

import secrets
from functools import cache
from pathlib import Path

import orjson

from app.http.assets import packaged

_STATIC = Path(__file__).with_name("static")
_ACE = "django-static-ace-builds", "django_static_ace_builds/static/ace-builds"
_LEAFLET = "XStatic-Leaflet", "xstatic/pkg/leaflet/data"
_LIBRARIES = {
    "ace.js": _ACE,
    "mode-json.js": _ACE,
    "mode-sql.js": _ACE,
    "leaflet.js": _LEAFLET,
    "leaflet.css": _LEAFLET,
    "Chart.bundle.js": ("chartkick", "chartkick/django/static/chartkick"),
}
#: The page holds an access key and shows stored text. So it runs no inline script, talks to no other
#: server and cannot be framed. The nonce is for the style sheets that the editor makes.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def page() -> tuple[bytes, str]:
    """Return the page and its Content-Security-Policy."""
    nonce, html = secrets.token_urlsafe(16), Path(__file__).with_name("index.html").read_text()
    return html.format(nonce=nonce).encode(), _POLICY.format(nonce=nonce)


@cache
def files() -> dict[str, Path]:
    own = {it.relative_to(_STATIC).as_posix(): it for it in _STATIC.rglob("*.*")}
    return own | {f"lib/{name}": packaged(*place) / name for name, place in _LIBRARIES.items()}


@cache
def outlines() -> bytes:
    """Return the countries as GeoJSON. The map draws them in place of tiles."""
    countries = sorted(packaged("countryinfo", "countryinfo/data").glob("*.json"))
    shapes = (orjson.loads(it.read_bytes()).get("geoJSON") or {} for it in countries)
    geometries = [it["geometry"] for shape in shapes for it in shape.get("features", [])]
    return orjson.dumps({"type": "GeometryCollection", "geometries": geometries})
