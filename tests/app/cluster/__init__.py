"""Tests of a cluster's configuration, its tools, and what it guarantees when parts of it fail."""

import pytest

pytest.register_assert_rewrite(
    "tests.app.cluster.support.bank",
    "tests.app.cluster.support.copies",
    "tests.app.cluster.support.history",
)
