import subprocess

import pytest

from harness.sessc import binary, sessc

PROTOCOL = """use refinements;
global protocol P(role A, role B) { root(x: int) from A to B where x * x == 2; }
"""


@pytest.fixture
def protocol(tmp_path):
    path = tmp_path / "root.scr"
    path.write_text(PROTOCOL)
    return path


def test_z3_refutes_what_the_built_in_prover_cannot(protocol):
    assert "E0527" in sessc("check", protocol, expect=1).stderr


def test_without_z3_the_guard_is_left_to_run_time(protocol):
    command = [binary("sessc"), "check", protocol]
    done = subprocess.run(command, env={"PATH": ""}, capture_output=True, text=True, check=True)
    assert "N0520" in done.stderr
    assert "z3 may be able to decide this" in done.stderr
