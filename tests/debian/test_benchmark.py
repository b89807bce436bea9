import re
import subprocess

import pytest

from harness.sessc import ROOT


@pytest.mark.timeout(0)
def test_the_benchmark_measures_each_proxy_and_counts_every_message():
    command = [ROOT / "scripts/bench", "--profile=dev", "--rounds=1", "--scale=0.005"]
    parts = ["cpu", "latency", "variants", "sessions", "step", "replay", "check", "build"]
    output = subprocess.check_output([*command, "--only", *parts], text=True)
    for name in ["HAProxy", "nginx", "sessc, in memory", "sessc, stored"]:
        rows = re.findall(rf"^  {name} +-?\d+\.\d \(.*?\) +-?\d+\.\d\d$", output, re.MULTILINE)
        assert len(rows) == 8, output
    counts = re.findall(r"(\d+) of (\d+) messages checked", output)
    assert len(counts) == 14
    assert all(checked == sent != "0" for checked, sent in counts)
    assert re.search(r"Allocations for each step: search \d.* ok \d", output)
