"""What only a proxy in a process of its own can show: its memory, environment and signals."""

import hashlib
import http.client
import os
import re
import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.process import accepts, wait_until
from harness.proxy import Proxy
from harness.sessc import binary, sessc

FILES = """
global protocol Files(role Client, role Store) {
  put(size: int) from Client to Store;
}

wire Rest: http {
  session = path;
  put = request PUT "/**" { size = header["content-length"] };
}

link Client, Store over Rest;
"""

MIB = 1 << 20


class Hasher(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        digest = hashlib.sha256()
        left = int(self.headers["Content-Length"])
        while left and (chunk := self.rfile.read(min(left, MIB))):
            digest.update(chunk)
            left -= len(chunk)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.send_header("Digest", digest.hexdigest())
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def store():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hasher) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def run(tmp_path):
    (tmp_path / "files.scr").write_text(FILES)
    return ["run", tmp_path / "files.scr", "--role", "Client"]


def put(address, path, chunks, length):
    connection = http.client.HTTPConnection(address)
    connection.request("PUT", path, chunks, {"Content-Length": str(length)})
    response = connection.getresponse()
    connection.close()
    return response


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_a_gigabyte_arrives_whole_in_flat_memory(own, run, store, tmp_path, mode):
    proxy = own(Proxy([binary("sessc"), *run], {"Store": store}, tmp_path, ["--mode", mode]))
    before = proxy.process.peak_memory()
    digest, block = hashlib.sha256(), os.urandom(MIB - 2)

    def chunks():
        for number in range(1024):
            chunk = number.to_bytes(2) + block
            digest.update(chunk)
            yield chunk

    response = put(proxy.addresses["Store"], "/large", chunks(), 1024 * MIB)
    assert response.headers["Digest"] == digest.hexdigest()
    assert proxy.process.peak_memory() - before < 32 * MIB
    assert proxy.all_violations() == []


@pytest.mark.parametrize(("flags", "status"), [([], 200), (["--mode", "enforce"], 409)])
def test_flags_override_the_environment_and_that_the_file(
    own, run, store, tmp_path, monkeypatch, flags, status
):
    (tmp_path / "proxy.toml").write_text('mode = "enforce"\nstate = "kept"\n')
    monkeypatch.setenv("SESSC_CONFIG", "proxy.toml")
    monkeypatch.setenv("SESSC_MODE", "observe")
    proxy = own(Proxy([binary("sessc"), *run], {"Store": store}, tmp_path, flags))
    statuses = [put(proxy.addresses["Store"], "/a", [b"x" * size], size).status for size in (1, 2)]
    assert statuses == [200, status]
    assert (tmp_path / "kept").is_dir()


def test_a_second_signal_cuts_the_drain_short(own, run, tmp_path):
    silent = own(socket.create_server(("127.0.0.1", 0)))
    upstream = {"Store": f"127.0.0.1:{silent.getsockname()[1]}"}
    proxy = own(Proxy([binary("sessc"), *run], upstream, tmp_path, ["--drain", "1h"]))
    client = http.client.HTTPConnection(proxy.addresses["Store"])
    client.request("GET", "/")
    own(silent.accept()[0])

    os.kill(proxy.process.pid, signal.SIGINT)
    wait_until("the listener to close", lambda: not accepts(proxy.addresses["Store"]))
    assert proxy.stop(signal.SIGTERM) == 0
    assert "still open: 1" in proxy.output()
    client.close()


def test_a_busy_port_is_one_line_and_exit_2(run, store, tmp_path):
    done = sessc(*run, "--listen", store, "--upstream", "127.0.0.1:1", cwd=tmp_path, expect=2)
    assert done.stdout == ""
    assert re.fullmatch(rf"error: cannot listen on {store}: .*\n", done.stderr)
