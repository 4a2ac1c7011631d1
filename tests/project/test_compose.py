"""The Docker files, checked without an engine: parsed by Compose, with their commands run here."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import time

import httpx
import pytest

from loadtests import nats, tools
from loadtests.harness.processes import free_port, running

DOCKERFILE = (tools.CHECKOUT / "Dockerfile").read_text()
SERVICE_STAGE = DOCKERFILE.partition("AS service")[2]
COMPOSE = shutil.which("docker-compose") or shutil.which(
    "docker-compose", path=tools.programs("docker-compose")
)
KEY = "a-long-random-secret-for-tests"
# What a container starts with: this environment's programs, and none of the caller's settings.
BARE = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.defpath}


def compose_config(**settings):
    if COMPOSE is None:
        pytest.skip("needs docker-compose: python -m loadtests.tools docker-compose")
    return subprocess.run(
        [COMPOSE, "--env-file", os.devnull, "--profile", "*", "config", "--format", "json"],
        cwd=tools.CHECKOUT,
        env=BARE | settings,
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def services():
    result = compose_config(LODESTORE_ADMIN_KEY=KEY)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


def instructions(name, text=SERVICE_STAGE):
    return re.findall(rf"^{name} (.*)$", text, re.MULTILINE)


def image_settings():
    return dict(pair.split("=") for line in instructions("ENV") for pair in shlex.split(line))


@pytest.mark.parametrize("settings", [{}, {"LODESTORE_ADMIN_KEY": ""}])
def test_the_admin_key_has_no_default(settings):
    result = compose_config(**settings)
    assert result.returncode != 0
    assert "LODESTORE_ADMIN_KEY" in result.stderr


def test_only_the_service_starts_without_a_profile(services):
    assert [name for name, each in services.items() if "profiles" not in each] == ["lodestore"]


def test_every_port_is_published_on_loopback(services):
    ports = [port for each in services.values() for port in each.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_the_volume_and_port_are_the_ones_the_image_uses(services):
    service, settings = services["lodestore"], image_settings()
    assert [volume["target"] for volume in service["volumes"]] == [settings["LODESTORE_DATA"]]
    assert [str(port["target"]) for port in service["ports"]] == [settings["LODESTORE_PORT"]]


def test_no_built_image_runs_as_root(services):
    for target in {each["build"]["target"] for each in services.values() if "build" in each}:
        stage = DOCKERFILE.partition(f"AS {target}\n")[2].partition("\nFROM ")[0]
        assert instructions("USER", stage) == ["lodestore"]


def test_whatever_is_copied_exists_and_is_not_ignored():
    admitted = (tools.CHECKOUT / ".dockerignore").read_text().splitlines()
    for line in instructions("COPY", DOCKERFILE):
        for source in [] if line.startswith("--from=") else line.split()[:-1]:
            assert (tools.CHECKOUT / source).exists()
            assert f"!{source}" in admitted


@pytest.mark.parametrize("name", ["locust", "locust-worker", "peer"])
def test_the_load_test_commands_name_only_real_options(services, name):
    command = services[name]["command"]
    usage = subprocess.check_output([*command, "--help"], cwd=tools.CHECKOUT, env=BARE, text=True)
    assert {word for word in command if word.startswith("-") and word != "-m"} <= set(
        re.findall(r"-[\w-]+", usage)
    )


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_image_command_serves_and_passes_its_health_check(tmp_path, certificate, scheme):
    port = free_port()
    local = {
        "LODESTORE_DATA": str(tmp_path / "volume"),
        "LODESTORE_HOST": "127.0.0.1",
        "LODESTORE_PORT": str(port),
    }
    assert image_settings().keys() == local.keys()
    (tmp_path / "volume").mkdir()
    environment = BARE | local | {"LODESTORE_ADMIN_KEY": KEY, "LODESTORE_WORKERS": "1"}
    if scheme == "https":
        cert, key = map(str, certificate)
        environment |= {"LODESTORE_TLS_CERT": cert, "LODESTORE_TLS_KEY": key}
    command = json.loads(instructions("CMD")[0])
    health_check = json.loads(instructions("HEALTHCHECK")[0].partition(" CMD ")[2])

    def healthy():
        return subprocess.run(health_check, env=environment, capture_output=True).returncode == 0

    with running(command, tmp_path / "lodestore.log", environment=environment) as server:
        deadline = time.monotonic() + 60
        while not healthy():
            server.check_alive()
            assert time.monotonic() < deadline
        # Other containers reach it by its service name.
        with httpx.Client(
            headers={"Host": "lodestore:8000"}, trust_env=False, verify=False
        ) as http:
            url = f"{scheme}://127.0.0.1:{port}/v1/collections/geo"
            assert http.get(url).status_code == 401
            assert http.get(url, headers={"Authorization": f"Bearer {KEY}"}).status_code == 200
    assert not healthy()
    assert any((tmp_path / "volume").iterdir())


def test_the_cluster_is_configured_once_for_the_containers_that_run_it(services, tmp_path):
    def configure():
        subprocess.run(services["cluster-config"]["command"], cwd=tmp_path, env=BARE, check=True)
        return (tmp_path / "cluster.env").read_text()

    assert configure() == configure()
    for name in ("nats-1", "nats-2", "nats-3"):
        mounts = {volume["source"]: volume["target"] for volume in services[name]["volumes"]}
        assert services[name]["command"] == ["--config", f"{mounts['cluster-config']}/{name}.conf"]
        text = (tmp_path / f"{name}.conf").read_text()
        assert f'"listen": "{name}:4222"' in text
        assert f'"store_dir": "{mounts[name]}/{name}"' in text
        assert services[name]["image"] == f"nats:{nats.VERSION}"


@pytest.mark.parametrize(
    "name", ["node-1", "node-2", "node-3", "a-1", "a-2", "b-1", "b-2", "spare-1"]
)
def test_a_node_has_its_own_name_and_volume_and_only_real_options(services, name):
    node = services[name]
    mounts = {volume["source"]: volume["target"] for volume in node["volumes"]}
    assert (node["hostname"], mounts[name]) == (name, image_settings()["LODESTORE_DATA"])
    script = node["command"][-1]
    assert node["environment"].get("LODESTORE_GROUP") == (name[0] if name[1] == "-" else None)
    assert f". {mounts['cluster-config']}/cluster.env" in script
    usage = subprocess.check_output(["lodestore", "serve", "--help"], env=BARE, text=True)
    assert set(re.findall(r"--[\w-]+", script)) <= set(re.findall(r"--[\w-]+", usage))
