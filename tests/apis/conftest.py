import json

import pytest

from harness.proxy import Proxy
from harness.sessc import binary, sessc


def verdicts(records):
    keys = ("kind", "blame", "label", "session", "source")
    return [[r.get(key) for key in keys] for r in records if r["event"] == "violation"]


class Monitor(Proxy):
    """A client's proxy, whose recording must replay to the verdicts that it gave."""

    def __init__(self, protocol, upstream, folder, mode, built):
        self.protocol = protocol
        command = [built] if built else [binary("sessc"), "run", protocol, "--role=Client"]
        ((callee, _),) = upstream.items()
        super().__init__(command, upstream, folder, [f"--mode={mode}", "--record=trace.jsonl"])
        self.address = self.addresses[callee]

    def finish(self):
        """Stops it. Every violation, as (kind, blame, label)."""
        records = self.all_violations()
        assert self.records("limit") == []
        trace = self.folder / "trace.jsonl"
        replay = sessc("replay", self.protocol, "--role=Client", trace, expect=int(bool(records)))
        assert verdicts(map(json.loads, replay.stdout.splitlines())) == verdicts(records)
        return [tuple(verdict[:3]) for verdict in verdicts(records)]

    def labels(self):
        """Those of all the messages that it has recorded."""
        lines = (self.folder / "trace.jsonl").read_text().splitlines()
        return {json.loads(line).get("label") for line in lines} - {None}


@pytest.fixture
def start_monitor(own, tmp_path):
    def start(protocol, upstream, mode="enforce", built=None):
        return own(Monitor(protocol, upstream, tmp_path / mode, mode, built))

    return start
