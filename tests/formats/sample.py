"""Writes what users keep (an IR, a store and a trace) in today's formats.

When a format's version goes up, add a sample and leave the older ones as they are:

    PYTHONPATH=tests python tests/formats/sample.py tests/formats/samples/2
"""

import shutil
import signal
import sys
import tempfile
from pathlib import Path

from harness.proxy import Proxy
from harness.sessc import binary, sessc
from payments.peers import Json, JsonServer, Reply, post

# A sample is opened years after it was written.
KEEP = ["--idle", "876000h", "--remember", "876000h"]
PREFIXES = ["snapshot", "events"]


def serve(_path: str, _body: Json, key: str) -> Reply:
    return None if key == "lose" else (200, {})


def start(folder: Path, upstream: str, *options: str) -> Proxy:
    command = [binary("sessc"), "run", "ir.json", "--state", "store", *KEEP, *options]
    return Proxy(command, {"Server": upstream}, folder)


def status(proxy: Proxy, path: str, body: Json, key: str = "") -> int | None:
    reply = post(proxy.addresses["Server"], path, body, key)
    return reply[0] if reply else None


def play(proxy: Proxy, prefix: str) -> None:
    for name in ["open", "doubtful", "ended"]:
        session = {"id": f"{prefix}-{name}"}
        status(proxy, "/open", session | {"pin": "1234"})
        status(proxy, "/add", session | {"n": 5}, "first")
    status(proxy, "/add", {"id": f"{prefix}-doubtful", "n": 2}, "lose")
    for total in [4, 5]:
        status(proxy, "/close", {"id": f"{prefix}-ended", "sum": total, "again": "1234"})


def write(folder: Path) -> None:
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as output:
        protocol = Path(__file__).with_name("till.scr")
        sessc("compile", protocol, "--role", "Client", "--target", "ir", "-o", output)
        shutil.copy(next(Path(output).glob("[!.]*.json")), folder / "ir.json")
    with JsonServer(serve) as server, start(folder, server.address, "--record=trace.jsonl") as it:
        # A restart turns these sessions into snapshots, and the later ones stay events.
        play(it, "snapshot")
        it.stop()
        it.start()
        play(it, "events")
        it.stop(signal.SIGKILL)


if __name__ == "__main__":
    write(Path(sys.argv[1]).resolve())
