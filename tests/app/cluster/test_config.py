"""`lodestore cluster`: what it writes, and how real NATS servers behave on it."""

import asyncio
import json
import signal
import socket
import ssl
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import nats
import pytest

from app.cluster.jetstream import natsconf
from app.cluster.jetstream.natsconf import Address
from app.cluster.jetstream.retiring import Replicas, Survey
from loadtests.harness.processes import running
from loadtests.nats import install
from schemas.errors import Failure
from tests.app.cluster.support.harness import PATIENCE, free_port
from tests.support.answers import ok
from tests.support.server import lodestore, wait_until


def address():
    return f"127.0.0.1:{free_port()}:{free_port()}"


def succeeds(*arguments, **options):
    done = lodestore("cluster", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(*arguments, **options):
    done = lodestore("cluster", *arguments, **options)
    assert done.returncode == 1
    (sentence,) = done.stderr.splitlines()
    return sentence


def variables(folder):
    return dict(line.split("=") for line in (folder / "cluster.env").read_text().splitlines())


def read(file):
    text = file.read_text()
    return json.loads(text[text.index("{") :])


def write(folder, *addresses):
    return natsconf.write(folder, list(map(Address.parse, addresses)), folder, None)


def secrets(folder):
    given = variables(folder)
    logins = (given[name].split(",")[0] for name in ("LODESTORE_CLUSTER", "LODESTORE_NATS_SYSTEM"))
    route = read(folder / "nats-1.conf")["cluster"]["authorization"]["password"]
    return {given["LODESTORE_CLUSTER_KEY"], route, *(urlsplit(url).password for url in logins)}


@contextmanager
def serving(*files):
    def listens(program, file):
        program.check_alive()
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", int(read(file)["listen"].split(":")[1])))

    with ExitStack() as stack:
        programs = {}
        for file in files:
            started = running([install(), "--config", file], file.with_suffix(".log"))
            programs[file.stem] = program = stack.enter_context(started)
            stack.callback(program.send, signal.SIGKILL)
        wait_until(lambda: all(listens(programs[file.stem], file) for file in files), PATIENCE)
        yield programs


def request(urls, subject, body=None, **options):
    async def ignore(_):
        pass

    async def ask():
        client = await nats.connect(
            urls.split(","), error_cb=ignore, max_reconnect_attempts=1, **options
        )
        try:
            payload = b"" if body is None else json.dumps(body).encode()
            return json.loads((await client.request(subject, payload, 2)).data)
        finally:
            await client.close()

    return asyncio.run(ask())


def granted(*arguments):
    """Repeat a request to JetStream until it has a leader that agrees."""

    def attempt():
        with suppress(nats.errors.Error):
            answer = request(*arguments)
            return "error" not in answer and answer

    return wait_until(attempt, PATIENCE)


def test_the_default_is_three_private_syncing_servers_on_loopback(tmp_path):
    folder = tmp_path / "nats"
    said = succeeds("config", "--out", folder)
    assert {file.name: file.stat().st_mode & 0o777 for file in folder.iterdir()} == dict.fromkeys(
        ["nats-1.conf", "nats-2.conf", "nats-3.conf", "cluster.env"], 0o600
    )
    for n in (1, 2, 3):
        config = read(folder / f"nats-{n}.conf")
        assert config["listen"] == f"127.0.0.1:{4221 + n}"
        assert config["cluster"]["listen"] == f"127.0.0.1:{6221 + n}"
        assert config["jetstream"]["sync_interval"] == "always"
        assert config["jetstream"]["store_dir"] == str(folder / f"nats-{n}")
    assert "--tolerate 1" in said
    assert not any(secret in said for secret in secrets(folder))


@pytest.mark.cluster
def test_a_server_binds_one_address_and_advertises_another(tmp_path):
    named = [address().replace("127.0.0.1", f"db{n}") for n in range(4)]
    assert "--bind" in succeeds("config", *named[:3], "--out", tmp_path / "unbound")
    assert "IP address" in refusal("config", "--bind", "db1", "--out", tmp_path)
    succeeds("config", *named[:3], "--bind", "127.0.0.1", "--out", tmp_path)
    assert "twice" in refusal("spare", named[0], "--out", tmp_path)
    succeeds("spare", named[3], "--bind", "::1", "--out", tmp_path)
    for number, bound in ((1, "127.0.0.1"), (4, "[::1]")):
        config = read(tmp_path / f"nats-{number}.conf")
        host, port, route_port = named[number - 1].split(":")
        assert (config["listen"], config["client_advertise"]) == (
            f"{bound}:{port}",
            f"{host}:{port}",
        )
        assert config["cluster"]["listen"] == f"{bound}:{route_port}"
        assert config["cluster"]["advertise"] == f"{host}:{route_port}"
    subprocess.run([install(), "-t", "--config", tmp_path / "nats-1.conf"], check=True)


def test_no_secret_is_used_twice(tmp_path):
    for name in "ab":
        write(tmp_path / name, *natsconf.LOOPBACK)
    assert len(secrets(tmp_path / "a") | secrets(tmp_path / "b")) == 8


def test_nothing_is_overwritten_and_nothing_is_left_half_written(tmp_path):
    (tmp_path / "cluster.env").write_text("mine")
    assert "already exists" in refusal("config", "--out", tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("cluster.env", "mine")
    ]


@pytest.mark.parametrize(
    ("addresses", "reason"),
    [
        (["a:1", "b:1"], "Two servers"),
        (["a"], "HOST:PORT"),
        (['a"\ninclude b:1'], "HOST:PORT"),
        (["nats://user:hunter2@a:1"], "HOST:PORT"),
        (["a:0"], "from 1 to 65535"),
        (["a:65000"], "route port"),
        (["0.0.0.0:4222"], "others reach"),
        (["[::]:4222"], "others reach"),
        (["[:::]:4222"], "not an IPv6"),
        (["a:1", "b:1", "A:2001"], "a:2001 would be used twice"),
    ],
)
def test_bad_addresses_are_refused(tmp_path, addresses, reason):
    with pytest.raises(Failure, match=reason) as raised:
        write(tmp_path, *addresses)
    assert "hunter2" not in str(raised.value)
    assert not any(tmp_path.iterdir())


def test_tls_needs_all_its_files(tmp_path):
    assert "all of" in refusal("config", "--out", tmp_path, "--tls-cert", "cert.pem")


def test_a_spare_needs_a_cluster_and_an_address_of_its_own(tmp_path):
    def refused(name, reason):
        with pytest.raises(Failure, match=reason):
            natsconf.write_spare(tmp_path / name, Address.parse("b:1"), None)

    refused("none", "holds no files")
    write(tmp_path / "one", "a:1")
    refused("one", "single server")
    first, *_ = write(tmp_path / "three", "a:1", "b:1", "c:1")
    refused("three", "used twice")
    first.write_text("listen: a:1")
    refused("three", "no longer as they were written")


@pytest.mark.parametrize(
    ("name", "running", "holders", "current", "reason"),
    [
        ("a", "bcd", "abc", "bc", None),
        ("a", "abcd", "abc", "abc", None),
        ("d", "abc", "abc", "abc", None),
        ("e", "abcd", "abc", "abc", "the cluster has a, b, c, d"),
        ("a", "abc", "abc", "abc", "no running spare"),
        ("a", "abd", "abc", "ab", "quorum"),
        ("a", "abcd", "a", "a", "quorum"),
    ],
)
def test_no_server_is_retired_at_the_cost_of_the_log(name, running, holders, current, reason):
    survey = Survey(set("abcd"), set(running), {"LODESTORE": Replicas(set(holders), set(current))})
    with pytest.raises(Failure, match=reason) if reason else ExitStack():
        survey.check_retirable(name)


@pytest.mark.parametrize(
    "url", ["", "http://a:hunter2@127.0.0.1:1", "nats://a:hunter2/@127.0.0.1", "nats://a:hunter2@["]
)
def test_retiring_refuses_a_bad_url_without_quoting_it(url):
    said = refusal("retire", "nats-1", "--system", url)
    assert "URL" in said
    assert "hunter2" not in said


@pytest.mark.cluster
def test_a_path_stays_text_and_only_the_right_password_is_admitted(tmp_path):
    store = tmp_path / 'é "}, $HOME # \\n'
    succeeds("config", address(), "--out", tmp_path, "--store", store)
    given = variables(tmp_path)
    url, system = given["LODESTORE_CLUSTER"], given["LODESTORE_NATS_SYSTEM"]
    place = url.partition("@")[2]
    with serving(tmp_path / "nats-1.conf"):
        config = request(url, "$SYS.REQ.SERVER.PING.JSZ")["data"]["config"]
        assert config["store_dir"] == str(store / "nats-1" / "jetstream")
        assert config["sync_always"]
        with pytest.raises(nats.errors.Error, match="Authorization"):
            request(f"nats://{place}", "$JS.API.INFO", allow_reconnect=False)
        for login, reason in [
            (f"nats://system:hunter2@{place}", "NATS refused the system account's user or"),
            (system.replace("nats://", "tls://"), "NATS does not offer TLS."),
            (url, "Those credentials are not of the NATS system account."),
            (system, "This NATS server is not part of a JetStream cluster."),
        ]:
            assert refusal("retire", "nats-1", "--system", login).startswith(reason)
    assert refusal("retire", "nats-1", "--system", system) == "Cannot reach any NATS server."


@pytest.mark.cluster
def test_a_dead_servers_replica_moves_to_a_spare(tmp_path):
    files = write(tmp_path, address(), address(), address())
    env = variables(tmp_path)
    urls = env["LODESTORE_CLUSTER"]
    with serving(*files) as servers:
        stream = {"name": "LODESTORE", "subjects": ["lodestore.data"], "num_replicas": 3}
        granted(urls, "$JS.API.STREAM.CREATE.LODESTORE", stream)
        last = granted(urls, "lodestore.data", "kept")["seq"]
        servers["nats-1"].send(signal.SIGKILL)
        assert "no running spare" in refusal("retire", "nats-1", env=env)

        succeeds("spare", address(), "--out", tmp_path)
        with serving(tmp_path / "nats-4.conf"):
            assert succeeds("retire", "nats-1", env=env).endswith("is now on nats-4.\n")
            # Without the spare's vote, nothing more could be appended.
            servers["nats-2"].send(signal.SIGKILL)
            assert granted(urls.split(",")[2], "lodestore.data", "more")["seq"] > last
            assert any(b"kept" in file.read_bytes() for file in tmp_path.glob("nats-4/**/*.blk"))


@pytest.mark.cluster
def test_a_node_works_through_tls_and_credentials(tmp_path, start, certificate):
    cert, key = certificate
    tls = ["--tls-cert", cert, "--tls-key", key, "--tls-ca", cert]
    succeeds("config", address(), address(), address(), "--out", tmp_path, *tls)
    env = variables(tmp_path)
    system = env["LODESTORE_NATS_SYSTEM"]

    with serving(*tmp_path.glob("*.conf")):
        with start("--tolerate", 1, "--cluster-ca", cert, env=env, workers=1) as node:
            ok(node.client.put("/v1/collections/notes", json={}), 201)
            ok(node.client.post("/v1/collections/notes/documents", json={"_id": "a"}), 201)
            assert ok(node.client.get("/v1/collections/notes/documents/a"))["_id"] == "a"
            shown = node.greeting + node.log() + node.client.get("/v1/cluster").text
        assert not any(secret in shown for secret in secrets(tmp_path))

        trust = ssl.create_default_context(cafile=cert)
        server = request(system, "$SYS.REQ.SERVER.PING.VARZ", tls=trust)["data"]
        assert server["tls_required"]
        assert server["cluster"]["tls_required"]
        assert "--cluster-ca" in refusal("retire", "nats-1", env=env)
        assert "no running spare" in refusal("retire", "nats-1", "--cluster-ca", cert, env=env)
