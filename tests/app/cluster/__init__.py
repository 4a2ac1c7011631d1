import pytest

pytest.register_assert_rewrite(
    "tests.app.cluster.support.bank",
    "tests.app.cluster.support.copies",
    "tests.app.cluster.support.history",
)
