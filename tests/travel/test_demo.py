import os
import re
import subprocess

import pytest

from harness.process import accepts
from harness.sessc import ROOT


@pytest.mark.timeout(0)
def test_the_demo_shows_each_verdict_and_cleans_up(tmp_path):
    command = ["cargo", "run", "--bin", "travel-demo"]
    assert f"    {' '.join(command)}" in (ROOT / "README.md").read_text()
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    output = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)

    assert re.findall(r"(\w+) violation by (\w+)", output) == [
        ("order", "Customer"),
        ("refinement", "Customer"),
        ("timing", "Customer"),
        ("refinement", "Customer"),
        ("refinement", "Customer"),
        ("order", "Customer"),
        ("timing", "Agent"),
    ]
    assert list(tmp_path.iterdir()) == []
    addresses = set(re.findall(r"127\.0\.0\.1:[1-9]\d*", output))
    assert len(addresses) == 4
    assert not any(map(accepts, addresses))


def test_the_readme_shows_the_protocol_that_the_demo_runs():
    shown = (ROOT / "README.md").read_text().split("```\n")[1]
    assert "global protocol" in shown
    assert shown in (ROOT / "protocols/travel/travel.scr").read_text()
