"""The admin port, as Prometheus and other programs see it."""

import http.client
import re

import grpc
import pytest

from harness.grpc_peers import Server, connect, fails_with
from harness.proxy import Proxy
from harness.servers import Prometheus
from harness.sessc import ROOT, binary
from travel.peers import HANDLERS, TRAVEL, Booking

MANUAL = (ROOT / "docs/telemetry.md").read_text()


@pytest.fixture
def proxy(own, tmp_path):
    command = [binary("sessc"), "run", TRAVEL / "travel.scr", "--role=Customer"]
    upstreams = dict.fromkeys(["Agent", "Provider"], own(Server(HANDLERS)).address)
    return own(Proxy(command, upstreams, tmp_path, ["--admin=127.0.0.1:0"]))


def ask(proxy, path, method="GET", **headers):
    connection = http.client.HTTPConnection(proxy.ready["admin"])
    connection.request(method, path, headers=headers)
    with connection.getresponse() as reply:
        return reply.status, reply.headers, reply.read().decode()


def test_prometheus_scrapes_every_series_and_the_manuals_rule_fires(proxy, own, tmp_path):
    before = proxy.metrics()
    rules = MANUAL.split("```yaml")[1].split("```")[0]
    prometheus = own(Prometheus(tmp_path, proxy.ready["admin"], rules))
    scraped = prometheus.wait_for('{__name__=~"sessc_.+"}')
    assert len(scraped) == len(before)
    assert set(re.findall(r"sessc_\w+", rules)) <= {series["__name__"] for series in scraped}

    channels = {callee: own(connect(at)) for callee, at in proxy.addresses.items()}
    finished, forged = Booking(channels), Booking(channels)
    finished.complete()
    forged.reserve()
    with fails_with(grpc.StatusCode.FAILED_PRECONDITION):
        forged.book("forged")
    (alert,) = prometheus.wait_for('ALERTS{alertstate="firing"}')
    assert [alert[it] for it in ("alertname", "blame", "label")] == [
        "ProtocolViolated",
        "Customer",
        "book",
    ]

    after = proxy.metrics()
    assert after.keys() == before.keys()
    for name, labels, count in [
        ("messages_total", ',verdict="passed"', 10),
        ("verdicts_total", ',label="search",from="Customer",to="Agent",verdict="passed"', 2),
        ("verdicts_total", ',label="book",from="Customer",to="Provider",verdict="refused"', 1),
        ("violations_total", ',kind="refinement"', 1),
        ("blame_total", ',blame="Customer",label="book"', 1),
        ("limits_total", ',limit="sessions"', 0),
        ("sessions", "", 2),
        ("open_sessions", "", 1),
    ]:
        assert after[f'sessc_{name}{{protocol="Travel",role="Customer"{labels}}}'] == count


def test_the_manual_has_every_metric(proxy):
    served = {series.split("{")[0].removeprefix("sessc_") for series in proxy.metrics()}
    rows = MANUAL.split("\n## Metrics")[1].split("```")[0].splitlines()
    first_cells = "".join(row.split("|")[1] for row in rows if row.startswith("| `"))
    assert set(re.findall(r"`(\w+)`", first_cells)) == served


def test_only_the_probes_answer_to_another_sites_name(proxy):
    private = ["/", "/metrics", "/page/now.json", "/page/machine.json"]
    for host in ["LOCALHOST:1", "127.0.0.1", "[::1]:9901"]:
        assert {ask(proxy, path, host=host)[0] for path in private} == {200}
    for host in ["site.test", "localhost.site.test:9901", "127.0.0.1.site.test", "a b", ""]:
        assert {ask(proxy, path, host=host)[0] for path in private} == {403}
        assert {ask(proxy, path, host=host)[0] for path in ["/healthz", "/readyz"]} == {200}
    _, headers, _ = ask(proxy, "/page/now.json", origin="http://site.test")
    assert not any(name.lower().startswith("access-control") for name in headers)


def test_a_wrong_request_gets_an_error(proxy):
    assert ask(proxy, "/", "POST")[0] == 405
    queries = ["", "?", "?id=zz", "?id=0", "?violation=-1", "?violation=1", "?key=%ff", "?x=1"]
    paths = ["/page/", "/page/../Cargo.toml", *(f"/page/session.json{it}" for it in queries)]
    assert {ask(proxy, path)[0] for path in paths} == {404}
