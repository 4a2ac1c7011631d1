"""Designing, indexing, filling and looking into collections in the console."""

import pytest
from playwright.sync_api import expect

from tests.app.console.user import MARKUP
from tests.support.answers import count, find, ok

pytestmark = pytest.mark.slow


def test_a_typed_collection_is_designed_renamed_and_dropped(server, client, visit):
    user = visit(server)
    user.follow("New collection")
    user.enter("Name", "designed")
    for name, type, use in [("port", "uint16", "the key"), (MARKUP, "float64", "optional")]:
        user.enter("Field", name)
        user.choose("Type", type)
        user.choose("It is", use)
        user.press("Add field")
        expect(user.control("It is")).to_have_value("required")
    user.enter("Field", "port")
    user.press("Add field")
    user.is_told("Another field has this name.")
    expect(user.rows("Members").filter(has_text=MARKUP)).to_contain_text("168<img")
    user.page.reload()
    user.sees("A record takes 32 bytes")
    user.press("Create")
    user.sees("This collection is empty.")
    described = ok(client.get("/v1/collections/designed"))
    assert (described["schema"]["key"], described["record_bytes"]) == ("port", 32)

    user.follow("Definition")
    user.enter("Name", "redesigned")
    user.press("Rename")
    expect(user.page.get_by_role("heading", level=1)).to_have_text("redesigned")
    user.press("Drop collection")
    user.sees("This drops redesigned")
    user.press("Drop collection")
    expect(user.page.get_by_role("heading", level=1)).to_have_text("Collections")
    assert client.get("/v1/collections/redesigned").status_code == 404


def test_an_index_is_built_with_progress_and_dropped(server, client, visit, docs):
    lines = (f'{{"t": "running {n} walked {n * 7} sleeps w{n % 999}"}}\n' for n in range(150_000))
    ok(client.post(f"{docs}/import", content="".join(lines)))
    user = visit(server, f"{docs}/indexes")
    user.enter("Keys", '{"t": "text"}')
    user.enter("Options", '{"name": "words"}')
    user.press("Build")
    expect(user.page.get_by_role("progressbar", name="words")).to_be_visible()
    expect(user.card("New index")).to_contain_text("The index words is ready.", timeout=120_000)
    user.press("Drop")
    user.press("Drop")
    expect(user.rows("Indexes")).to_have_count(1)
    assert len(ok(client.get(f"{docs}/indexes"))["indexes"]) == 1


def test_a_dropped_file_is_tried_mapped_and_imported(server, client, visit, geo):
    user = visit(server, geo)
    user.follow("Import a file")
    rows = ["network,country,Ort", "10.0.0.0/8,de,Köln", f"{MARKUP},fr,Nice", "::/8,fr,Lyon"]
    user.drop("places.csv", "\n".join(rows))
    expect(user.control("Field for network")).to_have_value("cidr")
    expect(user.rows("Bad rows")).to_contain_text(["3"])
    user.enter("Field for Ort", "nearest_city")
    user.press("Try this mapping")
    expect(user.rows("Sample").first).to_contain_text("Köln")
    assert count(client, geo) == 0

    user.choose("After a bad row", "store the rest")
    user.press("Import")
    user.sees("Imported 2 records.")
    assert [it["nearest_city"] for it in find(client, geo)] == ["Köln", "Lyon"]


def test_a_replacing_import_asks_first(server, client, visit, docs):
    ok(client.post(f"{docs}/documents", json={"_id": "old"}), 201)
    user = visit(server, f"import?collection={docs.rpartition('/')[2]}")
    user.choose("Mode", "replace everything")
    user.drop("new.ndjson", '{"_id": "new"}\n')
    user.press("Import")
    user.sees("This removes from")
    assert find(client, docs) == [{"_id": "old"}]
    user.press("Import")
    user.sees("Imported 1 record.")
    assert find(client, docs) == [{"_id": "new"}]


def test_a_lookup_says_which_collection_gave_each_field(server, client, visit, create):
    mine, vendor = create("geo"), create("geo")
    ok(client.post(f"{mine}/documents", json={"cidr": "10.1.0.0/16", "region": "Office"}), 201)
    wide = {"cidr": "10.0.0.0/8", "region": "Far", "position": {"lat": 48, "lon": 2}}
    ok(client.post(f"{vendor}/documents", json=wide), 201)
    mine, vendor = (path.rpartition("/")[2] for path in (mine, vendor))
    user = visit(server, f"lookup?in={mine}&in={vendor}")
    user.enter("IP address", "10.1.2.3")
    user.press("Look up")
    expect(user.rows("Fields").filter(has_text="region")).to_have_text(f"regionOffice{mine}")
    expect(user.rows("Fields").filter(has_text="position")).to_contain_text(vendor)
    expect(user.page.get_by_label("Map").locator("canvas")).to_be_visible()
    user.enter("IP address", "11.0.0.1")
    user.press("Look up")
    user.sees("No network holds 11.0.0.1.")


def test_the_map_searches_its_area(server, client, visit, geo):
    places = [{"cidr": f"10.{n}.0.0/16", "position": {"lat": 0, "lon": n * 50}} for n in range(3)]
    ok(client.post(f"{geo}/documents", json=places), 201)
    user = visit(server, f"{geo}/map")
    user.sees("3 places")
    user.press("Search this area")
    user.sees("3 places")
    user.type_code("Filter", '{"position.lon": 50}')
    user.press("Find")
    user.sees("1 place")
    user.type_code("Filter", "{}")
    user.press("Search this area")
    user.sees("1 place")
