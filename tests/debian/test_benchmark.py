import re
import subprocess

import pytest

from harness.sessc import ROOT


@pytest.mark.timeout(0)
def test_the_benchmark_measures_each_proxy_and_counts_every_message():
    command = [ROOT / "scripts/bench", "--profile=dev", "--rounds=1", "--bookings=100"]
    output = subprocess.check_output(command, text=True)
    for name in ["HAProxy", "sessc, in memory", "sessc, stored"]:
        assert re.search(rf"^{name}( +\d+\.\d \(.*?\) \d+\.\d\d){{3}}$", output, re.MULTILINE)
    assert output.count("1800 of 1800 messages checked") == 2
