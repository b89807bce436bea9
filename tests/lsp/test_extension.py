"""The VS Code extension: its package and its grammar."""

import json
import subprocess
import zipfile

import pytest

from harness.sessc import ROOT

EXTENSION = ROOT / "editors/vscode"
KEYWORD = 14


@pytest.fixture(scope="module", autouse=True)
def _packages():
    install = "source scripts/tools.sh && install_extension_packages"
    subprocess.run(["bash", "-c", install], cwd=ROOT, check=True)


def scopes(text):
    command = ["node", ROOT / "tests/lsp/scopes.mjs"]
    tokens = json.loads(subprocess.check_output(command, input=text, encoding="utf-8"))
    return [(word, scope.split(".")[0] + "." + scope.split(".")[1]) for word, scope in tokens]


def test_vsce_packages_all_that_the_extension_loads(tmp_path):
    package = tmp_path / "sessc.vsix"
    subprocess.run(["npm", "run", "package", "--", "--out", package], cwd=EXTENSION, check=True)
    zipfile.ZipFile(package).extractall(tmp_path)
    unpacked = tmp_path / "extension"
    manifest = json.loads((unpacked / "package.json").read_text())
    [language], [grammar] = (manifest["contributes"][it] for it in ("languages", "grammars"))
    for path in (manifest["main"], language["configuration"], grammar["path"]):
        assert (unpacked / path).is_file()
    needs = """
        const client = require.resolve("vscode-languageclient/node");
        const own = require("module").createRequire(client);
        ["vscode-languageserver-protocol/node", "minimatch", "semver"].forEach((it) => own(it));
    """
    subprocess.run(["node", "-e", needs], cwd=unpacked, check=True)
    assert not (unpacked / "node_modules/typescript").exists()


def test_a_word_is_coloured_by_its_place():
    found = scopes("""
        (* outer (* inner *) still *)
        wire Api: http { pay = request POST "/a//b" { n = body.text }; }
        global protocol P(role A, role B) {
          choice(where: int) from A to B where x' > 5s; // request
          choice at A { }
          request() from B to A;
        }
    """)
    for token in [
        (" still ", "comment.block"),
        ("/a//b", "string.quoted"),
        ("request", "keyword.other"),
        ("P", "entity.name"),
        ("choice", "entity.name"),
        ("where", "variable.parameter"),
        ("int", "support.type"),
        ("where", "keyword.control"),
        ("5s", "constant.numeric"),
        ("// request", "comment.line"),
        ("choice", "keyword.control"),
        ("request", "entity.name"),
    ]:
        assert token in found
    assert ("text", "keyword.other") not in found


def test_the_grammar_has_the_keywords_that_the_compiler_offers(editor, folder):
    openings = [
        "",
        "on violation ",
        "protocol P(role A, role B) { ",
        "protocol P(role A, role B) { a() from A to B ",
        "local protocol P at A(role A) ",
        "component C plays A { ",
        "system S { ",
        "system S { delivery ",
        "wire W: ",
        'wire W: thrift "a.thrift" ',
        "wire W: lines { ",
        'wire W: http { a = request GET "/" ',
    ]
    lines, words = [], []
    for number, opening in enumerate(openings):
        document = editor.open(folder / f"{number}.scr", opening + "\n#")
        items = document.ask("completion", "\n#")
        offered = [item["label"] for item in items if item["kind"] == KEYWORD]
        assert offered, opening
        closing = "}" if "{" in opening else "{ }"
        lines += [f"{opening}; {word} ; {closing}" for word in offered]
        words += offered
    coloured = {word for word, scope in scopes("\n".join(lines)) if scope.startswith("keyword")}
    assert set(words) - coloured == set()
