import re
import subprocess

from harness.sessc import ROOT, binary


def test_the_benchmark_times_each_kind_of_file():
    command = [ROOT / "scripts/bench-editor", "--sessc", binary("sessc"), "--rounds=1"]
    options = ["--lines=100", "--verify=protocols/conference"]
    output = subprocess.check_output([*command, *options], text=True)
    for name in ["services", "workflow", "roles"]:
        assert re.search(rf"^{name} +1\d\d( +\d+\.\d){{2}}$", output, re.MULTILINE)
    assert re.search(r"^conference.scr +\d+\.\d  safe$", output, re.MULTILINE)
