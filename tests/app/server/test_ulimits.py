"""A server, and the commands on its folder, under the limits that `ulimit` sets."""

from contextlib import ExitStack

from storage.engine.environment import FORMAT
from tests.formats import unpack
from tests.support.answers import ok, send
from tests.support.server import limited, lodestore, wait_until


def test_too_little_address_space_is_blamed_on_map_bytes(start, tmp_path):
    data, limits = tmp_path / "data", {"AS": 4 << 30}
    backup = unpack(FORMAT, "backup", tmp_path / "backup")
    for command in (["restore", backup], ["check"], ["compact"], ["serve", "--port", 0]):
        refusal = lodestore(*command, "--data", data, preexec_fn=limited(limits))
        assert refusal.returncode == 1 and "map_bytes" in refusal.stderr
        assert "damaged" not in refusal.stderr
        if command[0] != "serve":
            env = {"LODESTORE_MAP_BYTES": "256MiB"}
            done = lodestore(*command, "--data", data, env=env, preexec_fn=limited(limits))
            assert done.returncode == 0, done.stderr
    ok(start("--map-bytes", "256MiB", limits=limits).client.get("/ready"))


def test_running_out_of_files_is_logged_and_passes(start):
    server = start(workers=1, limits={"NOFILE": 100})
    with ExitStack() as stack:
        for _ in range(150):
            stack.enter_context(send(server, b""))
        wait_until(lambda: "ulimit -n" in server.log())
    wait_until(lambda: lodestore("health", "--port", server.port).returncode == 0)
