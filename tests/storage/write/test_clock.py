"""What expires, while the machine's clock is wrong."""

import time
from contextlib import closing

import pytest

from storage.write import clock, maintenance
from storage.write.outcomes import IdempotencyKey, Result
from tests.support.stores import create, insert, run

DAYS = 2 * 86_400


@pytest.fixture
def shift(monkeypatch):
    """Holds the seconds by which the two clocks are ahead."""
    shift = {"time": 0, "monotonic": 0}
    for name in shift:
        monkeypatch.setattr(clock, name, lambda name=name: getattr(time, name)() + shift[name])
    return shift


@pytest.mark.parametrize("jump", [DAYS, -DAYS])
def test_an_idempotency_key_outlasts_a_jump_but_not_its_day(tmp_path, shift, jump):
    def is_remembered():
        maintenance.step(store)
        return type(*run(store, insert("plain", 0), idempotency_key=key)) is Result

    key = IdempotencyKey(b"key", b"")
    with closing(create(tmp_path)) as store:
        shift["time"] = min(jump, 0)
        assert is_remembered()
        shift["time"] = max(jump, 0)
        assert is_remembered()
        with store.snapshot() as snapshot:
            assert snapshot.load_state().trimmed == 0
        shift["time"] = DAYS
        assert is_remembered()
        shift["monotonic"] = 601
        assert not is_remembered()
