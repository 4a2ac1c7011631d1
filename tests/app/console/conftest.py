import pytest

from tests.app.console.user import User


@pytest.fixture
def visit(browser):
    """Open a server's console. It must ask nothing of any other origin, and break no policy."""
    users = []

    def visit(server, place="", key=None, **options):
        users.append(User(browser.new_page(**options), server))
        users[-1].go(place)
        if key:
            users[-1].sign_in(key)
        return users[-1]

    yield visit
    for user in users:
        injected = user.page.locator("#markup").count()
        user.page.close()
        assert [url for url in user.requests if user.server.url not in url[:60]] == []
        assert (user.errors, injected) == ([], 0)
