"""One group's writer, as the other groups use it."""

from contextlib import closing

from schemas.placement import Group
from storage.admin.salvage import salvage
from storage.engine import waiting
from storage.write.commands.groups import Enlist
from storage.write.commands.phases import Finish, Hold
from storage.write.outcomes import Result
from tests.support.stores import TARGETS, create, kill, run


def test_those_in_the_line_get_their_holds_first_and_in_turn(tmp_path, monkeypatch):
    def takes(id, name="plain"):
        return type(*run(store, Hold(id, [TARGETS[name].id], 2, b"write" not in id))) is Result

    now = 0
    monkeypatch.setattr(waiting, "monotonic", lambda: now)
    with closing(create(tmp_path)) as store:
        assert takes(b"first write")
        assert not any(map(takes, (b"write", b"dead", b"move", b"cancelled", b"backup")))
        assert takes(b"write elsewhere", "geo")
        run(store, Finish([b"first write"], False))
        now = 1
        assert not any(map(takes, (b"write", b"backup", b"move", b"cancelled")))
        now = 2
        assert list(map(takes, (b"write", b"backup", b"move"))) == [False, False, True]
        run(store, Finish([b"move", b"cancelled"], False))
        assert list(map(takes, (b"write", b"backup"))) == [False, True]
        run(store, Finish([b"backup"], False))
        assert takes(b"write")


def test_salvage_warns_of_groups_that_only_the_journal_names(tmp_path):
    store, said = create(tmp_path), []
    run(store, Enlist("a", Group(0, "epoch"), 0))
    kill(store)
    assert not salvage(tmp_path, tmp_path / "new", 1 << 26, said.append)
    assert said == ["The folder is one group's, so the copy lacks what the other groups held."]
