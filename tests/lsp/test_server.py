"""`sessc lsp` as an editor meets it. The compiler's own tests go deeper into each answer."""

import json

import pytest

from harness.editor import Editor, RefusedError, applied
from harness.sessc import sessc

PAYMENT = """module payment;
aux protocol Pay(role Payer, role Payee) {
  /* 😀 */ pay(cents: int) from Payer to Payee;
}
"""

SHOP = """module shop;
use refinements;
import payment;
protocol Shop(role Buyer, role Seller, role Bank) {
  do payment.Pay(Buyer, Bank);
  /* 𝄞é */ paid(sum: int) from Bank to Seller where sum == cents;
}
"""

pytestmark = pytest.mark.timeout(60, func_only=True)

CANCELLED, MODIFIED, NO_METHOD, INVALID = -32800, -32801, -32601, -32602


def codes(diagnostics):
    return [it["code"] for it in diagnostics]


@pytest.fixture
def shop(editor, folder):
    (folder / "payment.scr").write_text("\ufeff" + PAYMENT)
    document = editor.open(folder / "shop.scr", SHOP)
    assert document.diagnostics() == []
    return document


def test_it_shows_what_check_finds(editor, folder):
    text = SHOP.replace("import payment;", "").replace("from Bank", "from Bnak") + "protocol ;"
    (folder / "shop.scr").write_text(text)
    checked = json.loads(sessc("check", "--format=json", folder / "shop.scr", expect=1).stdout)
    shown = editor.open(folder / "shop.scr", text).diagnostics()
    assert len(checked) > 1
    assert [(it["code"], it["message"].split("\n")[0]) for it in shown] == [
        (it["code"], it["message"]) for it in checked
    ]


def test_an_unsaved_import_counts_until_it_is_closed(editor, folder, shop):
    payment = editor.open(folder / "payment.scr", PAYMENT)
    payment.replace("cents", "euros")
    editor.wait_for(lambda: editor.diagnostics(shop.uri))
    assert [it["range"] for it in shop.diagnostics()] == [shop.range("cents")]
    payment.close()
    editor.wait_for(lambda: not editor.diagnostics(shop.uri))


def test_an_error_in_a_closed_import_is_marked_there_and_at_the_import(own, folder):
    watching = {"didChangeWatchedFiles": {"dynamicRegistration": True}}
    editor = own(Editor(folder, workspace=watching))
    shop, payment = editor.open(folder / "shop.scr", SHOP), folder / "payment.scr"
    assert "E0011" in codes(shop.diagnostics())
    assert editor.requests[0]["method"] == "client/registerCapability"

    payment.write_text("\ufeff" + PAYMENT.replace("\n", " ").replace("to Payee", "to Nobody"))
    editor.notify("workspace/didChangeWatchedFiles", changes=[{"uri": payment.as_uri(), "type": 1}])
    editor.wait_for(lambda: codes(shop.diagnostics()) == ["E0101"])
    [inside], [outside] = editor.diagnostics(payment.as_uri()), shop.diagnostics()
    assert inside["range"]["start"] == {"line": 0, "character": 100}
    assert outside["range"]["start"] == {"line": 2, "character": 7}
    shop.close()
    editor.wait_for(lambda: not editor.diagnostics(payment.as_uri()))


def test_hover_and_definition(folder, shop):
    hover = shop.ask("hover", "cents")
    assert hover["range"] == shop.range("cents")
    assert "known here to Buyer and Bank, and not to Seller" in hover["contents"]["value"]
    [found] = shop.ask("definition", "cents")
    assert found["uri"] == (folder / "payment.scr").as_uri()
    assert found["range"]["start"] == {"line": 2, "character": 15}
    assert len(shop.ask("references", "cents", context={"includeDeclaration": True})) == 2
    assert shop.ask("hover", "𝄞") is None


def test_rename_reaches_files_that_are_not_open(own, folder):
    editor = own(
        Editor(folder, f"-I{folder}", workspace={"workspaceEdit": {"documentChanges": True}})
    )
    (folder / "deep").mkdir()
    (folder / "deep/shop.scr").write_text(SHOP)
    payment = editor.open(folder / "payment.scr", PAYMENT)
    assert payment.ask("prepareRename", "cents") == payment.range("cents")
    changes = payment.ask("rename", "cents", newName="amount")["documentChanges"]
    texts = {(folder / "deep/shop.scr").as_uri(): (SHOP, None), payment.uri: (PAYMENT, 1)}
    assert {it["textDocument"]["uri"] for it in changes} == set(texts)
    for change in changes:
        text, version = texts[change["textDocument"]["uri"]]
        assert change["textDocument"]["version"] == version
        assert applied(text, change["edits"]) == text.replace("cents", "amount")
    with pytest.raises(RefusedError, match="`sum` already has a meaning"):
        payment.ask("rename", "cents", newName="sum")


def test_completion_in_a_half_typed_statement(shop):
    shop.replace("to Seller where sum == cents;", "to Sel#")
    items = {item["label"]: item for item in shop.ask("completion", "#")}
    assert set(items) == {"Buyer", "Seller", "Bank"}
    assert applied(shop.text, [items["Seller"]["textEdit"]]).endswith("to Seller#\n}\n")


def test_formatting_is_that_of_fmt(editor, folder):
    text = "\ufeffprotocol P(role A,role B){/* 😀 */\r\na()from A to B;}"
    document = editor.open(folder / "p.scr", text)
    (folder / "p.scr").write_text(text, newline="")
    sessc("fmt", folder / "p.scr")
    options = {"tabSize": 8, "insertSpaces": False}
    document.apply(document.ask("formatting", options=options))
    assert document.text == (folder / "p.scr").read_bytes().decode() != text
    assert document.ask("formatting", options=options) == []
    document.replace("}", "")
    assert document.ask("formatting", options=options) == []


@pytest.mark.parametrize("uri", ["untitled:Untitled-1", "file:///no/such/[folder]/a%20b.scr"])
def test_a_document_need_not_be_on_disk(editor, uri):
    document = editor.open(uri, "protocol P(role A, role B) {\ra() from A to C; }")
    document.uri = uri.replace("[", "%5B").replace("]", "%5D")
    assert [it["range"] for it in document.diagnostics()] == [document.range("C")]


def slow_systems(count):
    """Each counts further than `verify` follows it, so no reduction ends its search early."""
    body = "var n: int = 0; rec X { a() to B where n < 1000000000 set n = n + 1; continue X; }"
    systems = (f"local protocol S{n} at A(role A, role B) {{ {body} }}\n" for n in range(count))
    return "use refinements;\n" + "".join(systems)


def test_the_next_edit_stops_a_slow_verification(editor, folder):
    """Run to their end, these searches would outlast the test's time limit."""
    (folder / "one.scr").write_text(slow_systems(1))
    assert "stopped at" in sessc("verify", folder / "one.scr", "--max-states=999", expect=1).stderr
    systems = slow_systems(1000)
    file = editor.open(
        folder / "slow.scr", systems + "protocol P(role A, role B) { a() from A to Z; }"
    )
    editor.wait_for(file.is_verifying)
    error, _ = editor.diagnostics(file.uri)
    assert error["range"] == file.range("Z")

    asked = {"range": error["range"], "context": {"diagnostics": [error]}}
    cancelled, outdated = file.start("codeAction", **asked), file.start("codeAction", **asked)
    editor.notify("$/cancelRequest", id=cancelled)
    assert "role A" in file.ask("hover", "A to Z")["contents"]["value"]
    file.replace(systems, "")
    assert [it["range"] for it in file.diagnostics()] == [file.range("Z")]
    for request, code in (cancelled, CANCELLED), (outdated, MODIFIED):
        with pytest.raises(RefusedError) as refusal:
            editor.result(request)
        assert refusal.value.code == code


def test_the_next_edit_stops_a_slow_check(editor, folder):
    """C must remember twenty choices, so each protocol is projected up to the limit on work."""
    either = "choice at A { a() from A to C; } or { b() from A to C; } "
    loop = "choice at A { a() from A to C; continue X; } or { b() from A to C; continue X; }"
    body = f"rec X {{ {loop} or {{ a() from A to C; {either * 20} }} }}"
    slow = "".join(f"protocol P{n}(role A, role C) {{ {body} }}\n" for n in range(300))
    file = editor.open(folder / "slow.scr", slow + "#")
    # By the time of this answer, which parses the same text, the check is under way.
    assert file.ask("formatting", options={"tabSize": 2, "insertSpaces": True}) == []
    file.replace(slow, "")
    assert codes(file.diagnostics()) == ["E0001"]


def test_wrong_messages_do_not_end_it(editor, shop):
    for method, code in ("textDocument/unknown", NO_METHOD), ("textDocument/hover", INVALID):
        with pytest.raises(RefusedError) as refusal:
            editor.request(method)
        assert refusal.value.code == code
    editor.notify("textDocument/didChange")
    assert shop.ask("hover", position={"line": 999, "character": 999}) is None
    assert editor.request("shutdown") is None
    editor.notify("exit")
    assert editor.process.wait() == 0


def test_it_ends_when_the_editor_goes(editor, folder):
    editor.wait_for(editor.open(folder / "slow.scr", slow_systems(1000)).is_verifying)
    editor.process.stdin.close()
    assert editor.process.wait() == 1
