"""`sessc verify`: its exit codes and its JSON."""

import json

import pytest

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
        in sessc("verify", ROOT / "protocols/order/order.scr", expect=2).stderr
    )
    assert "Good" in sessc("verify", write("s.scr", SYSTEMS), "--protocol", "God", expect=2).stderr


ACCOUNT = ROOT / "protocols/account/account.scr"


def overdrawn():
    """The account, with the money taken only once the transfer has cleared."""
    take = "set balance = balance - amount"
    text = ACCOUNT.read_text().replace(take, "")
    text = text.replace("to Bank set balance = balance + amount", "to Bank")
    return text.replace(
        "cleared() from Clearing to Bank", f"cleared() from Clearing to Bank {take}"
    )


@pytest.mark.parametrize("name", ["account", "bridge", "philosophers"])
def test_a_ready_protocol_is_proved(name):
    done = sessc("verify", ROOT / f"protocols/{name}/{name}.scr")
    assert "invariant `" in done.stdout
    assert all("proved" in line for line in done.stdout.splitlines())
    assert done.stderr == ""


def test_every_role_s_proxy_accepts_the_run_that_refutes(write, tmp_path):
    file = write("account.scr", overdrawn())
    done = sessc("verify", file, "--traces", tmp_path / "runs", "--format", "json", expect=1)
    fault, system = json.loads(done.stdout)
    (solvent,) = system["properties"]
    assert (fault["code"], solvent["verdict"]) == ("E1201", "refuted")
    trace = tmp_path / "runs/Account-solvent.jsonl"
    labels = [json.loads(line)["label"] for line in trace.read_text().splitlines()]
    assert labels == [message["label"] for message in solvent["trace"]["messages"]]
    assert labels.count("cleared") == 2
    for role in ["Bank", "Client", "Clearing"]:
        assert "violation" not in sessc("replay", file, "--role", role, trace).stdout


def test_a_property_that_is_unknown_names_the_limit_and_fails():
    options = ["--no-induction", "--max-states", "500", "--format", "json"]
    fault, system = json.loads(sessc("verify", ACCOUNT, *options, expect=1).stdout)
    assert (fault["code"], system["verdict"]) == ("E1005", None)
    assert "only some of the payloads" in system["properties"][0]["limit"]
