"""Where settings come from, and how bad ones are refused."""

import os
from pathlib import Path

import pytest

from app.server.listeners import listen
from app.settings import load_settings
from schemas.errors import Failure
from tests.support.answers import ok, refused
from tests.support.server import lodestore


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("LODESTORE_")]:
        monkeypatch.delenv(name)


def test_the_defaults():
    settings = load_settings({}, None)
    assert (settings.data, settings.host, settings.port) == (Path("data"), "127.0.0.1", 8000)
    assert 1 <= settings.workers <= 8
    assert (settings.write_seconds, settings.write_bytes) == (5, 128 << 20)
    assert (settings.answer_bytes, settings.import_bytes) == (64 << 20, 16 << 30)
    assert not settings.has_keys and not settings.cors_origin


def test_a_flag_beats_the_environment_which_beats_the_file(start, tmp_path):
    config = tmp_path / "lodestore.toml"
    config.write_text('admin-key = "file-a"\nwrite_key = "file-w"\nread_key = "file-r"\n')
    env = {"LODESTORE_ADMIN_KEY": "env-a", "LODESTORE_WRITE_KEY": "env-w"}
    server = start("--config", config, "--admin-key", "flag-a", env=env, workers=1)
    assert f"{server.url}/docs" in server.greeting

    def get(key):
        return server.client.get("/v1/collections", headers={"Authorization": f"Bearer {key}"})

    for key in ("flag-a", "env-w", "file-r"):
        ok(get(key))
    for key in ("env-a", "file-a", "file-w"):
        refused(get(key), 401, "unauthenticated")


def test_origins_may_be_a_list_or_have_commas(monkeypatch):
    monkeypatch.setenv("LODESTORE_CORS_ORIGIN", "https://a.example/, https://b.example")
    assert load_settings({}, None).cors_origin == ["https://a.example", "https://b.example"]
    assert load_settings({"cors_origin": ["a,b", "c"]}, None).cors_origin == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("port", "65536"),
        ("port", "http"),
        ("workers", "0"),
        ("write_bytes", "lots"),
        ("map_bytes", "99EiB"),
        ("write_seconds", "nan"),
        ("drain_seconds", "inf"),
        ("admin_key", ""),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(Failure, match=rf"^The setting {name} [^\n]+\.$"):
        load_settings({name: value}, None)


def test_a_bad_key_is_not_printed():
    with pytest.raises(Failure) as failure:
        load_settings({"admin_key": "top secret"}, None)
    assert "secret" not in str(failure.value)


@pytest.mark.parametrize("content", [b"prot = 1", b"_env_file = 1", b"port = ", b"\xff", None])
def test_a_bad_file_is_named(tmp_path, content):
    config = tmp_path / "lodestore.toml"
    if content:
        config.write_bytes(content)
    with pytest.raises(Failure, match=r"lodestore\.toml"):
        load_settings({}, config)


def test_a_malformed_host_is_a_failure():
    with pytest.raises(Failure, match="Cannot serve"):
        listen("127.0..1", 0, 1, loopback_only=True)


def test_a_failure_is_one_sentence(tmp_path):
    (tmp_path / "file").touch()
    result = lodestore("serve", "--data", tmp_path / "file", "--port", 0)
    assert result.returncode == 1
    assert result.stderr == f"Cannot use {tmp_path}/file as a data folder: File exists.\n"
