"""`lodestore enrich` keeps every line, and adds the fields of its address."""

import csv
import gzip
import io
import json
import subprocess

import pytest

from tests.support.importing import ndjson
from tests.support.server import LODESTORE, environment, lodestore

NAME = 'Ex, "Net"'
ADDED = {"team": "=ops", "asn": 64500, "name": NAME}


@pytest.fixture(scope="module")
def options(server):
    client, asn, mine = server.client, "/v1/collections/enrich.asn", "/v1/collections/enrich.mine"
    client.put(asn, json={"schema": "asn"})
    networks = ("10.0.0.0/8", "2001:db8::/32")
    client.post(
        f"{asn}/documents", json=[{"cidr": it, "asn": 64500, "name": NAME} for it in networks]
    )
    client.post(f"{mine}/indexes", json={"keys": {"net": "cidr"}})
    client.post(f"{mine}/documents", json={"net": networks, "team": "=ops"})
    return "--collections", "enrich.mine,enrich.asn", "--url", server.url


@pytest.fixture
def enrich(options):
    def enrich(content, *flags):
        content = content.encode() if isinstance(content, str) else content
        return lodestore("enrich", "-", *options, *flags, input=content, text=False)

    return enrich


def output(done):
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(errors="surrogateescape")


def test_ndjson_keeps_its_own_text_and_names(enrich):
    lines = [
        '{"at": {"ip": "10.0.0.1"}, "n": 1.50, "name": "own"} ',
        "",
        "cut {",
        '{"at": {"ip": 7}}',
    ]
    lines += ['{"at": {"ip": "8.8.8.8"}}', '{"at": {"ip": "[2001:db8::1]:443"}}']
    done = enrich("\r\n".join(lines))
    first, *same, last, end = output(done).split("\n")
    assert first.startswith(lines[0][:-2]) and first.endswith("} \r")
    assert json.loads(first) == json.loads(lines[0]) | {
        "team": "=ops",
        "asn": 64500,
        "at.ip_name": NAME,
    }
    assert (same, end) == ([f"{line}\r" for line in lines[1:5]], "")
    assert json.loads(last) == json.loads(lines[5]) | ADDED
    assert b"enriched 2 of 6 lines; 3 were headers, or had no address" in done.stderr


@pytest.mark.parametrize("prefix", ["", "example.com:443 "])
def test_an_access_log_gains_a_last_column(enrich, prefix):
    rest = ' - - [1/Jan/2026:00:00:00 +0000] "GET /\udcff" 200 "a, 10.0.0.9, b" 10.0.0.9'
    lines = [prefix + it + rest for it in ("10.0.0.1", "host.example", "2001:db8::2", "8.8.8.8")]
    found = output(enrich(gzip.compress("\n".join(lines).encode(errors="surrogateescape"))))
    cut = [line.partition("\t") for line in found.splitlines()]
    assert [own for own, _, _ in cut] == lines
    assert [more and json.loads(more) for _, _, more in cut] == [ADDED, "", ADDED, ""]


@pytest.mark.parametrize(
    ("delimiter", "encoding"), [(",", "utf-8-sig"), (";", "utf-16"), ("\t", "utf-8")]
)
def test_a_table_gains_columns(enrich, delimiter, encoding):
    rows = [["name", "client"], ["two\nlines, é", "10.0.0.1:80"], ["x", "junk"], ["short"]]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    found = output(enrich(text.getvalue().encode(encoding)))
    assert list(csv.reader(io.StringIO(found), delimiter=delimiter)) == [
        [*rows[0], "team", "asn", "client_name", "country_code"],
        [*rows[1], "'=ops", "64500", NAME, ""],
        [*rows[2], "", "", "", ""],
        [*rows[3], "", "", "", "", ""],
    ]


def test_a_table_may_have_no_header_and_a_quote_that_never_closes(enrich):
    found = output(enrich('1,10.0.0.1\n"2,10.0.0.2\n3,10.0.0.3\n', "--fields", "asn"))
    assert found == '1,10.0.0.1,64500\n"2,10.0.0.2,64500\n3,10.0.0.3,64500\n'


def test_a_lone_header_is_copied_and_nan_is_read(enrich):
    assert output(enrich("when,ip\n")) == "when,ip\n"
    found = output(enrich('{"ip":"10.0.0.1","n":NaN}', "--fields", "asn"))
    assert found == '{"ip":"10.0.0.1","n":NaN,"asn":64500}\n'


def test_rows_may_end_with_a_delimiter(enrich):
    found = output(enrich("n,ip\n1,10.0.0.1,\n2,10.0.0.1,\n", "--fields", "asn"))
    assert found == "n,ip,asn\n1,10.0.0.1,64500\n2,10.0.0.1,64500\n"


def test_the_order_holds_over_many_batches(enrich):
    records = [{"n": n, "ip": f"{9 + n % 2}.0.{n >> 8 & 255}.{n & 255}"} for n in range(60_000)]
    found = list(map(json.loads, output(enrich(ndjson(records), "--fields", "asn")).splitlines()))
    assert found == [it | {"asn": 64500} if it["n"] % 2 else it for it in records]


def test_a_log_that_is_being_written_is_answered_as_it_comes(options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command = [LODESTORE, "enrich", "-", *options]
    with subprocess.Popen(command, env=environment(), bufsize=0, **pipes) as process:
        for line in (b"10.0.0.1 first", b"10.0.0.2 second"):
            process.stdin.write(line + b"\n")
            assert process.stdout.readline().startswith(line + b"\t{")


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ('{"from": "10.0.0.1", "to": "10.0.0.2"}', [], "name the --field"),
        ("a,b\n1,10.0.0.1\n", ["--field", "c"], 'no column "c"'),
        ('[\n  {"ip": "10.0.0.1"\n  }\n]', [], "one record on each line"),
        ("10.0.0.1\n", ["--collections", "absent"], "no collection named"),
        (b"PK\x03\x04\0\0\0\1\xff", [], "not text"),
    ],
)
def test_what_is_unclear_is_refused(enrich, content, flags, cause):
    done = enrich(content, *flags)
    assert (done.returncode, done.stdout, cause in done.stderr.decode()) == (1, b"", True), (
        done.stderr
    )


def test_a_file_that_is_cut_short_fails_after_its_lines(enrich):
    done = enrich(gzip.compress(b"10.0.0.1\n" * 9)[:-6])
    assert (done.returncode, done.stdout.count(b"64500")) == (1, 9)
    assert b"cannot be read to its end" in done.stderr
