"""A real Lodestore, run as its users run it."""

import contextlib
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil

LODESTORE = str(Path(sys.executable).with_name("lodestore"))


def environment(extra=None):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("LODESTORE_")}
    return clean | (extra or {})


def limited(limits):
    """Return a `preexec_fn` that does what `ulimit` does, given limits such as `{"AS": 1 << 32}`."""

    def apply():
        for name, limit in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))

    return limits and apply


def lodestore(*arguments, env=None, **options):
    """Run a command to its end."""
    command = [LODESTORE, *map(str, arguments)]
    options = {"text": True, "timeout": 120, **options}
    return subprocess.run(command, env=environment(env), capture_output=True, **options)


def succeeds(*arguments):
    """Run a command that must succeed, and return what it printed."""
    done = lodestore(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Server:
    def __init__(self, data, *flags, env=None, workers=2, program=LODESTORE, limits=None):
        self.data = Path(data)
        self._log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        command = [program, "serve", "--data", data, "--port", 0, "--workers", workers, *flags]
        self.process = subprocess.Popen(
            list(map(str, command)),
            env=environment(env),
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            preexec_fn=limited(limits),
        )
        with self.process.stdout:
            self.greeting = self.process.stdout.readline()
        found = re.search(r"https?://\S+", self.greeting)
        assert found, self.log()
        self.url = found[0]
        self.port = int(self.url.rpartition(":")[2])
        wire = re.search(r"mongodb://\S+", self.greeting)
        self.mongo_url = wire and wire[0]
        self.client = self.connect((env or {}).get("LODESTORE_ADMIN_KEY"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def connect(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False
        )

    def log(self):
        return Path(self._log.name).read_text()

    def pids(self, role):
        """Return the living processes that have a role: "writer" or "worker"."""
        children = {child.pid for child in psutil.Process(self.process.pid).children()}
        logged = re.findall(rf"The {role} is process (\d+)", self.log())
        return [pid for pid in map(int, logged) if pid in children]

    def kill(self):
        """kill -9 every process."""
        parent = psutil.Process(self.process.pid)
        for process in [parent, *parent.children()]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def stop(self):
        self.client.close()
        self.process.terminate()
        self.process.wait(30)
        assert "Traceback" not in self.log(), self.log()
