import json

import pytest

from harness.sessc import ROOT, sessc

MAIL, RCPT, NOBODY = "MAIL FROM:<ann@a.test>", "RCPT TO:<bob@b.test>", "RCPT TO:<nobody@b.test>"

# The last command of each is the wrong one.
MISUSES = {
    "RCPT before MAIL": [RCPT],
    "RCPT after a refused MAIL": ["MAIL FROM:<banned@a.test>", RCPT],
    "RCPT after RSET": [MAIL, "RSET", "rcpt to: bob@b.test"],
    "RCPT after EHLO": [MAIL, "EHLO again", RCPT],
    "RCPT after a mail": [MAIL, RCPT, "DATA", "text\r\n.", RCPT],
    "RCPT after a rejected mail": [MAIL, RCPT, "DATA", "spam\r\n.", RCPT],
    "DATA before MAIL": ["DATA"],
    "DATA with no RCPT": [MAIL, "data"],
    "DATA with every RCPT refused": [MAIL, NOBODY, NOBODY, "DATA"],
    "DATA with the last mail's RCPT": [MAIL, RCPT, "DATA", "text\r\n.", MAIL, "DATA"],
}


def summary(records):
    return [(record["kind"], record["blame"], record["label"]) for record in records]


@pytest.mark.parametrize("mode", ["enforce", "observe"])
@pytest.mark.parametrize("commands", MISUSES.values(), ids=MISUSES)
def test_misuse_is_caught_and_the_client_can_go_on(commands, mode, server, monitor, connect):
    proxy = monitor(server, f"--mode={mode}")
    with connect(proxy.addresses["Server"]) as client:
        for command in commands:
            client.send(f"{command}\r\n")
            code, text = client.getreply()
        assert code == 503
        assert (b"expected" in text and b"sessc-refused" in text) == (mode == "enforce")
        client.rset()
        assert client.sendmail("ann@a.test", ["bob@b.test"], "text") == {}
    assert summary(proxy.all_violations()) == [("order", "Client", commands[-1][:4].lower())]


def test_a_refusal_takes_its_turn_in_a_pipeline(server, monitor, connect):
    proxy = monitor(server)
    with connect(proxy.addresses["Server"]) as client:
        client.send(f"NOOP\r\n{RCPT}\r\n{MAIL}\r\nDATA\r\n{RCPT}\r\n")
        assert [client.getreply()[0] for _ in range(5)] == [250, 503, 250, 503, 250]
    assert [record["label"] for record in proxy.all_violations()] == ["rcpt", "data"]


def test_recorded_mail_is_replayed_against_an_edited_protocol(server, monitor, connect, tmp_path):
    trace = tmp_path / "trace.jsonl"
    proxy = monitor(server, "--mode=observe", f"--record={trace}")
    for recipients in (["bob@b.test"], ["eve@else.test", "bob@b.test"], ["eve@else.test"]):
        with connect(proxy.addresses["Server"]) as client:
            client.login("ann", "open sesame")
            client.send(f"{MAIL}\r\n{NOBODY}\r\nDATA\r\nRSET\r\n")
            assert [client.getreply()[0] for _ in range(4)] == [250, 550, 503, 250]
            client.sendmail("ann@a.test", recipients, "private")
    assert proxy.all_violations() == []
    assert "private" not in trace.read_text()

    original = ROOT / "protocols/smtp/smtp.scr"
    same = sessc("replay", original, "--role=Client", trace)
    assert same.stdout == ""
    assert "never taken" in same.stderr
    assert [line.split()[-1] for line in same.stderr.splitlines()[2:]] == ["`rejected`"]

    rcpt = "rcpt(recipient: string) from Client to Server"
    guarded = original.read_text().replace(rcpt, f'{rcpt} where recipient.endsWith("@b.test")')
    (tmp_path / "smtp.scr").write_text("use refinements;" + guarded)
    edited = sessc("replay", "smtp.scr", "--role=Client", trace, cwd=tmp_path, expect=1)
    records = [json.loads(line) for line in edited.stdout.splitlines()]
    # The last mail is left with no recipient.
    labels = ["rcpt", "rcpt", "data", "content"]
    assert [record["label"] for record in records] == labels
    [cause] = edited.stderr.split("later in those sessions")[0].splitlines()[2:]
    assert cause.split()[:2] == ["2", records[0]["source"]]


def test_a_body_with_an_ambiguous_end_never_arrives(server, monitor, connect):
    proxy = monitor(server)
    with connect(proxy.addresses["Server"]) as client:
        assert [client.docmd(command)[0] for command in (MAIL, RCPT, "DATA")] == [250, 250, 354]
        client.send(f"one\n.\r\n{MAIL}\r\n{RCPT}\r\nDATA\r\ntwo\r\n.\r\n")
        assert client.getreply()[0] == 503
    assert summary(proxy.all_violations()) == [("payload", "Client", "content")]
    assert server.mails == []
