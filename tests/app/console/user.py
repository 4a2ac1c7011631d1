"""A person at the console, who finds things by their names and roles."""

from pathlib import Path

from playwright.sync_api import expect

#: If the console ever takes this for markup, the fixture `visit` finds the element.
MARKUP = "<img id=markup src=x onerror=alert(1)>"


class User:
    def __init__(self, page, server):
        self.page, self.server, self.requests, self.errors = page, server, [], []
        page.on("request", self._requested)
        page.on("pageerror", self.errors.append)
        page.on("console", self._logged)

    def _requested(self, request):
        if not request.url.startswith("data:"):
            self.requests.append(request.url)

    def _logged(self, message):
        # The browser also logs each refusal of the server, which is no fault of the page.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.errors.append(message.text)

    @property
    def front(self):
        """The topmost dialog, or else the page."""
        dialogs = self.page.get_by_role("dialog")
        return dialogs.last if dialogs.count() else self.page

    def go(self, place):
        self.page.goto(f"{self.server.url}/console#/{place.removeprefix('/v1/')}")

    def sign_in(self, key):
        self.enter("Access key", key)
        self.press("Sign in")

    def control(self, label):
        return self.front.get_by_label(label, exact=True).and_(
            self.page.locator("input, select, textarea")
        )

    def button(self, name):
        return self.front.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).first.click()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def enter(self, label, text):
        self.control(label).fill(text)

    def choose(self, label, option):
        self.control(label).select_option(option)

    def type_code(self, label, text):
        self.control(label).press("ControlOrMeta+a")
        self.page.keyboard.insert_text(text)

    def code(self, label):
        return self.control(label).evaluate("it => ace.edit(it.closest('.editor')).getValue()")

    def open_row(self, number=0):
        self.button("Open").nth(number).click()
        expect(self.page.get_by_role("dialog")).to_be_visible()

    def rows(self, table):
        return self.page.get_by_role("group", name=table, exact=True).locator("tbody tr")

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def sees(self, text):
        expect(self.page.locator("main")).to_contain_text(text)

    def is_told(self, text):
        expect(self.page.get_by_role("alert").last).to_contain_text(text)

    def has_no_dialog(self):
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def download(self, button):
        with self.page.expect_download() as started:
            self.press(button)
        return Path(started.value.path())

    def drop(self, name, text):
        files = self.page.evaluate_handle(
            "([name, text]) => { const it = new DataTransfer();"
            " it.items.add(new File([text], name)); return it }",
            [name, text],
        )
        self.page.locator(".drop").dispatch_event("drop", {"dataTransfer": files})
