"""Metrics, logs and TLS."""

import json
import ssl

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.answers import ok
from tests.support.server import lodestore

C = "/v1/collections/c"


def test_metrics_are_summed_over_the_workers(start):
    server = start(workers=3)
    for number in range(30):
        with server.connect() as client:  # A new connection may land on any worker.
            ok(client.post(f"{C}/documents", json={"_id": number}), 201)
            client.get(f"{C}/documents/missing{number}")
    families = text_string_to_metric_families(server.client.get("/metrics").text)
    samples = {
        (s.name.removeprefix("lodestore_"), *s.labels.values()): s.value
        for f in families
        for s in f.samples
    }
    route = "/v1/collections/{collection}/documents"
    assert samples["requests_total", "POST", route, "201"] == 30
    assert samples["requests_total", "GET", route + "/{id:path}", "404"] == 30
    assert samples["request_seconds_count", "POST", route] == 30
    assert samples["batch_size_sum",] == samples["fsync_seconds_count",] == 30
    assert samples["write_queue_depth",] == 0
    assert min(samples["used_bytes",], samples["free_bytes",], samples["fsync_seconds_sum",]) > 0


def test_a_slow_query_is_logged_without_its_contents(start):
    server = start(
        "--log-format", "json", "--slow-query-ms", "0", env={"LODESTORE_ADMIN_KEY": "key-secret"}
    )
    ok(server.client.put(C, json={"schema": {"fields": {"t": {"type": "symbol"}}}}), 201)
    ok(server.client.post(f"{C}/documents", json={"_id": "id-secret", "t": "text-secret"}), 201)
    ok(server.client.post(f"{C}/documents", json=[{"t": "other"}] * 999), 201)
    ok(server.client.post(f"{C}/find", json={"filter": {"t": "text-secret"}, "sort": {"t": 1}}))
    [line] = [
        e for e in map(json.loads, server.log().splitlines()) if e["message"] == "Slow query."
    ]
    [plan] = line["plans"]
    assert (plan["collection"], plan["index"], plan["documents_examined"]) == ("c", None, 1000)
    phases = [line[f"{phase}_ms"] for phase in ("planning", "scanning", "checksumming", "encoding")]
    assert min(phases) > 0 and sum(phases) + line["waiting_ms"] == pytest.approx(
        line["total_ms"], abs=0.01
    )
    assert "secret" not in server.log()


def test_tls(start, certificate, tmp_path):
    cert, key = certificate
    server = start("--tls-cert", cert, "--tls-key", key)
    assert server.url.startswith("https://")
    with httpx.Client(verify=ssl.create_default_context(cafile=cert), trust_env=False) as client:
        ok(client.post(f"{server.url}{C}/documents", json={"_id": 1}), 201)
    done = lodestore("export", "c", "--url", server.url, env={"SSL_CERT_FILE": str(cert)})
    assert done.stdout == '{"_id":1}\n'
    assert lodestore("export", "c", "--url", server.url).returncode == 1
    done = lodestore("serve", "--data", tmp_path / "other", "--port", 0, "--tls-cert", cert)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "PEM" in done.stderr
