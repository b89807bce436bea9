"""What well-behaved clients do gets the same result through the proxy as without it."""

import base64
import smtplib
import socket
import ssl
from types import SimpleNamespace

import pytest
import trustme

from smtp.mail_server import PASSWORD, MailServer

ANN, BOB, NOBODY = "ann@a.test", "bob@b.test", "nobody@b.test"
TEXT = "Subject: hello\r\n\r\nHello.\r\n"


def codes(client, *commands):
    return [client.docmd(command)[0] for command in commands]


def pipeline(client, *lines):
    client.send("".join(f"{line}\r\n" for line in lines))
    return [client.getreply()[0] for _ in lines]


def send(client, sender=ANN, recipients=(BOB,), text=TEXT, **options):
    try:
        return client.sendmail(sender, list(recipients), text, **options)
    except smtplib.SMTPException as error:
        return type(error), error.args


def several_mails(client):
    return [send(client, text=f"{TEXT}{n}") for n in range(3)] + [send(client, sender="")]


def refused_recipients(client):
    return [send(client, recipients=to) for to in ([NOBODY, BOB], [BOB, NOBODY], [NOBODY], [BOB])]


def refused_sender_and_content(client):
    return [send(client, sender="banned@a.test"), send(client, text="spam"), send(client)]


def next_mail_with_no_reset(client):
    first = [client.mail(ANN), client.rcpt(BOB), client.data("spam")]
    return [*first, client.mail(ANN), client.rcpt(NOBODY), client.mail(ANN), client.rset()]


def asides_at_any_time(client):
    asides = ["NOOP", f"VRFY {BOB}", "HELP", "HELP DATA", "EXPN staff", "XYZZY", ""]
    steps = [f"MAIL FROM:<{ANN}>", f"RCPT TO:<{BOB}>"]
    return (
        [codes(client, *asides, step) for step in steps],
        codes(client, *asides),
        client.data(TEXT),
    )


def starting_over(client):
    begun = [f"MAIL FROM:<{ANN}>", f"RCPT TO:<{BOB}>"]
    resets = ["RSET", "EHLO again", "HELO again"]
    return [codes(client, *begun[:n], reset) for n in range(3) for reset in resets], send(client)


def refused_reset_keeps_the_mail(client):
    return client.mail(ANN), client.rcpt(BOB), codes(client, "RSET now", "EHLO"), client.data(TEXT)


def logging_in(client):
    client.user, client.password = "ann", PASSWORD
    # A challenge's answer can look like a command, and `*` gives up.
    failed = codes(client, "AUTH LOGIN", "DATA", "*", "AUTH PLAIN", "QUIT")
    wrong = client.docmd("AUTH PLAIN " + base64.b64encode(b"\0ann\0guess").decode())
    right = client.auth("LOGIN", client.auth_login, initial_response_ok=False)
    assert right[0] == 235
    return failed, wrong, send(client)


def verbs_in_any_spelling(client):
    replies = codes(client, f"mail from:{ANN}", f"rCpT  To: <{BOB}>", "DaTa ")
    return replies, pipeline(client, "text\r\n."), codes(client, "rset", "quit")


def extensions(client):
    options = ["SMTPUTF8", "BODY=8BITMIME"]
    return send(client, "zoë@a.test", ['"b>o b"@b.test'], "Grüße".encode(), mail_options=options)


def address_that_is_not_utf8(client):
    client.send(b"MAIL FROM:<zo\xeb@a.test>\r\n")
    return client.getreply(), client.rcpt(BOB), client.data(TEXT)


def commands_and_dots_in_a_body(client):
    text = b"QUIT\r\n.\r\n..\r\nRCPT TO:<x>\r\nbare\n.\nend\r\n" + (b"x" * 900 + b"\r\n") * 2000
    return send(client, text=text), send(client)


def pipelining(client):
    group = [f"MAIL FROM:<{ANN}>", f"RCPT TO:<{NOBODY}>", f"RCPT TO:<{BOB}>", "DATA"]
    return [
        pipeline(client, *group),
        pipeline(client, "one\r\n.", "RSET", *group),
        pipeline(client, "two\r\n.", "QUIT"),
    ]


def pipelining_past_refusals(client):
    """RFC 2920 has the client send DATA before it knows how its recipients fared."""
    return [
        pipeline(client, f"MAIL FROM:<{ANN}>", *[f"RCPT TO:<{NOBODY}>"] * 200, "DATA"),
        pipeline(client, "RSET", "MAIL FROM:<banned@a.test>", f"RCPT TO:<{BOB}>", "DATA"),
        pipeline(client, f"MAIL FROM:<{ANN}>", f"RCPT TO:<{NOBODY}>", "DATA", "RSET"),
        pipeline(client, "QUIT now", "NOOP", "RSET"),
        send(client),
    ]


def a_byte_at_a_time(client):
    client.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    replies = []
    for line in ["EHLO slow", f"MAIL FROM:<{ANN}>", f"RCPT TO:<{BOB}>", "DATA", "..\r\n."]:
        for character in f"{line}\r\n":
            client.send(character)
        replies.append(client.getreply())
    return replies


def server_that_closes(client):
    return send(client), send(client, sender="late@a.test")


def leaving_without_quit(client):
    return send(client), client.close()


def leaving_amid_a_mail(client):
    return send(client), client.mail(ANN), client.close()


def starttls_refused(client):
    return client.mail(ANN), codes(client, "STARTTLS"), client.rcpt(BOB), client.data(TEXT)


SCENES = [
    several_mails,
    refused_recipients,
    refused_sender_and_content,
    next_mail_with_no_reset,
    asides_at_any_time,
    starting_over,
    refused_reset_keeps_the_mail,
    logging_in,
    verbs_in_any_spelling,
    extensions,
    address_that_is_not_utf8,
    commands_and_dots_in_a_body,
    pipelining,
    pipelining_past_refusals,
    a_byte_at_a_time,
    server_that_closes,
    leaving_without_quit,
    leaving_amid_a_mail,
    starttls_refused,
]


@pytest.mark.parametrize("mode", ["enforce", "observe"])
@pytest.mark.parametrize("scene", SCENES)
def test_the_proxy_changes_nothing(scene, mode, server, monitor, connect):
    def play(address):
        server.mails.clear()
        with connect(address) as client:
            return scene(client), server.mails.copy()

    proxy = monitor(server, f"--mode={mode}")
    assert play(proxy.addresses["Server"]) == play(server.address)
    assert proxy.all_violations() == []
    assert proxy.records("unchecked") == []
    assert len(proxy.records("incomplete")) == (scene is leaving_amid_a_mail)


@pytest.fixture
def tls(tmp_path):
    """A server's context, and the file of the authority that vouches for it."""
    authority, serving = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return serving, tmp_path / "ca.pem"


def test_mail_to_a_port_with_implicit_tls_is_checked(tls, own, monitor, connect):
    serving, authority = tls
    server = own(MailServer(ssl_context=serving))
    server.address = f"https://{server.address}"
    proxy = monitor(server, f"--upstream-ca={authority}")
    with connect(proxy.addresses["Server"]) as client:
        assert send(client) == {}
        assert client.rcpt(BOB)[0] == 503
    assert len(server.mails) == len(proxy.all_violations()) == 1


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_after_starttls_the_session_is_unchecked(mode, tls, own, monitor, connect):
    serving, authority = tls
    server = own(MailServer(tls_context=serving))
    proxy = monitor(server, f"--mode={mode}")
    with connect(proxy.addresses["Server"]) as client:
        client.starttls(context=ssl.create_default_context(cafile=authority))
        assert send(client) == {}
    assert len(server.mails) == 1
    assert proxy.all_violations() == []
    assert len(proxy.records("unchecked")) == 1


def test_after_bdat_the_session_is_unchecked(server, monitor, connect):
    proxy = monitor(server)
    client = connect(proxy.addresses["Server"])
    # aiosmtpd has no BDAT, so it takes the chunk for a command. The proxy must not.
    assert pipeline(client, "BDAT 6 LAST", "DATA") == [500, 503]
    client.quit()
    assert proxy.all_violations() == []
    assert len(proxy.records("unchecked")) == 1


@pytest.mark.parametrize("scene", [pipelining, pipelining_past_refusals])
def test_proxies_at_both_ends_change_nothing(scene, server, monitor, connect):
    far = monitor(server, "--state=memory", role="Server")
    near = monitor(SimpleNamespace(address=far.addresses["Server"]))
    with connect(near.addresses["Server"]) as proxied, connect(server.address) as direct:
        assert scene(proxied) == scene(direct)
    assert near.all_violations() + far.all_violations() == []
