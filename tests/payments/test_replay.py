import json

from harness.sessc import ROOT, sessc


def test_sessions_may_number_their_calls_alike(tmp_path):
    request = {"from": "Client", "to": "Provider", "label": "authorise", "payload": {"asked": 5}}
    reply = {"from": "Provider", "to": "Client", "label": "authorised", "payload": {"held": 5}}
    lines = [{**it, "session": key, "call": 1, "at": 0} for it in (request, reply) for key in "ab"]
    trace = tmp_path / "trace.jsonl"
    trace.write_text("".join(json.dumps(line) + "\n" for line in lines))
    protocol = ROOT / "protocols/payments/payments.scr"
    assert sessc("replay", protocol, "--role", "Client", trace).stdout == ""
