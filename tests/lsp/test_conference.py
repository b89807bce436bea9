"""The errors of Perera and Gay's "Liveness for Verification", made and mended in an editor."""

import pytest

from harness.sessc import ROOT

# Text before each mark on its line, in which bytes, characters and UTF-16 units all differ.
NOISE = "/* é😀 */ "


def read(name):
    return (ROOT / "protocols/conference" / name).read_text()


@pytest.fixture(params=["plain", "windows"])
def saved(request):
    """How an editor has the text."""
    if request.param == "plain":
        return lambda text: text
    return lambda text: "\n".join(
        line.replace(line.strip(), NOISE + line.strip()) if line.endswith(";") else line
        for line in text.split("\n")
    ).replace("\n", "\r\n")


def opened(editor, folder, saved, name):
    document = editor.open(folder / name, "\ufeff" + saved(read(name)))
    assert document.diagnostics() == []
    return document


def marks(diagnostics):
    return sorted((it["code"], *span(it["range"])) for it in diagnostics)


def span(place):
    return [(place[end]["line"], place[end]["character"]) for end in ("start", "end")]


def expected(document, *pairs):
    return sorted((code, *span(document.range(part))) for code, part in pairs)


def marked_at(document, part):
    [found] = (it for it in document.diagnostics() if it["range"] == document.range(part))
    return found


def without(document, saved, branch):
    """Removes a branch, and gives the edit that puts it back."""
    branch = saved(branch)
    start = document.range(branch)["start"]
    document.replace(branch, "")
    return [{"range": {"start": start, "end": start}, "newText": branch}]


def test_compatibility_errors_come_and_go_at_both_ends(editor, folder, saved):
    file = opened(editor, folder, saved, "conference.scr")
    reject = without(file, saved, " or {\n          reject(remarks: string) from PC;\n        }")
    unread_reject = [
        ("E1001", "reject(remarks: string) to Author;"),
        ("E1001", "revise(remarks: string) from PC;"),
    ]
    assert marks(file.diagnostics()) == expected(file, *unread_reject)
    send, receive = (marked_at(file, part) for _, part in unread_reject)
    assert "`revise` from PC or `accept` from PC" in receive["message"]
    for here, there in (send, receive), (receive, send):
        assert here["message"].startswith("Author never reads `reject` from PC")
        assert "1. Author sends `submit` to PC" in here["message"]
        [related] = here["relatedInformation"]
        assert related["location"] == {"uri": file.uri, "range": there["range"]}

    withdraw = without(file, saved, " or {\n        withdraw() from Author;\n      }")
    assert marks(file.diagnostics()) == expected(
        file,
        *unread_reject,
        ("E1001", "withdraw() to PC;"),
        ("E1001", "submit(revision: string) from Author;"),
    )
    file.apply(withdraw)
    assert marks(file.diagnostics()) == expected(file, *unread_reject)
    file.apply(reject)
    assert file.diagnostics() == []


def test_quick_fixes_put_the_missing_branches_back(editor, folder, saved):
    file = opened(editor, folder, saved, "conference.scr")
    without(file, saved, " or {\n          reject(remarks: string) from PC;\n        }")
    without(file, saved, " or {\n        withdraw() from Author;\n      }")

    fixes = file.fixes(marked_at(file, "revise(remarks: string) from PC;"))
    file.apply(fixes["Add a branch for `reject(remarks: string) from PC` to Conference at Author"])
    assert len(file.diagnostics()) == 2
    fixes = file.fixes(marked_at(file, "withdraw() to PC;"))
    file.apply(fixes["Add a branch for `withdraw() from Author` to Conference at PC"])
    assert file.diagnostics() == []
    assert file.text.replace(NOISE, "")[1:] == saved(read("conference.scr")).replace(NOISE, "")


DECLINE = " or {\n        decline() from Author;\n      }"


def test_compliance_errors_come_and_go_at_both_ends(editor, folder, saved):
    model = opened(editor, folder, saved, "conference.scr")
    file = opened(editor, folder, saved, "workshop.scr")

    def expect(*errors):
        """Each error is its code, its place in the workshop and its place in the conference."""
        assert marks(file.diagnostics()) == expected(file, *((it[0], it[1]) for it in errors))
        # The server publishes a check's files in the order of their names.
        assert marks(model.diagnostics()) == expected(model, *((it[0], it[2]) for it in errors))

    decline = without(file, saved, DECLINE)
    unsupported = ("E1102", "provide(url: string) from Author;", "decline() from Author;")
    expect(unsupported)
    assert "Author sends `decline` to PC" in marked_at(model, unsupported[2])["message"]

    early = "accept(reviews: string) to Author;"
    file.replace("conditionalAccept", f"{early} }} or {{ conditionalAccept")
    forbidden = ("E1101", early, "reject(reviews: string) to Author;")
    expect(unsupported, forbidden)

    store = "store(url: string) to Archive;"
    file.replace("role Author)", "role Author, role Archive)")
    file.replace(unsupported[1], unsupported[1] + store)
    after_the_end = ("E1101", store, "provide(url: string) from Author;")
    expect(unsupported, forbidden, after_the_end)

    file.replace(store, "")
    expect(unsupported, forbidden)
    file.replace(f"{early} }} or {{ ", "")
    expect(unsupported)
    file.apply(decline)
    expect()


def test_a_quick_fix_adds_what_the_model_accepts(editor, folder, saved):
    (folder / "conference.scr").write_text(read("conference.scr"))
    file = opened(editor, folder, saved, "workshop.scr")
    without(file, saved, DECLINE)
    [error] = file.diagnostics()
    [(title, edits)] = file.fixes(error).items()
    assert title == "Add a branch for `decline() from Author` to Workshop at PC"
    file.apply(edits)
    assert file.diagnostics() == []
