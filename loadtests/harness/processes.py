"""This module runs and controls a program, together with every process that it starts."""

import os
import resource
import signal
import socket
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from loadtests import HarnessError

STOP_SECONDS = 30


@dataclass(frozen=True)
class Program:
    process: subprocess.Popen[bytes]
    log: Path

    def family(self) -> list[psutil.Process]:
        if self.process.poll() is not None:
            return []
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def send(self, number: signal.Signals) -> None:
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)

    def pin(self, cores: Collection[int]) -> None:
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                for thread in member.threads():
                    with suppress(ProcessLookupError):
                        os.sched_setaffinity(thread.id, cores)

    def cpu_seconds(self) -> float:
        total = 0.0
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                times = member.cpu_times()
                total += times.user + times.system
        return total

    def last_output(self) -> str:
        return self.log.read_text(errors="replace")[-2000:]

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            status = self.process.returncode
            raise HarnessError(f"{self.log.stem} exited with {status}:\n{self.last_output()}")


@contextmanager
def running(
    command: Sequence[str | Path],
    log: Path,
    *,
    core: int | None = None,
    environment: Mapping[str, str] | None = None,
    folder: Path | None = None,
) -> Iterator[Program]:
    """Run a program for the length of the block, in `folder`, with its output sent to `log`."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            pinned(command, core), stdout=output, stderr=output, env=environment, cwd=folder
        )
    program = Program(process, log)
    try:
        yield program
    finally:
        program.send(signal.SIGCONT)  # A paused process cannot act on SIGTERM.
        process.terminate()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            program.send(signal.SIGKILL)
            process.wait()


def pinned(command: Sequence[str | Path], core: int | None) -> list[str | Path]:
    return [*command] if core is None else ["taskset", "--cpu-list", str(core), *command]


@contextmanager
def on_core(core: int | None) -> Iterator[None]:
    """Pin this thread, and any threads that it starts, to a core for the length of the block."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores if core is None else {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def serving_and_loading_cores() -> list[int]:
    """Return the cores in order. The first makes the load, and the last serves it."""
    if len(cores := sorted(os.sched_getaffinity(0))) < 2:
        raise HarnessError("The benchmarks need two cores: one to serve and one to make the load.")
    return cores


def free_port() -> int:
    return free_ports(1)[0]


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def prepare_to_supervise() -> None:
    """Prepare this process to run servers as its children.

    The limit on open files is raised, so that they can hold thousands of sockets. SIGTERM is made
    to raise SystemExit, so that they are stopped on the way out.
    """
    if sys.platform != "linux":
        raise HarnessError("This needs Linux, to pin processes and to read their private memory.")
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
