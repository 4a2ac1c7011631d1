"""/docs in a real browser."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from app.http.openapi.examples import EXAMPLES

pytestmark = pytest.mark.slow


@pytest.fixture
def visit(browser):
    """Open a server's docs. They must ask nothing of any other origin, and log no error."""
    page = browser.new_page()
    origins, requests, errors = [], [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    # A request that the page's own policy blocks shows only here.
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def visit(server):
        origins.append(f"{server.url}/")
        page.goto(server.url)
        expect(page.locator(".opblock")).to_have_count(len(EXAMPLES))
        return page

    yield visit
    page.close()
    assert [url for url in requests if not url.startswith(tuple(origins))] == []
    assert errors == []


def execute(operation):
    """Try an operation as it stands, and return its status."""
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Execute").click()
    return int(operation.locator(".live-responses-table tbody .response-col_status").inner_text())


def authorize(page):
    dialog = page.locator(".modal-ux")
    page.locator(".btn.authorize").click()
    dialog.get_by_role("textbox").fill("secret")
    dialog.locator(".authorize").click()
    dialog.locator(".btn-done").click()
    expect(page.locator("section.models")).to_contain_text("Returned: geo")


@pytest.mark.long
def test_every_example_succeeds_from_top_to_bottom(start, visit):
    server = start(env={"LODESTORE_ADMIN_KEY": "secret"}, workers=1)
    page = visit(server)
    authorize(page)
    for operation in page.locator(".opblock").all():
        assert 200 <= execute(operation) < 300, operation.inner_text()
        operation.locator(".opblock-summary-control").click()
    assert server.client.get("/v1/collections/geo/lookup/198.51.100.7").json()["radius"] == 12.5


def test_authorizing_reveals_collections_and_logging_out_hides_them(start, visit):
    page = visit(start(env={"LODESTORE_ADMIN_KEY": "secret"}, workers=1))
    schemas, dialog = page.locator("section.models"), page.locator(".modal-ux")
    expect(schemas).to_contain_text("StoredDocument")
    expect(schemas).not_to_contain_text("Returned: geo")

    authorize(page)
    assert execute(page.locator(".opblock").first) == 201

    page.locator(".btn.authorize").click()
    dialog.get_by_text("Logout").click()
    expect(schemas).not_to_contain_text("Returned: geo")


def test_names_stay_text(start, visit):
    server = start(workers=1)
    name, field = "<i id=markup>**name**</i>", "<img id=markup src=x>[field](x)"
    schema = {"fields": {field: {"type": "symbol", "default": field}}}
    server.client.put(f"/v1/collections/{quote(name, safe='')}", json={"schema": schema})
    page = visit(server)
    shape = page.locator("section.models article", has_text=f"Input: {name}").first
    shape.get_by_role("button", name="Expand all").first.click()
    expect(shape).to_contain_text(field)
    expect(page.locator("#markup")).to_have_count(0)
