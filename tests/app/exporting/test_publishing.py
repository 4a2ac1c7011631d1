"""Exports for other programs, judged by those programs."""

import csv
import io
import json
import shutil
import subprocess
from contextlib import contextmanager, suppress

import httpx
import maxminddb
import pytest

from tests.support.answers import refused
from tests.support.exporting import export
from tests.support.importing import ndjson, send, stored
from tests.support.server import lodestore, wait_until

LABELS = [
    "plain",
    'a "quoted" word',
    "it's; 10.0.0.0/8 evil; }",
    "$remote_addr ${host} %[src]",
    "back\\slash\\n\\",
    "# no comment",
    "include /etc/passwd",
    "Łódź 北京",
    "x" * 3990,
]
LINE_ENDS = {'a";\n10.9.0.0/16 "b': 'a"; 10.9.0.0/16 "b', "c\r\nd\0e": "c  d e"}
NGINX = """daemon off; master_process off; pid {0}/pid; error_log {0}/log; events {{}}
http {{
    access_log off;
    geo $http_ip $label {{ default none; include {0}/map; }}
    server {{ listen unix:{0}/socket; return 200 $label; }}
}}
"""
HAPROXY = """frontend test
    mode http
    timeout client 5s
    bind unix@{0}/socket
    http-request set-var(txn.label) req.fhdr(ip),map_ip({0}/map,none)
    http-request return status 200 content-type text/plain lf-string "%[var(txn.label)]"
"""
PROXIES = {"nginx": (NGINX, ["-e", "stderr", "-c"]), "haproxy": (HAPROXY, ["-db", "-f"])}


def program(name):
    return (
        shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"needs {name}")
    )


@contextmanager
def proxy(name, folder):
    configuration, flags = PROXIES[name]
    (folder / "conf").write_text(configuration.format(folder))
    transport = httpx.HTTPTransport(uds=str(folder / "socket"))
    with subprocess.Popen([program(name), *flags, folder / "conf"]) as process:
        try:
            with httpx.Client(transport=transport, base_url="http://proxy") as client:

                def is_up():
                    assert process.poll() is None
                    with suppress(httpx.ConnectError):
                        return client.get("/")

                wait_until(is_up)
                yield lambda ip: client.get("/", headers={"ip": ip}).content.decode()
        finally:
            process.terminate()


@pytest.mark.parametrize("name", PROXIES)
def test_a_proxy_answers_from_its_map(client, docs, tmp_path_factory, name):
    labels = {f"10.0.{n}.0/24": it for n, it in enumerate([*LABELS, *LINE_ENDS])}
    labels |= {
        "10.0.0.0/16": "outer",
        "::/0": "any IPv6",
        "255.255.255.255": "all",
        "2001:db8::/32": "IPv6",
    }
    documents = [{"net": network, "label": label} for network, label in labels.items()]
    client.post(f"{docs}/documents", json=[*documents, {"net": "10.0.200.0/24"}])
    client.post(f"{docs}/indexes", json={"keys": {"net": "cidr"}})
    folder = tmp_path_factory.mktemp("p")
    (folder / "map").write_text(export(client, docs, format=name, fields="label"))
    with proxy(name, folder) as label_of:
        expected = [*LABELS, *LINE_ENDS.values()]
        assert [label_of(f"10.0.{n}.1") for n in range(len(expected))] == expected
        others = [
            "10.0.99.1",
            "10.0.200.1",
            "10.9.0.1",
            "2001:db8::1",
            "2a00::1",
            "255.255.255.255",
        ]
        assert list(map(label_of, others)) == ["outer", "none", "none", "IPv6", "any IPv6", "all"]


def test_a_map_has_one_field_of_bounded_length(client, geo, docs):
    def get(path, **options):
        return client.get(f"{path}/export", params={"format": "nginx", **options})

    for fields in ({}, {"fields": "region,radius"}, {"fields": "colour"}):
        refused(get(geo, **fields), 400, "bad_parameter")
    refused(get(docs, fields="label"), 400, "bad_parameter")
    client.post(f"{docs}/documents", json={"net": "10.0.0.0/8", "label": '"' * 2100})
    client.post(f"{docs}/indexes", json={"keys": {"net": "cidr"}})
    assert "10.0.0.0/8" in refused(get(docs, fields="label"), 422, "limit_exceeded")["detail"]


@pytest.fixture
def cities(client, geo):
    rows = [
        ("10.0.0.0/24", "PT", "Porto"),
        ("10.0.0.64/26", "ES", "Vigo"),
        ("10.0.1.0/24", "PT", "Faro"),
    ]
    records = [{"cidr": a, "country_code": b, "nearest_city": c} for a, b, c in rows]
    records[0]["position"] = {"lat": 41.0, "lon": -8.5}
    client.post(f"{geo}/documents", json=records)
    return geo


def test_a_list_has_the_stored_networks_unless_it_is_collapsed(client, cities):
    def listed(**options):
        return export(client, cities, format="cidr", **options).split()

    assert listed() == ["10.0.0.0/24", "10.0.0.64/26", "10.0.1.0/24"]
    assert listed(collapse=True) == ["10.0.0.0/23"]
    assert listed(filter='{"country_code": "ES"}', collapse=True) == ["10.0.0.64/26"]
    name = cities.rpartition("/")[2]
    options = {"collections": name, "format": "cidr", "filter": '{"country_code": "PT"}'}
    answer = client.get("/v1/export", params=options).text
    assert answer.split() == ["10.0.0.0/26", "10.0.0.128/25", "10.0.1.0/24"]
    assert listed(filter=options["filter"], collapse=True) == answer.split()
    assert client.get("/v1/export", params=options | {"filter": '{"db_version": "0.1.0"}'}).text
    refused(client.get("/v1/export", params=options | {"filter": '{"cidr": 1}'}), 400, "bad_filter")


def test_an_empty_mmdb_can_be_read(client, geo):
    content = io.BytesIO(client.get(f"{geo}/export?format=mmdb").content)
    with maxminddb.open_database(content, maxminddb.MODE_FD) as database:
        assert database.get("10.0.0.1") is None


def test_an_upper_layer_may_have_another_shape(client, cities, docs):
    client.post(f"{docs}/documents", json={"position": {"net": "10.0.0.0/24"}, "db_version": None})
    client.post(f"{docs}/indexes", json={"keys": {"position.net": "cidr"}})
    names = [path.rpartition("/")[2] for path in (docs, cities)]
    options = {"collections": names, "format": "csv", "fields": "db_version,position.lat"}
    rows = client.get("/v1/export", params=options).text.split()
    assert (rows[1], rows[-1]) == ("10.0.0.0/26,,41.0", "10.0.1.0/24,0.1.0,")


def test_fields_choose_what_is_written(client, cities):
    rows = csv.reader(
        export(client, cities, format="csv", fields="position,country_code").splitlines()
    )
    assert list(rows)[:2] == [
        ["position.lat", "position.lon", "country_code"],
        ["41.0", "-8.5", "PT"],
    ]
    first = json.loads(export(client, cities, fields="country_code").splitlines()[0])
    assert first == {"_id": "10.0.0.0/24", "country_code": "PT"}
    table = export(client, cities, format="csv", fields="country_code", collapse=True)
    assert table.split()[:3] == ["cidr,country_code", "10.0.0.0/26,PT", "10.0.0.64/26,ES"]


def test_geojson(client, cities, docs):
    collection = json.loads(export(client, cities, format="geojson", fields="cidr,position"))
    assert collection["type"] == "FeatureCollection"
    assert [it["geometry"] for it in collection["features"][1:]] == [None, None]
    assert collection["features"][0] == {
        "type": "Feature",
        "id": "10.0.0.0/24",
        "geometry": {"type": "Point", "coordinates": [-8.5, 41.0]},
        "properties": {"cidr": "10.0.0.0/24"},
    }
    line = {"type": "LineString", "coordinates": [[0, 0], [1, 1]]}
    client.post(f"{docs}/documents", json=[{"size": [3, 4], "at": {"xy": [1, 2]}}, {"way": line}])
    client.post(f"{docs}/indexes", json={"keys": {"at.xy": "2dsphere"}})
    features = json.loads(export(client, docs, format="geojson"))["features"]
    assert [it["geometry"] for it in features] == [{"type": "Point", "coordinates": [1, 2]}, line]


def test_an_mmdb_keeps_values_and_imports_again(server, client, cities, create, docs, tmp_path):
    values = {"b": True, "i": -5, "u": 4_000_000_000, "l": 2**40, "d": 0.5, "o": {"a": ["é", 1]}}
    others = {"none": None, "at": {"$date": "2021-06-15T16:08:10Z"}, "low": -(2**40)}
    client.post(f"{docs}/documents", json={"net": "2001:db8::/32", **values, **others})
    client.post(f"{docs}/indexes", json={"keys": {"net": "cidr"}})
    names = ",".join(path.rpartition("/")[2] for path in (docs, cities))
    done = lodestore(
        "export", "--collections", names, "--format", "mmdb", "--url", server.url, text=False
    )
    (file := tmp_path / "all.mmdb").write_bytes(done.stdout)
    with maxminddb.open_database(file, maxminddb.MODE_MMAP_EXT) as database:
        assert database.get("2001:db8::1") == values | {
            "at": "2021-06-15T16:08:10Z",
            "low": str(-(2**40)),
        }
        assert database.get("::ffff:10.0.0.65")["nearest_city"] == "Vigo"
    copy = create("geo")
    assert send(client, copy, client.get(f"{cities}/export?format=mmdb").content).is_success
    assert stored(client, copy)[-1] == stored(client, cities)[-1]
    command = [program("mmdblookup"), "--file", file, "--ip", "10.0.0.1", "position", "lat"]
    assert subprocess.check_output(command, text=True).split() == ["41.000000", "<double>"]


def test_an_export_of_networks_is_of_one_snapshot(server, client, geo):
    networks = [f"10.{n >> 8}.{n & 255}.0/24" for n in range(20_000)]
    send(client, geo, ndjson({"cidr": it, "region": "old" * 130} for it in networks))
    options = {"format": "haproxy", "fields": "region"}
    with (
        server.connect() as reader,
        reader.stream("GET", f"{geo}/export", params=options) as response,
    ):
        client.delete(geo)
        assert [line.split()[0] for line in response.iter_lines()] == networks


def test_an_mmdb_has_a_limit_on_its_memory(start):
    client = start("--mmdb-bytes", 1_000_000).client
    records = ({"cidr": f"2001:{n:x}::1", "region": str(n)} for n in range(30_000))
    send(client, "/v1/collections/geo", ndjson(records))
    refused(client.get("/v1/collections/geo/export?format=mmdb"), 422, "limit_exceeded")
