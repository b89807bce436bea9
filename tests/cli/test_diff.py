"""`sessc diff`: its exit codes, its JSON, and the manual's recipe for CI."""

import json
import os
import re
import shutil
import subprocess

from harness.sessc import ROOT, sessc

SHOP = """\
use refinements;
global protocol Shop(role Buyer, role Seller) {
  order(count: int) from Buyer to Seller where count <= 9;
}
"""


def test_only_a_role_that_breaks_exits_with_one(write):
    old, new = write("old.scr", SHOP), write("new.scr", SHOP.replace("9", "5"))
    assert "roll-out: in any order" in sessc("diff", old, old).stdout
    assert "roll-out: Buyer, then Seller" in sessc("diff", old, new, expect=1).stdout
    assert "Buyer:" not in sessc("diff", old, new, "--role", "Seller").stdout
    sessc("diff", old, new, "--role", "Buyer", expect=1)
    assert "did you mean `Buyer`" in sessc("diff", old, new, "--role", "Byer", expect=2).stderr
    assert "E0001" in sessc("diff", old, write("bad.scr", "global"), expect=1).stderr
    sessc("diff", old, "missing.scr", expect=2)


def test_a_conversation_in_json_replays_as_a_violation(write):
    old, new = write("old.scr", SHOP), write("new.scr", SHOP.replace("9", "5"))
    (shop,) = json.loads(sessc("diff", old, new, "--format", "json", expect=1).stdout)
    (found,) = shop["roles"][0]["breaks"]
    assert (found["kind"], found["new"]["source"]) == ("guard", "new.scr:3")
    lines = (json.dumps({"session": "s", **step}) + "\n" for step in found["conversation"])
    trace = write("trace.jsonl", "".join(lines))
    sessc("replay", old, "--role", "Buyer", trace)
    assert "refinement" in sessc("replay", new, "--role", "Buyer", trace, expect=1).stdout


def test_protocols_are_paired_by_name(write):
    two = SHOP + "global protocol Ping(role A, role B) { ping() from A to B; }\n"
    both, one = write("both.scr", two), write("one.scr", SHOP)
    assert "A: added" in sessc("diff", one, both).stdout
    assert "A: removed" in sessc("diff", both, one, expect=1).stdout
    sessc("diff", both, one, "--protocol", "Shop")


def test_each_version_can_have_its_own_imports(write, tmp_path):
    main = write("main.scr", "import lib;\nglobal protocol P(role A, role B) { do lib.Q(A, B); }")
    for folder, label in [("old", "a"), ("new", "b")]:
        (tmp_path / folder).mkdir()
        text = f"module lib;\naux global protocol Q(role A, role B) {{ {label}() from A to B; }}"
        (tmp_path / folder / "lib.scr").write_text(text)
    paths = ["-I", tmp_path / "new", "--old-import-path", tmp_path / "old"]
    assert "A: breaking" in sessc("diff", main, main, *paths, expect=1).stdout


def test_the_recipe_sees_a_change_to_an_imported_file_or_a_schema(tmp_path):
    (recipe,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/diff.md").read_text(), re.S)
    binary = os.path.dirname(sessc("--version").args[0])
    environment = {**os.environ, "PATH": f"{binary}:{os.environ['PATH']}"}

    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )

    def git(*arguments):
        done = run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments)
        assert done.returncode == 0, done.stderr

    api = tmp_path / "api"
    api.mkdir()
    shutil.copy(ROOT / "protocols/travel/travel.proto", api)
    protocol, wire = (ROOT / "protocols/travel/travel.scr").read_text().split("wire Rpc")
    (api / "travel.scr").write_text(protocol)
    (api / "deploy.scr").write_text("import travel;\nuse responses;\nwire Rpc" + wire)
    git("init")
    git("add", ".")
    git("commit", "-m", "Start")
    git("update-ref", "refs/remotes/origin/main", "HEAD")

    (api / "new.scr").write_text(SHOP)
    git("add", ".")

    def check(file="api/deploy.scr"):
        return run("sh", "-c", recipe, "recipe", file, "api/new.scr")

    assert check().returncode == 0, check().stderr
    assert "api/typo.scr" in check("api/typo.scr").stderr
    assert check("api/typo.scr").returncode == 1
    for name, part, replacement, cause in [
        ("travel.scr", "t <= 6m", "t <= 5m", "at a time that NEW forbids"),
        ("travel.proto", "origin = 1", "origin = 9", "`origin` in another place"),
    ]:
        (api / name).write_text((api / name).read_text().replace(part, replacement))
        git("commit", "-am", "Change")
        done = check()
        assert (done.returncode, cause in done.stdout) == (1, True), done.stdout + done.stderr

    git("mv", "api/deploy.scr", "api/möved here.scr")
    done = check("./api/möved here.scr")
    assert (done.returncode, "another place" in done.stdout) == (1, True), done.stdout + done.stderr
    git("update-ref", "-d", "refs/remotes/origin/main")
    assert check("api/new.scr").returncode != 0
