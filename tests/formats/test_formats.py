"""What any release has stored opens, whole, in this one."""

import json
import shutil
from pathlib import Path

import pytest

from formats import sample, shared_sample
from harness.servers import Valkey
from harness.sessc import sessc
from payments.peers import JsonServer

SAMPLES = Path(__file__).with_name("samples")
SHARED = Path(__file__).with_name("shared")


@pytest.fixture(params=["today", *sorted(path.name for path in SAMPLES.iterdir())])
def stored(request, tmp_path):
    if request.param == "today":
        sample.write(tmp_path / "sample")
    else:
        shutil.copytree(SAMPLES / request.param, tmp_path / "sample")
    return tmp_path / "sample"


def test_stored_sessions_go_on_under_the_stored_ir(stored, own):
    finish_sessions(own(sample.start(stored, own(JsonServer(sample.serve)).address)))


@pytest.mark.parametrize("name", ["today", *sorted(path.name for path in SHARED.iterdir())])
def test_sessions_in_valkey_go_on_under_their_stored_ir(name, own, tmp_path):
    file = tmp_path / name if name == "today" else SHARED / name
    if name == "today":
        shared_sample.write(file)
    valkey = own(Valkey(tmp_path / "valkey"))
    valkey.wait_until_ready()
    shared_sample.load(file, valkey)
    edited = tmp_path / "till.scr"
    edited.write_text(shared_sample.TILL.read_text().replace("sum == total", "sum == 77"))
    upstream = own(JsonServer(sample.serve)).address
    finish_sessions(own(shared_sample.start(tmp_path, valkey, upstream, edited)))


def finish_sessions(proxy):
    def close(session, total, pin="1234"):
        return sample.status(proxy, "/close", {"id": session, "sum": total, "again": pin})

    for prefix, doubtful_total in zip(sample.PREFIXES, [5, 7], strict=True):
        session = f"{prefix}-open"
        assert sample.status(proxy, "/add", {"id": session, "n": 5}, "first") == 200
        verdicts = [close(session, 10), close(session, 5, "0000"), close(session, 5)]
        assert verdicts == [409, 409, 200]
        session = f"{prefix}-doubtful"
        assert [close(session, 6), close(session, doubtful_total)] == [409, 200]
        assert close(f"{prefix}-ended", 5) == 409


def test_a_stored_trace_replays_to_its_verdicts(stored):
    done = sessc("replay", stored / "ir.json", stored / "trace.jsonl", expect=1)
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(record["session"], record["kind"]) for record in records] == [
        ("snapshot-ended", "refinement"),
        ("events-ended", "refinement"),
    ]
