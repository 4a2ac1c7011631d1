import pytest

pytest.register_assert_rewrite(
    "tests.cluster.bank", "tests.cluster.copies", "tests.cluster.history"
)
