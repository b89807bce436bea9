"""`sessc verify`: its exit codes and its JSON."""

import json

from harness.sessc import ROOT, sessc

SYSTEMS = """\
local protocol Good at A(role A, role B, role C) { hi() to B; log() to C; }
local protocol Good at B(role A, role B, role C) { hi() from A; }
local protocol Bad at A(role A, role B) { hi() to B; }
local protocol Bad at B(role A, role B) { hello() from A; }
"""


def test_only_a_safe_system_exits_with_zero(write):
    file = write("systems.scr", SYSTEMS)
    done = sessc("verify", file, "--protocol", "Good")
    assert done.stdout.startswith("Good: safe, proved with a queue bound of 1, with C open")
    assert "B never reads `hi` from A" in sessc("verify", file, expect=1).stderr
    limited = sessc("verify", file, "--protocol", "Good", "--max-states", "1", expect=1)
    assert limited.stdout.startswith("Good: unknown")
    assert "stopped at 1 states" in limited.stderr


def test_json_has_the_diagnostics_and_then_each_system(write):
    done = sessc("verify", write("systems.scr", SYSTEMS), "--format", "json", expect=1)
    fault, bad, good = json.loads(done.stdout)
    assert (fault["code"], fault["line"], fault["related"][0]["line"]) == ("E1001", 3, 4)
    assert (bad["verdict"], good["verdict"], good["open"]) == ("unsafe", "safe", ["C"])


def test_nothing_to_verify_is_wrong_usage(write):
    assert (
        "no `local protocol`"
        in sessc("verify", ROOT / "protocols/travel/travel.scr", expect=2).stderr
    )
    assert "Good" in sessc("verify", write("s.scr", SYSTEMS), "--protocol", "God", expect=2).stderr
