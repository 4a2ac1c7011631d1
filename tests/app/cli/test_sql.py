"""The command `lodestore sql`."""

import os
import pty
import select
import subprocess

import pytest

from tests.support.server import LODESTORE, environment, lodestore

QUERY = "SELECT ? AS text, -1.5 AS n, NULL AS none, DATE '2020-01-02' AS day, [1] AS list"
PARAMETERS = r'["=1+1\u001b[2J\n[bold]"]'


@pytest.mark.parametrize(
    ("format", "printed"),
    [
        (
            "table",
            "text                    n  none  day                   list\n"
            "=1+1\\x1b[2J\\n[bold]  -1.5  NULL  2020-01-02T00:00:00Z  [1]\n",
        ),
        ("csv", 'text,n,none,day,list\n"\'=1+1\x1b[2J\n[bold]",-1.5,,2020-01-02T00:00:00Z,[1]\n'),
        (
            "ndjson",
            r'{"text":"=1+1\u001b[2J\n[bold]","n":-1.5,"none":null,'
            '"day":{"$date":"2020-01-02T00:00:00Z"},"list":[1]}\n',
        ),
    ],
)
def test_text_stays_text_in_each_format(server, format, printed):
    done = lodestore(
        "sql", "--url", server.url, "--format", format, "--parameters", PARAMETERS, input=QUERY
    )
    assert (done.stdout, done.stderr) == (printed, "")


def test_a_fault_ends_the_command_with_its_place(server):
    done = lodestore("sql", "--url", server.url, "SELECT nothing()")
    assert (done.returncode, "line 1, column 8" in done.stderr) == (1, True)


def test_the_prompt_completes_names_goes_on_after_a_fault_and_remembers(server, tmp_path):
    def session(*exchanges):
        ours, theirs = pty.openpty()
        settings = environment(
            {"XDG_CONFIG_HOME": str(tmp_path), "HOME": str(tmp_path), "TERM": "xterm"}
        )
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        with subprocess.Popen(
            [LODESTORE, "sql", "--url", server.url], env=settings, **streams
        ) as process:
            try:
                for keys, awaited in (("", "sql>"), *exchanges):
                    os.write(ours, keys.encode())
                    seen = b""
                    while awaited.encode() not in seen:
                        assert select.select([ours], [], [], 20)[0], seen
                        seen += os.read(ours, 1 << 16)
            finally:
                process.kill()
                os.close(ours)
                os.close(theirs)

    session(
        ("SELECT nothing();\r", "no function"),
        ("SELECT count(nearest_c\t", "ity"),
        (") + 40 + 2 AS answer\r", "...>"),
        ("FROM geo WHERE false;\r", "42"),
    )
    session(("\x1b[A", "WHERE"))
