"""`sessc doc`, and the formats of `sessc project` that draw."""

import itertools
import re
from xml.etree import ElementTree

from harness.sessc import ROOT, sessc

TRAVEL = ROOT / "protocols/travel/travel.scr"
SVG = "{http://www.w3.org/2000/svg}"

AWKWARD_GUARD = r'''x != "</text><b>&amp;\"|#9;\\"'''
AWKWARD = f"""use refinements;
// Not above the protocol.

/* Loops <script>alert(1)</script>
 * back.
 *
 * And goes on. */
global protocol Awkward(role A, role B) {{
  rec Top {{
    choice at A {{ one(x: string) from A to B where {AWKWARD_GUARD}; continue Top; }}
    or {{ two() from A to B; continue Top; }}
    or {{ do Ask(A, B); continue Top; }}
    or {{ quit() from A to B; }}
  }}
}}
// Asks once.
aux global protocol Ask(role X, role Y) {{ ask() from X to Y; answer() from Y to X; }}
"""


def project(file, role, form):
    return sessc("project", file, "--role", role, "--format", form).stdout


def texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def test_every_format_shows_each_message_with_the_roles_own_checks():
    book = "book() from Customer"
    for form in ["dot", "mermaid", "svg"]:
        provider, customer = (project(TRAVEL, role, form) for role in ["Provider", "Customer"])
        for label in [book, "ok() to Customer", "error() to Customer", "timeout() from Customer"]:
            assert provider.count(label) == 1
        assert "[token == ref]" in customer
        assert "token == ref" not in provider


def test_a_guards_text_stays_text(write):
    file = write("awkward.scr", AWKWARD)
    assert f"[{AWKWARD_GUARD}]" in texts(project(file, "A", "svg"))
    (label,) = re.findall(r'\|"one\(\) to B<br>([^"<>|&]*)"\|', project(file, "A", "mermaid"))
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == f"[{AWKWARD_GUARD}]"


def test_no_labels_overlap_even_on_loops(write):
    picture = ElementTree.fromstring(project(write("awkward.scr", AWKWARD), "A", "svg"))
    labels = [it for it in picture.iter(f"{SVG}rect") if it.get("class") in ("send", "receive")]
    assert len(labels) == 5

    def overlap(a, b, start, length):
        a_start, b_start = int(a.get(start)), int(b.get(start))
        return a_start < b_start + int(b.get(length)) and b_start < a_start + int(a.get(length))

    for a, b in itertools.combinations(labels, 2):
        assert not (overlap(a, b, "x", "width") and overlap(a, b, "y", "height"))


def test_a_machine_too_large_to_draw_is_left_to_graphviz(write):
    messages = "".join(f"m{number}() from A to B;" for number in range(300))
    file = write("long.scr", f"protocol Long(role A, role B) {{ {messages} }}")
    assert "`dot`" in sessc("project", file, "--role=A", "--format=svg", expect=2).stderr
    assert project(file, "A", "dot").count("() to B") == 300
    assert sessc("doc", file).stdout.count("No picture") == 2


def test_so_is_a_small_one_that_is_all_tangle(write):
    def state(own):
        jumps = (
            f"{{ to{next}() from A to B; do S{next}(A, B); }}" for next in range(14) if next != own
        )
        body = f"in{own}() from B to A; choice at A {' or '.join(jumps)}"
        return f"aux protocol S{own}(role A, role B) {{ {body} }}"

    file = write("tangle.scr", "".join(map(state, range(14))))
    options = ["--protocol=S0", "--role=A", "--format=svg"]
    assert "`dot`" in sessc("project", file, *options, expect=2).stderr


def test_the_page_says_who_checks_each_guard(tmp_path):
    sessc("doc", TRAVEL, "-o", tmp_path / "travel.html")
    page = (tmp_path / "travel.html").read_text()
    (table,) = re.findall(r"<table>.*</table>", page, re.DOTALL)
    rows = [["".join(cell.itertext()) for cell in row] for row in ElementTree.fromstring(table)]
    assert ["book Customer → Provider", "token == ref", "Customer", "travel.scr:15"] in rows
    assert ["origin != destination", "Agent and Customer"] in [row[1:3] for row in rows]
    assert page.count("<svg") == 4
    assert not re.search(r"<script|<link|src=|href=\"[^#]", page)


def test_the_page_has_each_called_protocol_with_the_comment_above_it(write):
    page = sessc("doc", write("awkward.scr", AWKWARD)).stdout
    paragraphs = [ElementTree.fromstring(it).text for it in re.findall(r"<p>.*</p>", page)]
    assert paragraphs[:3] == ["Loops <script>alert(1)</script> back.", "And goes on.", "Asks once."]
    main, called, *_ = map(texts, re.findall(r"<svg.*?</svg>", page, re.DOTALL))
    assert main[:4] == ["rec Top", "choice at A", "one(x: string)", f"where {AWKWARD_GUARD}"]
    assert "do Ask(A, B)" in main
    assert called == ["ask()", "answer()", "X", "Y"]
