"""Spin, run on `sessc compile --target promela`, agrees with `sessc verify`."""

import json
import random
import re
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from debian.random_systems import random_system
from harness.sessc import ROOT, binary, sessc
from harness.spin import Verifier

PLUGINS = "use concurrency, invariants, refinements, responses;\n"


class Exported:
    """A system, with what `verify` says of it and its model."""

    def __init__(self, text, folder):
        self.text, self.folder = text, folder
        folder.mkdir(exist_ok=True)
        file = folder / "system.scr"
        file.write_text(text)
        self.warnings = sessc("compile", file, "--target", "promela", "-o", folder / "out").stderr
        command = [binary("sessc"), "verify", file, "--format", "json"]
        *self.errors, self.result = json.loads(subprocess.run(command, capture_output=True).stdout)

    def verifier(self, name="model.pml", **options):
        return Verifier(self.folder / "out" / name, **options)

    def verdicts(self):
        return {it["property"].split()[0]: it["verdict"] for it in self.result["properties"]}

    def has_deadlock(self):
        return any(it["message"].startswith("deadlock") for it in self.errors)


def example(name, *replacements):
    text = (ROOT / f"protocols/{name}/{name}.scr").read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    return text


EXAMPLES = {
    "bridge": (example("bridge"), False, set()),
    "bridge with a careless controller": (
        example("bridge", ("from East where !westGreen", "from East")),
        False,
        {"oneTrain", "oneGreen"},
    ),
    "philosophers": (example("philosophers"), False, set()),
    "philosophers who all take the left fork first": (
        example(
            "philosophers",
            ("Philosopher(P2, F3, F2)", "Philosopher(P2, F2, F3)"),
            ("Philosopher(P4, F1, F4)", "Philosopher(P4, F4, F1)"),
        ),
        True,
        set(),
    ),
    "philosophers who eat with one fork": (
        example("philosophers", ("taken() from First;", "taken() from First set eating = true;")),
        False,
        {"neighbours"},
    ),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_and_their_twins(name, tmp_path):
    text, deadlocks, refuted = EXAMPLES[name]
    system = Exported(text, tmp_path)
    assert "warning" not in system.warnings
    assert {it for it, verdict in system.verdicts().items() if verdict != "proved"} >= refuted
    assert refuted or set(system.verdicts().values()) == {"proved"}
    spin = system.verifier()
    assert spin.deadlocks() == system.has_deadlock() == deadlocks
    assert spin.breaks_an_assertion() == bool(refuted)
    if "alone" in text:
        alone = system.verifier("alone_controller.pml")
        assert alone.breaks_an_assertion() == ("oneGreen" in refuted)


def test_random_systems(tmp_path):
    def compare(seed):
        system = Exported(PLUGINS + random_system(random.Random(seed)), tmp_path / str(seed))
        assert "warning" not in system.warnings, system.text
        spin, verdict = system.verifier(), system.verdicts()["low"]
        if system.result["verdict"] == "safe":
            order = "safe"
            assert not spin.leaves_a_message_or_deadlocks(), system.text
        elif system.has_deadlock():
            order = "deadlock"
            assert spin.deadlocks(), system.text
        else:
            order = "another fault"
            assert spin.leaves_a_message_or_deadlocks(), system.text
        if verdict != "unknown":
            assert spin.breaks_an_assertion() == (verdict == "refuted"), system.text
        return order, verdict

    with ThreadPoolExecutor(2) as pool:
        seen = Counter(kind for kinds in pool.map(compare, range(24)) for kind in kinds)
    assert all(seen[kind] >= 3 for kind in ("safe", "deadlock", "proved", "refuted")), seen


@pytest.mark.parametrize("is_racy", [False, True])
def test_overlapping_runs(is_racy, tmp_path):
    check, act = "where n <= left", "set left = left - n"
    text = f"""{PLUGINS}
        system Till {{ runs <= 2; }}
        local protocol Till at Bank(role Client, role Bank) {{
          var left: int = 2;
          invariant solvent: left >= 0 && left <= old(left);
          many {{
            take(n: int) from Client where n >= 1 && n <= 2;
            choice at Bank {{
              hold() to Client {check} {"" if is_racy else act};
              paid() to Client {act if is_racy else ""};
            }} or {{
              no() to Client where n > left;
            }}
          }}
        }}"""
    system = Exported(text, tmp_path)
    assert system.verdicts()["solvent"] == ("refuted" if is_racy else "proved")
    spin = system.verifier()
    assert (spin.breaks_an_assertion(), spin.deadlocks()) == (is_racy, False)


def test_branches_join_before_what_follows(tmp_path):
    text = f"""{PLUGINS}
        global protocol P(role A, role B) {{
          var seen: int = 0;
          invariant both: B.seen < 3 || B.seen == 12;
          go() from A to B;
          par {{ a() from A to B set seen = seen + 1; }}
          and {{ b() from A to B set seen = seen + 1; }}
          bye() from A to B set seen = seen + 10;
        }}"""
    system = Exported(text, tmp_path)
    spin = system.verifier()
    assert system.verdicts() == {"both": "proved"}
    assert not spin.breaks_an_assertion()
    assert not spin.leaves_a_message_or_deadlocks()


@pytest.mark.parametrize(("clause", "verdict"), [("", "refuted"), ("fair done", "proved")])
def test_a_response_property_is_a_claim(clause, verdict, tmp_path):
    text = f"""{PLUGINS}
        global protocol P(role A, role B) {{
          ask(id: int) from A to B where id >= 0 && id <= 1;
          rec X {{
            choice at B {{ wait() from B to A; poll() from A to B; continue X; }}
            or {{ done(n: int) from B to A where n == id; }}
          }}
        }}
        response R in P: ask ~> done where n == id {clause};"""
    system = Exported(text, tmp_path)
    assert system.verdicts() == {"R": verdict}
    assert system.verifier(defines="-DRESPONSE_R").has_a_fair_cycle() == (verdict == "refuted")


def test_a_message_that_was_never_sent_is_not_passed_over(tmp_path):
    text = f"""{PLUGINS}
        global protocol P(role A, role B, role C) {{
          ask() from A to B;
          rec X {{
            choice at B {{ wait() from B to A; poll() from A to C; on() from C to B; continue X; }}
            or {{ stop() from B to A; done() from B to C; }}
          }}
        }}
        response R in P: ask ~> done fair done;"""
    system = Exported(text, tmp_path)
    assert system.verdicts() == {"R": "refuted"}
    assert system.verifier(defines="-DRESPONSE_R").has_a_fair_cycle()


def test_a_receiver_can_have_more_runs_than_their_starter(tmp_path):
    text = f"""{PLUGINS}
        system P {{ runs <= 1; }}
        local protocol P at A(role A, role B) {{ job() to B; job() to B; }}
        local protocol P at B(role A, role B, role C) {{
          var n: int = 0;
          invariant one: n <= 1;
          many {{ job() from A set n = n + 1; done() to C set n = n - 1; }}
        }}"""
    system = Exported(text, tmp_path)
    assert system.verdicts() == {"one": "refuted"}
    assert system.verifier().breaks_an_assertion()


def test_the_commands_in_the_head_run_a_model_with_large_states(tmp_path):
    text = f"""{PLUGINS}
        system P {{ queues <= 100; }}
        global protocol P(role A, role B) {{
          ask(x: int, y: int) from A to B where x == 0 && y == 1;
          tell(x: int, y: int) from B to A where x == 0 && y == 1;
        }}
        response R in P: ask ~> tell;"""
    Exported(text, tmp_path)
    commands = re.findall(r"\* +(spin .*)", (tmp_path / "out/model.pml").read_text())
    assert len(commands) == 2
    for command in commands:
        output = subprocess.check_output(command.split(), cwd=tmp_path / "out", text=True)
        assert "errors: 0" in output, output


def test_what_promela_cannot_say_is_named(tmp_path):
    done = sessc(
        "compile", ROOT / "protocols/travel/travel.scr", "--target=promela", "-o", tmp_path
    )
    assert "leaves out `flights.exists(f, f.number == flight)`" in done.stderr
    assert not Verifier(tmp_path / "model.pml").leaves_a_message_or_deadlocks()


def test_a_full_queue_is_no_deadlock(tmp_path):
    text = """
        local protocol P at A(role A, role B) { rec X { tick() to B; continue X; } }
        local protocol P at B(role A, role B) { tick() from A; }"""
    system = Exported(text, tmp_path)
    assert (system.result["verdict"], system.has_deadlock()) == ("unsafe", False)
    (size,) = re.findall(r"chan \w+ = \[(\d+)\]", (tmp_path / "out/model.pml").read_text())
    assert int(size) >= system.result["bound"]
    spin = system.verifier()
    assert (spin.deadlocks(), spin.leaves_a_message_or_deadlocks()) == (False, True)


def test_names_stay_names(tmp_path):
    text = rf"""{PLUGINS}
        local protocol never at init(role init, role do) {{
          var len: string = "*/ \\"; var linux: int = 0;
          invariant assert: len != "/*\n#error";
          timeout(chan: string) to do where chan == "??/" set len = chan;
          a'() to do set linux = 1; a_() to do where linux == 1; 7() to do;
        }}
        local protocol never at do(role init, role do) {{
          timeout(skip: string) from init where skip != "";
          a'() from init; a_() from init; 7() from init;
        }}"""
    spin = Exported(text, tmp_path).verifier()
    assert not spin.breaks_an_assertion()
    assert not spin.leaves_a_message_or_deadlocks()


def test_the_benchmark_shows_what_each_reduction_saves():
    command = [ROOT / "scripts/bench-verify", "--profile=dev", "--rounds=1", "--system=lock-4"]
    *_, row = subprocess.check_output(command, text=True).splitlines()
    counts = [int(it.replace(",", "")) for it in re.findall(r"([\d,]+) \(", row)]
    neither, partial_order, symmetry, both, unreduced, spin = counts
    assert both <= symmetry < neither
    assert partial_order <= neither
    assert spin <= unreduced
