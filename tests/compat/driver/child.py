"""Run pymongo's tests, and write a line of JSON for each.

This is a program of its own, run in the folder that holds their `test` package, because they read
their server from the environment as they are imported, and change the driver's globals.
"""

import json
import os
import re
import signal
import sys
import time
import unittest
from pathlib import Path

from pymongo import monitoring

SECONDS_EACH = 60
#: An error may quote a document of 16 MB.
LINE_LENGTH = 1000
REFUSAL = re.compile("is not supported|is refused: JavaScript")


class Refusals(monitoring.CommandListener):
    """What the server refused during a test, which the test itself may swallow."""

    def __init__(self):
        self.messages = set()

    def started(self, event):
        pass

    def succeeded(self, event):
        if event.command_name in {"insert", "update", "delete"}:
            self._note(event.reply.get("writeErrors", []))

    def failed(self, event):
        self._note([event.failure])

    def _note(self, errors):
        messages = (error.get("errmsg", "") for error in errors)
        self.messages.update(message for message in messages if REFUSAL.search(message))


def confine(host, port):
    """Refuse any address but the server's and the shut port after it, and any name's lookup."""

    def check(event, arguments):
        if event == "socket.connect" and arguments[1] not in [(host, port), (host, port + 1)]:
            raise ConnectionRefusedError(f"{arguments[1]} is not the server under test")
        if event in {"socket.gethostbyname", "socket.getaddrinfo"} and arguments[0] != host:
            raise OSError(f"{arguments[0]} is not the server under test")

    sys.addaudithook(check)


def time_out(*_):
    # Not TimeoutError, which the driver would take for its socket's and retry.
    raise AssertionError(f"The test took more than {SECONDS_EACH} seconds.")


def flattened(suite):
    for member in suite:
        yield from flattened(member) if isinstance(member, unittest.TestSuite) else [member]


class Report(unittest.TestResult):
    def __init__(self, output):
        super().__init__()
        self.output = output
        self.refusals = Refusals()
        monitoring.register(self.refusals)

    def startTest(self, test):
        super().startTest(test)
        self.failures, self.errors, self.skipped = [], [], []
        self.refusals.messages.clear()
        self.began = time.monotonic()
        signal.setitimer(signal.ITIMER_REAL, SECONDS_EACH, SECONDS_EACH)

    def stopTest(self, test):
        signal.setitimer(signal.ITIMER_REAL, 0)
        problems = [text for _, text in self.failures + self.errors]
        problems += [f"Skipped: {reason}" for _, reason in self.skipped]
        outcome = {
            "name": name_of(test),
            "problem": "\n".join(line[:LINE_LENGTH] for line in "\n".join(problems).splitlines()),
            "refusals": sorted(self.refusals.messages),
            "seconds": time.monotonic() - self.began,
        }
        print(json.dumps(outcome), file=self.output, flush=True)
        super().stopTest(test)


def name_of(test):
    return test.id().removeprefix("test.")


def main(request, report):
    confine(os.environ["DB_IP"], int(os.environ["DB_PORT"]))
    signal.signal(signal.SIGALRM, time_out)
    sys.path.insert(0, str(Path.cwd()))
    import test as package

    loader = unittest.TestLoader()
    tests = flattened(loader.loadTestsFromNames(f"test.{name}" for name in request["modules"]))
    tests = sorted(tests, key=name_of)
    assert not loader.errors, "\n".join(loader.errors)
    if request["names"] is not None:
        names = set(request["names"])
        tests = [test for test in tests if name_of(test) in names]

    with report.open("w") as output:
        result = Report(output)
        package.setup()
        assert package.client_context.connected, package.client_context.connection_attempt_info()
        unittest.TestSuite(tests).run(result)


if __name__ == "__main__":
    main(json.load(sys.stdin), Path(sys.argv[1]))
