"""Exit codes, options and output formats."""

import json
import os
import pty
import subprocess

import pytest

from harness.sessc import ROOT, binary, sessc

TRAVEL = ROOT / "protocols/travel/travel.scr"

GREETING = "global protocol Greeting(role A, role B) { hi() from A to B; bye() from B to A; }\n"
UNINFORMED = """\
global protocol Uninformed(role A, role B, role C) {
  choice at A {
    left() from A to B;
    up() from C to B;
  } or {
    right() from A to B;
    down() from C to B;
  }
}
"""


def test_a_wrong_protocol_gets_its_file_line_excerpt_and_cause(write):
    file = write("slip.scr", "global protocol P(role Ann, role Bob) {\n  hi() from Ann to Bobb;\n}")
    done = sessc("check", file, expect=1)
    assert done.stdout == ""
    for part in ["slip.scr:2:20", "hi() from Ann to Bobb;", "^^^^", "did you mean `Bob`?"]:
        assert part in done.stderr


def test_check_goes_through_every_file_and_exits_with_the_worst_code(write, tmp_path):
    good, bad = write("good.scr", GREETING), write("bad.scr", UNINFORMED)
    assert sessc("check", good, TRAVEL).stderr.count(": ok") == 2
    assert f"{good}: ok" in sessc("check", bad, good, expect=1).stderr
    output = sessc("check", tmp_path / "missing.scr", bad, expect=2).stderr
    assert "missing.scr" in output
    assert f"{bad}: 1 error" in output


def test_check_as_json_is_one_array_whose_codes_can_be_explained(write):
    assert json.loads(sessc("check", write("good.scr", GREETING), "--format=json").stdout) == []
    file = write("bad.scr", UNINFORMED)
    done = sessc("check", file, "--format=json", expect=1)
    (error,) = json.loads(done.stdout)
    assert (done.stderr, error["severity"], error["file"]) == ("", "error", str(file))
    assert sessc("explain", error["code"].lower()).stdout.startswith(error["code"])
    assert error["code"] in sessc("explain").stdout


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\x00", b"{" * 100_000, b"/*"], ids=range(4))
def test_a_file_that_is_no_protocol_is_an_error(write, content):
    assert "error[" in sessc("check", write("junk.scr", content), expect=1).stderr


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        (["project", TRAVEL], "Customer, Agent or Provider"),
        (["project", TRAVEL, "--role", "Agnet"], "Agent"),
        (["project", TRAVEL, "--role", "Agent", "--protocol", "Trip"], "Trip"),
        (["project", TRAVEL.parent, "--role", "Agent"], "directory"),
        (["compile", TRAVEL, "-o", "out", "--role", "Nobody"], "Nobody"),
        (["compile", TRAVEL, "-o", "out", "--target", "ir", "--build"], "--target proxy"),
        (["compile", TRAVEL, "-o", TRAVEL], "travel.scr"),
        (["run", TRAVEL, "--role", "Customer"], "--route"),
        (["run", "missing.json"], "missing.json"),
        (["replay", TRAVEL, "--role", "Agent", "missing.jsonl"], "missing.jsonl"),
        (["explain", "E9999"], "E9999"),
    ],
)
def test_wrong_usage_is_one_line_and_exit_2(tmp_path, arguments, mention):
    done = sessc(*arguments, cwd=tmp_path, expect=2)
    (line,) = done.stderr.splitlines()
    assert line.startswith("error: ")
    assert mention in line
    assert (done.stdout, list(tmp_path.iterdir())) == ("", [])


def test_project_prints_a_machine_or_a_local_protocol(write):
    file = write("greeting.scr", GREETING)
    machine = json.loads(sessc("project", file, "--role", "B", "--format", "json").stdout)
    state, steps = machine["initial"], []
    while state not in machine["final"]:
        (edge,) = [edge for edge in machine["edges"] if edge["from"] == state]
        steps.append((edge["action"], edge["peer"], edge["label"]))
        state = edge["to"]
    assert steps == [("receive", "A", "hi"), ("send", "A", "bye")]
    assert "hi() from A; bye() to A;" in " ".join(sessc("project", file, "--role=B").stdout.split())


def test_a_local_protocol_shows_an_expiry():
    local = sessc("project", ROOT / "protocols/etcd/lease.scr", "--role", "Client").stdout
    assert "granted(ttl: duration) from Etcd;  // checks expires after ttl\n" in local


def test_a_protocol_is_picked_by_name_and_imports_by_path(write, tmp_path):
    write("lib/parts.scr", f"module parts; aux {GREETING}")
    main = write(
        "main.scr",
        """module main; import parts;
        global protocol One(role X, role Y) { do parts.Greeting(X, Y); }
        global protocol Two(role X, role Y) { other() from X to Y; }""",
    )
    sessc("check", main, expect=1)
    command = ["project", main, "--role", "X", "-I", tmp_path / "lib"]
    assert "--protocol" in sessc(*command, expect=2).stderr
    assert "hi() to Y" in sessc(*command, "--protocol", "One").stdout


def test_an_ir_file_must_be_sound_and_of_the_role_asked_for(write, tmp_path):
    sessc("compile", TRAVEL, "--target=ir", "-o", tmp_path)
    ir = tmp_path / "agent.json"
    sessc("replay", ir, "-")
    assert "not of Provider" in sessc("replay", ir, "--role=Provider", "-", expect=2).stderr
    torn = write("torn.json", ir.read_text()[:200])
    assert "not a session IR" in sessc("replay", torn, "-", expect=2).stderr


def test_replay_names_the_line_that_it_cannot_read(write):
    trace = write("trace.jsonl", '{"at": 0}\n{"at": \n')
    assert f"{trace}:2: " in sessc("replay", TRAVEL, "--role=Agent", trace, expect=1).stderr


@pytest.mark.parametrize(("environment", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_is_only_for_a_terminal(write, environment, is_coloured):
    file = write("bad.scr", UNINFORMED)
    assert "\x1b" not in sessc("check", file, expect=1).stderr
    screen, terminal = pty.openpty()
    command = [binary("sessc"), "check", file]
    with subprocess.Popen(command, stderr=terminal, env={"TERM": "xterm", **environment}):
        assert os.read(screen, 1 << 16).startswith(b"\x1b") == is_coloured
    os.close(screen)
    os.close(terminal)


def test_a_closed_pipe_changes_no_exit_code(write):
    bad = write("bad.scr", UNINFORMED)
    book = {"session": "s", "at": 0, "from": "Customer", "to": "Provider", "label": "book"}
    trace = write("trace.jsonl", json.dumps(book))
    reader, pipe = os.pipe()
    os.close(reader)
    for code, *arguments in [
        (0, "project", TRAVEL, "--role=Agent"),
        (0, "doc", TRAVEL),
        (0, "explain"),
        (1, "check", bad),
        (1, "check", bad, "--format=json"),
        (1, "replay", TRAVEL, "--role=Customer", trace),
        (2, "explain", "nothing"),
    ]:
        assert subprocess.call([binary("sessc"), *arguments], stdout=pipe, stderr=pipe) == code
    os.close(pipe)
