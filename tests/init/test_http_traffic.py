"""A starting protocol raises no alarm on real traffic until it is tightened."""

import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest

from harness.proxy import Proxy
from harness.sessc import binary, sessc


class Echo(BaseHTTPRequestHandler):
    """Gives the status and the body that the request's headers ask for."""

    def answer(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        content = unquote(self.headers["Reply"]).encode()
        self.send_response(int(self.headers["Status"]))
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def monitor(own, tmp_path):
    sessc("init", Path(__file__).with_name("shop.yaml"), cwd=tmp_path)
    server = own(ThreadingHTTPServer(("127.0.0.1", 0), Echo))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    command = [binary("sessc"), "run", "shop.scr", "--role=Client", "--state=memory"]
    upstreams = {"Server": f"127.0.0.1:{server.server_port}"}
    yield lambda *options: own(Proxy(command, upstreams, tmp_path, options))
    server.shutdown()


def call(proxy, request, body=None, status=200, reply="{}"):
    connection = http.client.HTTPConnection(proxy.addresses["Server"])
    connection.request(*request.split(), body, {"Status": status, "Reply": reply})
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_nothing_raises_an_alarm(mode, monitor):
    proxy = monitor(f"--mode={mode}", "--admin=127.0.0.1:0", "--max-message-size=4096")
    documents = [
        '{"id": 1, "quantity": 2, "note": "x", "tags": ["a"], "parent": {"quantity": 1}}',
        '{"quantity": null, "note": null, "tags": null, "price": null, "parent": null}',
        '{"id": "one", "quantity": 1.5, "note": 7, "Quantity": 1, "tags": [null]}',
        json.dumps({"note": "x" * 5000}),
        "{}",
        "[1]",
        "<html><br></html>",
        "",
    ]
    for document in documents:
        for status in (200, 201, 302, 404, 500):
            for request in ("POST /v1/orders", "PATCH /v2/orders/7"):
                assert call(proxy, request, document, status, document) == (status, document)
    for request in [
        "GET /v1/orders?page-size=many&page-size=2&in=a&in=b&session",
        "GET /v1/orders/latest",
        "DELETE /v1/orders/7",
        "DELETE /v1/orders/7",
        "POST /v1/orders/7/pay",
        "PUT /files/a.txt",
        "GET /undocumented",
    ]:
        assert call(proxy, request) == (200, "{}")
    assert proxy.all_violations() == []
    assert proxy.records("unchecked") == proxy.records("incomplete") == []


def test_from_init_through_replay_to_enforce(monitor, tmp_path):
    protocol, trace = tmp_path / "shop.scr", tmp_path / "trace.jsonl"
    forms = ["amount=5&password=hunter2", "amount=-5", "amount=lots"]
    proxy = monitor("--mode=observe", f"--record={trace}")
    assert [call(proxy, "POST /v1/orders/7/pay", form)[0] for form in forms] == [200] * 3
    call(proxy, "POST /v1/orders", '{"quantity": null, "note": null, "parent": null}')
    assert proxy.all_violations() == []
    assert "hunter2" not in trace.read_text()
    assert sessc("replay", protocol, "--role=Client", trace).stdout == ""

    edit(
        protocol,
        "password: string) from Client to Server",
        "password: string) from Client to Server where amount > 0",
    )
    edit(
        protocol,
        "to Server;\n    ordersCreateReply",
        'to Server where note + parent_note == "";\n    ordersCreateReply',
    )
    replayed = sessc("replay", protocol, "--role=Client", trace, expect=1).stdout.splitlines()
    assert [json.loads(line)["kind"] for line in replayed] == ["refinement", "payload"]

    proxy = monitor()
    assert [call(proxy, "POST /v1/orders/7/pay", form)[0] for form in forms] == [200, 409, 409]
    assert (
        call(proxy, "POST /v1/orders", '{"quantity": null, "note": null, "parent": null}')[0] == 200
    )
    assert [record["kind"] for record in proxy.all_violations()] == ["refinement", "payload"]
