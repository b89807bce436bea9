"""`--component` and `check --report`."""

import json

from harness.sessc import ROOT, sessc

ORDER = ROOT / "protocols/order/order.scr"

TRUSTING = """\
use refinements;
global protocol Count(role A, role B) {
  up(n: int) from A to B where n > 0;
}
component Typed plays A { guarantees refinements; }
component Api plays B { no proxy; }
"""


def test_project_shows_the_mediator_in_each_format():
    def show(form):
        return sessc("project", ORDER, "--component", "Legacy", "--format", form).stdout

    for form in ["local", "dot", "mermaid", "svg"]:
        assert "insert hello to Seller" in show(form)
    waits = json.loads(show("json"))["mediator"]["waits"]
    steps = [step for wait in waits for read in wait["reads"] for step in read["steps"]]
    sent = [step["label"] for step in steps if step["action"] in ("insert", "forward")]
    assert sent == ["hello", "item", "address"]


def test_compile_takes_a_component_in_place_of_its_role(tmp_path):
    command = ["compile", ORDER, "--target", "ir", "-o", tmp_path, "--component", "Legacy"]
    sessc(*command, "--role", "Seller")
    assert json.loads((tmp_path / "buyer.json").read_text())["component"]["name"] == "Legacy"
    assert "component" not in json.loads((tmp_path / "seller.json").read_text())
    assert "one proxy for Buyer" in sessc(*command, "--role", "Buyer", expect=2).stderr
    slip = sessc("project", ORDER, "--component", "Legasy", expect=2)
    assert "did you mean `Legacy`?" in slip.stderr


def test_a_guarantee_spares_only_the_component_that_gives_it(write):
    file = write("count.scr", TRUSTING)
    line = {"session": "s", "at": 0, "from": "A", "to": "B", "label": "up", "payload": {"n": 0}}
    trace = json.dumps(line)
    assert sessc("replay", file, "--component", "Typed", "-", stdin=trace).stdout == ""
    assert "n > 0" not in sessc("project", file, "--component", "Typed").stdout
    assert "n > 0" in sessc("project", file, "--role", "A").stdout
    for role in "AB":
        done = sessc("replay", file, "--role", role, "-", stdin=trace, expect=1)
        assert '"refinement"' in done.stdout


def test_the_report_warns_of_a_clause_that_no_proxy_checks(write):
    file = write("count.scr", TRUSTING)
    assert "W0819" not in sessc("check", file).stderr
    done = sessc("check", file, "--report")
    assert "Typed guarantees it" in done.stdout
    assert "no proxy checks `n > 0`" in done.stderr
    warning, report = json.loads(sessc("check", file, "--report", "--format", "json").stdout)
    assert warning["code"] == "W0819"
    assert report["clauses"][1]["receiver"] == [{"name": "Api", "check": "no_proxy"}]
