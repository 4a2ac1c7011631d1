"""Browsing, querying and editing in the console."""

import json
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.app.console.user import MARKUP
from tests.formats import EVERY_TYPE
from tests.support import field_values
from tests.support.answers import count, find, ok

pytestmark = pytest.mark.slow


@pytest.fixture
def numbers(client, docs):
    documents = [{"_id": n, "n": n, "word": f"w{n % 3}"} for n in range(120)]
    ok(client.post(f"{docs}/documents", json=documents), 201)
    return docs


def test_pages_keep_their_place_in_the_url(server, visit, numbers):
    user = visit(server)
    user.follow(numbers.rpartition("/")[2])
    user.sees("120 documents in all")
    user.enter("Sort", '{"n": -1}')
    user.press("Find")
    first = user.rows("Documents").first
    for button, number in [("Next page", 69), ("Next page", 19), ("Previous page", 69)]:
        user.press(button)
        expect(first).to_contain_text(f"{number}w")
    user.page.reload()
    expect(first).to_contain_text("69w")
    user.page.go_back()
    expect(user.rows("Documents")).to_have_count(20)


def test_a_built_filter_has_a_plan_and_an_export(server, client, visit, numbers):
    ok(client.post(f"{numbers}/indexes", json={"keys": {"n": 1}}), 201)
    user = visit(server, numbers)
    user.sees("120 documents in all")
    user.page.get_by_text("Build a filter").click()
    for condition in [("n", "is below", "9"), ("word", "is", "w1"), ("n", "is above", "1")]:
        user.enter("Field", condition[0])
        user.choose("Test", condition[1])
        user.enter("Value", condition[2])
        user.press("Add condition")
    user.press("Find")
    expect(user.rows("Documents")).to_have_count(2)
    user.press("Show plan")
    expect(user.card("Plan")).to_contain_text("n_1")

    user.press("Export")
    user.choose("Format", "mmdb")
    user.press("Download")
    user.is_told("a cidr field")
    user.choose("Format", "csv")
    assert user.download("Download").read_text().split() == ["_id,n,word", "4,4,w1", "7,7,w1"]


def test_the_builder_reads_a_date_as_a_date(server, client, visit, docs):
    dates = [{"at": {"$date": f"{year}-01-01T00:00:00Z"}} for year in (2020, 2021)]
    ok(client.post(f"{docs}/documents", json=dates), 201)
    user = visit(server, docs)
    user.sees("2 documents in all")
    user.page.get_by_text("Build a filter").click()
    user.enter("Field", "at")
    user.enter("Value", "2020-01-01T00:00:00Z")
    user.press("Add condition")
    user.press("Find")
    user.sees("1 document in all")


def test_empty_and_faulty_queries_say_so(server, visit, docs):
    user = visit(server, docs)
    user.sees("This collection is empty.")
    for text, message in [("{", "not valid JSON"), ('{"a": {"$no": 1}}', "$no")]:
        user.type_code("Filter", text)
        user.press("Find")
        user.is_told(message)
    user.go("collections/missing")
    user.is_told("missing")
    user.go("%")
    user.sees("There is no such screen.")


def test_a_document_is_added_edited_and_deleted(server, client, visit, docs):
    user = visit(server, docs)
    user.press("Add document")
    user.type_code("JSON", '{"_id": "a", "big": 9007199254740993, "2": 1.0, "1": 0}')
    user.press("Add")
    user.sees("9007199254740993")
    user.open_row()
    user.type_code("JSON", user.code("JSON").replace('"1": 0', '"1": "new"'))
    user.press("Save")
    user.has_no_dialog()
    stored = '{"_id":"a","big":9007199254740993,"2":1.0,"1":"new"}'
    assert client.get(f"{docs}/documents/a").text == stored

    expect(user.rows("Documents")).to_contain_text(["new"])
    user.open_row()
    user.press("Delete")
    user.press("Cancel")
    assert count(client, docs) == 1
    user.press("Delete")
    user.press("Delete")
    user.sees("This collection is empty.")


@pytest.mark.parametrize("is_typed", [False, True])
def test_saving_changes_nothing_else(server, client, create, visit, is_typed):
    path = create(field_values.EVERY_TYPE if is_typed else None)
    record = {name: values[0] for name, values in field_values.UNCHANGED.items()}
    document = {**record, "nets": ["::/3"]} if is_typed else {"_id": {"k": [1]}, **EVERY_TYPE}
    ok(client.post(f"{path}/documents", json={**document, "symbol": "old"}), 201)
    before = client.get(f"{path}/export").text
    user = visit(server, path)
    user.open_row()
    user.type_code("JSON", user.code("JSON").replace('"old"', '"new"'))
    user.press("Save")
    user.has_no_dialog()
    assert client.get(f"{path}/export").text == before.replace('"old"', '"new"')


@pytest.mark.parametrize("schema", [None, {"fields": {"by": {"type": "symbol", "optional": True}}}])
def test_a_change_by_someone_else_is_a_conflict(server, client, visit, create, schema):
    docs = create(schema)
    ok(client.put(f"{docs}/documents/a", json={}), 201)
    user = visit(server, docs)
    user.open_row()
    user.type_code("JSON", '{"by": "me"}')
    theirs = {"_id": "a", "new": "them"}
    if schema:
        fields = {"new": schema["fields"]["by"], **schema["fields"]}
        ok(client.patch(docs, json={"schema": {"fields": fields}}))
    ok(client.put(f"{docs}/documents/a", json=theirs))
    user.press("Save")
    user.is_told("Someone else has changed this document")
    assert json.loads(user.code("Their version")) == find(client, docs)[0] == theirs
    user.press("Go on with mine")
    user.press("Save")
    user.has_no_dialog()
    assert find(client, docs) == [{"_id": "a", "by": "me"}]


def test_a_pipeline_is_built_run_and_exported(server, visit, numbers):
    user = visit(server, f"{numbers}/pipeline")
    user.type_code("Pipeline", '[{"$match": {"_id": {"$lt": 7}}}]')
    user.choose("Stage", "$count")
    user.press("Add stage")
    user.press("Run")
    expect(user.rows("Results")).to_have_text(["Open7"])
    user.press("Show plan")
    user.sees("_id_")
    assert user.download("Export").read_text() == '{"count":7}\n'


def test_a_link_does_not_write(server, client, visit, numbers):
    target = f"{numbers}-copy"
    pipeline = json.dumps([{"$out": target.rpartition("/")[2]}])
    user = visit(server, f"{numbers}/pipeline?pipeline={quote(pipeline)}")
    user.sees("waits for Run")
    user.press("Run")
    assert client.get(target).status_code == 404
    user.press("Run")
    user.sees("have been written")
    assert count(client, target) == 120


def test_markup_stays_text_on_every_tab(server, client, visit):
    path = f"/v1/collections/{quote(MARKUP + '/?#%', safe='')}"
    document = {"_id": MARKUP, MARKUP: MARKUP, "at": {"lat": 0, "lon": 0}, "net": "::/0"}
    ok(client.post(f"{path}/documents", json=document), 201)
    ok(client.post(f"{path}/indexes", json={"keys": {"net": "cidr"}, "name": MARKUP}), 201)
    user = visit(server)
    user.follow(MARKUP + "/?#%")

    def shows_it(element):
        expect(element).to_contain_text(MARKUP)
        expect(user.page.locator("#markup")).to_have_count(0)

    shows_it(user.rows("Documents"))
    user.open_row()
    shows_it(user.front)
    user.press("Close")
    user.follow("Map")
    user.sees("1 place")
    user.page.get_by_label("Map", exact=True).click()
    shows_it(user.page.locator(".leaflet-popup"))
    user.follow("Indexes")
    user.press("Drop")
    shows_it(user.front)
    user.press("Cancel")
    user.follow("Changes")
    user.sees("Listening")
    ok(client.post(f"{path}/documents", json={"a": MARKUP}), 201)
    shows_it(user.rows("Changes"))
    user.follow("Definition")
    shows_it(user.card("Description"))
    user.follow("Lookup")
    user.enter("IP address", "::1")
    user.press("Look up")
    shows_it(user.card("Merged"))
    ok(client.delete(path), 204)


def test_the_keyboard_alone_finds_and_edits(server, client, visit, numbers):
    user = visit(server, numbers)
    keys = user.page.keyboard

    def tab_to(element):
        for _ in range(40):
            if element.evaluate("it => it === document.activeElement"):
                return
            keys.press("Tab")
        pytest.fail("Tab never gets there")

    def submit(text):
        keys.press("ControlOrMeta+a")
        keys.insert_text(text)
        keys.press("ControlOrMeta+Enter")

    user.sees("120 documents in all")
    tab_to(user.control("Filter"))
    submit('{"n": 5}')
    user.sees("1 document in all")
    tab_to(user.button("Open"))
    keys.press("Enter")
    tab_to(user.page.get_by_label("JSON"))
    submit('{"n": 5, "word": "typed"}')
    user.has_no_dialog()
    assert count(client, numbers, {"word": "typed"}) == 1


def test_sql_gives_a_table_a_chart_and_a_plan_and_asks_before_it_writes(
    server, client, visit, numbers
):
    name = numbers.rpartition("/")[2]
    user = visit(server, f"sql?query={quote(f'/* x */ DELETE FROM {name} WHERE n > 99')}")
    user.sees("waits for Run")
    user.press("Run")
    user.sees("will delete documents")
    assert count(client, numbers) == 120
    user.press("Run")
    user.sees("Changed 20 documents.")

    user.type_code("SQL", f"""SELECT word, count(*) AS "{MARKUP}" FROM {name} GROUP BY 1""")
    user.press("Run")
    expect(user.rows("Rows")).to_have_text(["w034", "w133", "w233"])
    expect(user.card("Chart").get_by_role("img")).to_be_visible()
    assert json.loads(user.download("Export").read_text())["rows"][0] == ["w0", 34]
    user.press("Show plan")
    user.sees("collection scan")
    user.type_code("SQL", "SELECT 1,\n  nothing(2)")
    user.press("Run")
    user.is_told("line 2, column 3")
