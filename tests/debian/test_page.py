"""The live page in Chromium. Some tests leave a screenshot in their folder: see `--basetemp`."""

import http.client
import os
import signal
import smtplib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, urlsplit

import grpc
import pytest

from harness.browser import ENTER, Browser
from harness.grpc_peers import Server, connect, failing, fails_with
from harness.process import PATIENCE, free_address
from harness.proxy import Proxy
from harness.sessc import ROOT, binary
from smtp.mail_server import MailServer
from travel.peers import BOOK, CARD, HANDLERS, SELECT, Booking

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"

OVERLAPS = """
    const boxes = [...document.querySelectorAll("#machine :is(.card, .blank, .state)")]
        .map(it => it.getBoundingClientRect());
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
    const spills = [...document.querySelectorAll("#machine g.edge")].filter(edge =>
        edge.getBBox().width > edge.querySelector(".card").getBBox().width + 1);
    return spills.length + boxes.filter((a, n) => boxes.slice(n + 1).some(b => meet(a, b))).length;
"""


class Service(BaseHTTPRequestHandler):
    """Answers as much of S3's multipart API as the protocol reads, and 200 to anything else."""

    def answer(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        url = urlsplit(self.path)
        part = parse_qs(url.query).get("partNumber", ["0"])[0]
        body = f"<Result><UploadId>{url.path[1:]}</UploadId></Result>".encode()
        self.send_response(200)
        self.send_header("etag", f'"tag-{part}"')
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def watch(own, tmp_path, browser):
    """Starts a proxy, and opens its page."""

    def watch(protocol, role, upstreams, *options):
        command = [binary("sessc"), "run", protocol, f"--role={role}", f"--admin={free_address()}"]
        proxy = own(Proxy(command, upstreams, tmp_path / "proxy", options))
        browser.open(f"http://{proxy.ready['admin']}/")
        browser.wait_for("#status", ["Live"])
        assert browser.run(OVERLAPS) == 0
        return proxy

    return watch


@pytest.fixture
def watch_api(watch, tmp_path, service):
    """For a protocol between C and S in which the label `x` is `POST /SESSION/x`."""

    def watch_api(body, labels, *options, role="C"):
        bindings = "".join(f'{it} = request POST "/{{k}}/{it}";\n' for it in labels)
        (tmp_path / "api.scr").write_text(
            f"use timing, refinements, concurrency; tolerance 1h;\n"
            f"global protocol Api(role C, role S) {{ {body} }}\n"
            f"wire W: http {{ session = path.k; {bindings} }} link C, S over W;"
        )
        return watch(tmp_path / "api.scr", role, {"S": service}, *options)

    return watch_api


def send(proxy, method, path, body=None):
    (address,) = proxy.addresses.values()
    connection = http.client.HTTPConnection(address, timeout=PATIENCE)
    connection.request(method, path, body)
    with connection.getresponse() as reply:
        return reply.status


def counts(browser):
    return dict(zip(browser.texts(".edge .name"), browser.texts(".edge .count"), strict=True))


def test_travel_shows_counts_violations_and_the_bad_message(browser, watch, own, tmp_path):
    servers = {callee: own(Server(HANDLERS)) for callee in ("Agent", "Provider")}
    upstreams = {callee: server.address for callee, server in servers.items()}
    proxy = watch(ROOT / "protocols/travel/travel.scr", "Customer", upstreams, "--record-values")
    assert browser.texts("h1") == ["Travel at Customer"]
    assert browser.texts("#session") == ["No message has come yet."]
    channels = {callee: own(connect(at)) for callee, at in proxy.addresses.items()}

    for _ in range(40):
        Booking(channels).complete()
    early, same, forged = (Booking(channels) for _ in range(3))
    with fails_with(grpc.StatusCode.FAILED_PRECONDITION):
        early.select()
    with fails_with(grpc.StatusCode.FAILED_PRECONDITION):
        same.search("Lisbon", "Lisbon")
    forged.metadata += (("traceparent", f"00-{TRACE}-00f067aa0ba902b7-01"),)
    forged.search()
    servers["Agent"].once(SELECT, failing(grpc.StatusCode.NOT_FOUND))
    with fails_with(grpc.StatusCode.NOT_FOUND):
        forged.select()
    token = forged.select()
    with fails_with(grpc.StatusCode.FAILED_PRECONDITION):
        forged.book("forged-token")
    forged.book(token)

    story = ["search", "results", "select failed, so undone", "select", "providerRef"]
    browser.wait_for(".message .words", [*story, "book refused", "book", "ok"])
    browser.wait_for("#totals dd", ["247", "0", "3", "3", "0"])
    assert counts(browser) == {
        **dict.fromkeys(["search", "results", "providerRef", "book", "ok"], "41"),
        **{"select": "42", "error": "0", "timeout": "0"},
    }
    assert browser.texts(".role") == ["Customer", "Agent", "Provider"]
    assert browser.texts(".message.bad .name") == browser.texts(".broken .name") == ["book"]
    (explanation,) = browser.texts(".explanation")
    assert all(part in explanation for part in ["token == ref", "travel.scr:15", TRACE])
    assert browser.texts("#violations b") == ["book", "search", "select"]
    assert browser.texts("#violations code") == [forged.id, same.id, early.id]
    browser.screenshot(tmp_path / "travel.png")

    paths = ["machine.json", "now.json", "session.json?violation=3", "session.json?violation=2"]
    fetch = "return Promise.all(arguments[0].map(p => fetch('page/' + p).then(r => r.text())))"
    everything = "".join(browser.run(fetch, paths))
    assert forged.id in everything
    assert not any(value in everything for value in [CARD, "forged-token", "Lisbon", "BA502"])
    assert len([call for call in servers["Provider"].received if call.method == BOOK]) == 41

    browser.click("#violations li:last-child a")
    browser.wait_for(".message .words", ["select refused"])
    browser.type("#key", same.id + ENTER)
    browser.wait_for(".message .words", ["search refused"])
    browser.click("#sessions li:nth-child(4) a")
    browser.wait_for(".message .name", ["search", "results", *story[3:], "book", "ok"])
    browser.click("#follow")
    browser.wait_for("#session-name", [forged.id])

    loaded = browser.run("return performance.getEntriesByType('resource').map(it => it.name)")
    assert {urlsplit(url).netloc for url in loaded} == {proxy.ready["admin"]}
    assert browser.complaints() == []


def test_s3_shows_a_session_from_before_its_key_was_born(browser, watch, service, tmp_path):
    proxy = watch(ROOT / "protocols/s3/multipart.scr", "Client", {"Store": service})
    upload = "2~" + "Zk9x" * 30
    assert send(proxy, "POST", f"/{upload}?uploads") == 200
    for part in (1, 2):
        assert send(proxy, "PUT", f"/a?uploadId={upload}&partNumber={part}", b"x") == 200
    listed = b"<C><Part><PartNumber>1</PartNumber><ETag>tag-1</ETag></Part></C>"
    assert send(proxy, "POST", f"/a?uploadId={upload}", listed) == 409
    assert send(proxy, "DELETE", f"/a?uploadId={upload}") == 200

    parts = ["part", "stored"] * 2
    story = ["create", "created", *parts, "complete refused", "abort", "aborted"]
    browser.wait_for(".message .words", story)
    browser.wait_for("#sessions code", [upload[:54] + "…"])
    assert browser.texts("#session-name") == [upload]
    browser.screenshot(tmp_path / "s3.png")


def test_smtp_under_observe_shows_what_the_server_refused(browser, watch, own, tmp_path):
    upstreams = {"Server": own(MailServer()).address}
    proxy = watch(ROOT / "protocols/smtp/smtp.scr", "Client", upstreams, "--mode=observe")
    host, port = proxy.addresses["Server"].split(":")
    client = own(smtplib.SMTP(host, int(port), "client.test", PATIENCE))
    client.sendmail("ann@example.org", "bob@example.org", "Hello")
    client.mail("ann@example.org")
    client.rcpt("nobody@example.org")
    client.docmd("DATA")
    client.rset()

    sent = ["reset", "mail", "rcpt", "data", "content", "queued"]
    refused = [
        "mail",
        "rcpt failed, so undone",
        "data let through, and failed",
    ]
    browser.wait_for(".message .words", [*sent, *refused, "reset unchecked"])
    assert browser.texts("#mode") == ["observe"]
    browser.emulate(1440, 900, "dark")
    browser.screenshot(tmp_path / "smtp.png")
    browser.emulate(420, 1600)
    assert browser.run("return document.documentElement.scrollWidth") <= 420
    browser.screenshot(tmp_path / "narrow.png")
    browser.emulate(1440, 900)


def test_a_bad_message_that_went_on_is_marked(browser, watch_api):
    proxy = watch_api("a() from C to S; b() from C to S;", "ab", "--mode=observe")
    assert send(proxy, "POST", "/s/b") == 200
    browser.wait_for(".bad .words", ["b let through"])


def test_a_violation_keeps_its_story_when_the_session_goes_on_and_on(browser, watch_api):
    body = "a() from C to S; rec More { b() from C to S; continue More; }"
    proxy = watch_api(body, "ab")
    for label in "aa" + "b" * 120:
        send(proxy, "POST", f"/s/{label}")
    browser.wait_for(".edge .count, .message .words", ["1", "120", "a", "a refused"])
    browser.click("#sessions a")
    browser.wait_for(".message .words", ["b"] * 100)
    assert browser.texts(".aside") == ["Earlier messages are not remembered."]


def test_a_message_that_never_came_is_drawn(browser, watch_api):
    proxy = watch_api("a() from C to S; b() from C to S within 10ms;", "ab")
    send(proxy, "POST", "/s/a")
    browser.wait_for(".message .words", ["a", "b never came"])
    assert browser.texts(".broken .name") == ["b"]


def test_a_held_message_is_shown_waiting_and_then_released(browser, watch_api):
    proxy = watch_api("a() from C to S; b() from C to S;", "ab", role="S")
    early = threading.Thread(target=send, args=(proxy, "POST", "/s/b"))
    early.start()
    browser.wait_for(".message .words", ["b waiting for its turn"])
    send(proxy, "POST", "/s/a")
    early.join()
    browser.wait_for(".message .words", ["b held for its turn", "a"])
    browser.wait_for(".edge .count", ["1", "1"])


def test_a_key_that_looks_like_markup_stays_text(browser, watch_api):
    proxy = watch_api("a() from C to S; b() from C to S;", "ab")
    key = """"'><img src=x onerror=alert(1)>&amp;`#%+é"""
    assert send(proxy, "POST", f"/{quote(key, safe='')}/b") == 409
    browser.wait_for("#violations code, #sessions code, #session-name", [key] * 3)
    browser.type("#key", key + ENTER)
    browser.wait_for("#follow:not([hidden]), .message .words", ["Follow the latest", "b refused"])
    assert browser.texts("#session-name, img") == [key]
    assert browser.complaints() == []
    with pytest.raises(RuntimeError, match="TrustedHTML"):
        browser.run("document.body.innerHTML = '<b>markup</b>'")


def test_another_site_can_neither_read_nor_frame_the_page(browser, watch_api, service):
    admin = watch_api("a() from C to S;", "a").ready["admin"]
    browser.open(f"http://rebound.test:{admin.split(':')[1]}/")
    assert "IP address" in browser.texts("body")[0]

    browser.open(f"http://{service}/")
    statuses = "return Promise.all(arguments[0].map(p => fetch(p).then(r => r.status, () => 0)))"
    assert browser.run(statuses, ["/", f"http://{admin}/page/now.json"]) == [200, 0]
    browser.run(
        """const frame = document.body.appendChild(document.createElement("iframe"));
        return new Promise(done => { frame.onload = () => done(); frame.src = arguments[0]; });""",
        f"http://{admin}/",
    )
    assert any("frame-ancestors" in complaint for complaint in browser.complaints())


def test_a_token_opens_the_page_under_any_name(browser, own, tmp_path, service):
    token = "0123456789abcdef"
    (tmp_path / "token").write_text(token)
    command = [binary("sessc"), "run", ROOT / "protocols/s3/multipart.scr", "--role=Client"]
    options = ["--admin=127.0.0.1:0", "--admin-token-file=token"]
    proxy = own(Proxy(command, {"Store": service}, tmp_path, options))
    send(proxy, "POST", "/s?uploads")
    browser.open(f"http://anyone:{token}@proxy.test:{proxy.ready['admin'].split(':')[1]}/")
    browser.wait_for("#status, .message .words", ["Live", "create", "created"])


def test_the_page_pauses_and_follows_the_proxy_to_another_protocol(browser, watch_api, tmp_path):
    proxy = watch_api("a() from C to S; b() from C to S;", "ab")
    browser.click("#pause")
    browser.wait_for("#status", ["Paused"])
    send(proxy, "POST", "/s/b")
    # The page's own timer, for the next refresh, goes off before this one.
    browser.run("return new Promise(done => setTimeout(done, 1100))")
    assert browser.texts("#violations b") == []
    browser.click("#pause")
    browser.wait_for("#violations b", ["b"])

    send(proxy, "POST", "/old/a")
    browser.wait_for(".edge .count", ["1", "0"])
    source = tmp_path / "api.scr"
    source.write_text(source.read_text().replace("a() from", "b() from C to S; a() from"))
    os.kill(proxy.process.pid, signal.SIGHUP)
    browser.wait_for(".edge .name", ["b", "a", "b"])
    assert [send(proxy, "POST", path) for path in ["/new/b", "/old/b"]] == [200, 200]
    browser.wait_for("#sessions code, .edge .count", ["1", "0", "0", "old", "new", "s"])
    browser.type("#key", "old" + ENTER)
    browser.wait_for(".message .words", ["a", "b"])

    proxy.stop()
    browser.wait_for("#status", ["Unreachable"])
    proxy.start()
    browser.wait_for("#status, #violations b", ["Live"])


def test_loops_and_branches_are_laid_out_and_a_long_machine_is_a_table(
    browser, watch_api, tmp_path
):
    body = """
        rec Top { choice at C { a() from C to S; continue Top; }
        or { b() from C to S; continue Top; }
        or { c() from C to S; d() from C to S; continue Top; } or { e() from C to S;
          par { f() from C to S; } and { g() from C to S; h() from C to S; } } }"""
    watch_api(body, "abcdefgh").stop()
    assert sorted(counts(browser)) == list("abcdefgh")
    browser.screenshot(tmp_path / "loops.png")
    proxy = watch_api("a() from C to S;" * 201, "a")
    send(proxy, "POST", "/s/a")
    browser.wait_for("tr.taken", ["0a to S11"])
