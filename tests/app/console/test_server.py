"""Keys, health and backups in the console, and a server that goes away."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.answers import ok
from tests.support.keys import ADMIN, make_key
from tests.support.server import succeeds

pytestmark = pytest.mark.slow
GEO = "/v1/collections/geo"
TABS = ["documents", "pipeline", "map", "indexes", "changes", "definition"]
SCREENS = [
    "",
    "new",
    "sql?query=SELECT+*+FROM+geo",
    "lookup?ip=10.0.0.1",
    "import",
    "server",
    "keys",
    *(f"{GEO}/{it}" for it in TABS),
]


@pytest.fixture
def guarded(start):
    server = start(env=ADMIN, workers=1)
    record = {"cidr": "10.0.0.0/8", "region": "Long" * 9, "position": {"lat": 1, "lon": 2}}
    ok(server.client.post(f"{GEO}/documents", json=record), 201)
    return server


def test_a_key_is_made_used_and_revoked(guarded, visit):
    ok(guarded.client.put("/v1/collections/hidden"), 201)
    admin = visit(guarded, "keys", "wrong")
    admin.is_told("does not know this key")
    admin.sign_in("admin-secret")
    admin.enter("Name", "analyst")
    admin.enter("Collections", "geo, shop.*")
    admin.enter("Expires", "2999-01-01T00:00")
    admin.press("Make key")
    secret = admin.control("Secret").input_value()
    admin.press("Done")
    expect(admin.rows("Keys")).to_contain_text(["analystreadgeo, shop.*"])

    analyst = visit(guarded, key=secret)
    expect(analyst.rows("Collections")).to_have_text([re.compile("^geo")])
    analyst.go(f"{GEO}/changes")
    analyst.sees("Listening")
    admin.press("Revoke")
    admin.press("Revoke")
    admin.sees("There are no keys")
    analyst.is_told("ended the feed")
    analyst.follow("Documents")
    expect(analyst.card("Sign in")).to_be_visible()


def test_a_read_key_is_offered_no_write(guarded, visit):
    user = visit(guarded, GEO, make_key(guarded.client)["key"])
    writes = re.compile("Add document|Save|Delete|Build$|Drop|Rename|Import|Keys|backup|New")

    def offers_none(text):
        user.sees(text)
        expect(user.page.locator("a, button").filter(has_text=writes)).to_have_count(0)

    user.open_row()
    offers_none("10.0.0.0/8")
    user.press("Close")
    user.press("Export")
    assert "10.0.0.0/8" in user.download("Download").read_text()
    for place, text in {
        f"{GEO}/indexes": "_id_",
        f"{GEO}/definition": "A record takes",
        "server": "Room left",
        "keys": "does not allow",
        "": "typed",
    }.items():
        user.go(place)
        offers_none(text)


def test_the_charts_move_and_a_backup_restores(guarded, visit, tmp_path):
    user = visit(guarded, "server", "admin-secret")
    user.sees("Room left")
    for n in range(20):
        ok(guarded.client.post(f"{GEO}/documents", json={"cidr": f"11.{n}.0.0/16"}), 201)
    expect(user.card("Each second")).to_contain_text(re.compile(r"changes: (?!0 )"))
    expect(user.card("Latency")).to_contain_text(re.compile(r"half within: [\d.]+ ms"))
    for title in ("Space", "Scrub", "Cluster"):
        expect(user.card(title)).to_contain_text(re.compile(r": \d"))
    succeeds("restore", user.download("Download a backup"), "--data", tmp_path / "restored")


def test_a_stopped_server_is_reported_and_no_typing_is_lost(guarded, start, visit):
    editor, watcher, charts = (
        visit(guarded, place, "admin-secret") for place in (GEO, f"{GEO}/changes", "server")
    )
    editor.press("Add document")
    editor.type_code("JSON", '{"cidr": "12.0.0.0/8"}')
    watcher.sees("Listening")
    charts.sees("Room left")
    guarded.kill()
    editor.press("Add")
    editor.is_told("may have applied it")
    watcher.is_told("The connection is lost")
    charts.is_told("cannot be reached")

    start("--port", guarded.port, env=ADMIN, workers=1)
    editor.press("Add")
    editor.sees("2 documents in all")
    expect(watcher.rows("Changes")).to_contain_text(["insert12.0.0.0/8"])
    expect(charts.page.get_by_role("alert")).to_have_count(0)


def test_every_screen_fits_a_phone(guarded, visit):
    user = visit(guarded, key="admin-secret", viewport={"width": 360, "height": 740})
    user.sees("typed")
    for place in SCREENS:
        user.go(place)
        user.page.reload()
        expect(user.page.get_by_role("heading", level=1)).to_be_visible()
        expect(user.page.get_by_text("Loading…")).to_have_count(0)
        expect(user.page.get_by_role("alert")).to_have_count(0)
        assert user.page.evaluate("document.documentElement.scrollWidth") <= 360, place
