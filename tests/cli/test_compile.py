import json
import re
import subprocess
import tomllib

import pytest

from harness.sessc import ROOT, binary, sessc

TRAVEL = ROOT / "protocols/travel/travel.scr"


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


@pytest.mark.parametrize("target", ["proxy", "ir"])
def test_the_output_is_the_same_from_anywhere_and_names_no_folder(tmp_path, target):
    sessc("compile", TRAVEL, "--target", target, "-o", tmp_path / "a")
    sessc("compile", TRAVEL.name, "--target", target, "-o", tmp_path / "b/c", cwd=TRAVEL.parent)
    assert files(tmp_path / "a") == files(tmp_path / "b/c")
    assert not any(bytes(ROOT) in content for content in files(tmp_path / "a").values())


def test_a_second_compile_removes_its_stale_files_and_spares_the_users(tmp_path, write):
    sessc("compile", TRAVEL, "-o", tmp_path)
    write("src/bin/mine.rs", "fn main() {}")
    assert "up to date" in sessc("compile", TRAVEL, "-o", tmp_path).stderr
    sessc("compile", TRAVEL, "-o", tmp_path, "--role", "Agent")
    assert sorted(files(tmp_path / "src/bin")) == ["agent-proxy.rs", "mine.rs"]
    sessc("compile", TRAVEL, "-o", tmp_path, "--role", "Agent", "--target", "ir")
    assert sorted(files(tmp_path)) == [".sessc-files", "agent.json", "src/bin/mine.rs"]


def test_a_folder_with_another_project_is_left_as_it_was(tmp_path, write):
    write("Cargo.toml", "mine")
    assert "Cargo.toml is in the way" in sessc("compile", TRAVEL, "-o", tmp_path, expect=2).stderr
    assert files(tmp_path) == {"Cargo.toml": b"mine"}


def test_a_wrong_protocol_writes_nothing(tmp_path, write):
    file = write("bad.scr", "global protocol P(role A) { hi() from A to B; }")
    sessc("compile", file, "-o", tmp_path / "out", expect=1)
    assert not (tmp_path / "out").exists()


def test_build_with_no_cargo_says_what_needs_none(tmp_path):
    command = [binary("sessc"), "compile", TRAVEL, "-o", tmp_path, "--build"]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 2
    assert "`sessc run` does not" in done.stderr


ODD_ROLES = """
global protocol self(role Self, role SELF, role 1st', role build) {
  a() from Self to SELF;
  b() from 1st' to build;
}
wire One: grpc "travel.proto" { session = header["k"]; a = request Agent.Expire; }
wire Two: grpc "travel.proto" { session = header["k"]; b = request Provider.Release; }
link Self, SELF over One;
link 1st', build over Two;
"""


@pytest.mark.timeout(0)
def test_odd_role_names_build_with_the_versions_that_we_test(builder, write):
    binaries = builder.build(write("odd.scr", ODD_ROLES), "-I", str(TRAVEL.parent))
    roles = {"self": "Self", "self-2": "SELF", "1st_": "1st'", "build": "build"}
    assert {path.name for path in binaries.glob("*-proxy")} == {f"{stem}-proxy" for stem in roles}
    for stem, role in roles.items():
        usage = subprocess.check_output([binaries / f"{stem}-proxy", "--help"], text=True)
        assert usage.startswith(f"Holds {role} and its peers")

    def pinned(folder):
        packages = tomllib.loads((folder / "Cargo.lock").read_text())["package"]
        return {(it["name"], it["version"]) for it in packages if "source" in it}

    assert pinned(builder.project) < pinned(ROOT)

    # The binaries are of a protocol that the folder no longer holds.
    sessc("compile", TRAVEL, "-o", builder.project)
    assert list((builder.project / "bin").iterdir()) == []


@pytest.mark.timeout(0)
def test_projects_that_share_a_target_folder_get_their_own_binaries(tmp_path, write):
    for name in ["First", "Second"]:
        source = write(f"{name}.scr", TRAVEL.read_text().replace("Travel", name))
        sessc("compile", source, "-I", TRAVEL.parent, "--role=Agent", "-o", tmp_path / name)
    # The first is older than the build of the second, so by its times it needs no build.
    for name in ["Second", "First"]:
        options = ["--role=Agent", "-o", tmp_path / name, "--build", "--debug"]
        sessc("compile", tmp_path / f"{name}.scr", "-I", TRAVEL.parent, *options)
        usage = subprocess.check_output([tmp_path / name / "bin/agent-proxy", "-h"], text=True)
        assert f"the protocol {name}" in usage


def test_the_readme_has_each_roles_command(tmp_path):
    sessc("compile", TRAVEL, "-o", tmp_path)
    assert re.findall(
        r"^    (\w+-proxy .*)", (tmp_path / "README.md").read_text(), re.MULTILINE
    ) == [
        "customer-proxy --route Agent=LISTEN,UPSTREAM --route Provider=LISTEN,UPSTREAM",
        "agent-proxy --listen LISTEN --upstream UPSTREAM",
        "provider-proxy --listen LISTEN --upstream UPSTREAM",
    ]


def test_a_protocol_with_no_wire_has_an_ir_and_proxies_for_the_session_wire(tmp_path, write):
    file = write("plain.scr", "global protocol P(role A, role B) { hi() from A to B; }")
    sessc("compile", file, "--target=ir", "-o", tmp_path / "ir")
    assert json.loads((tmp_path / "ir/a.json").read_text())["protocol"] == "P"
    assert "warning" not in sessc("compile", file, "-o", tmp_path / "proxy").stderr
    assert "--route B=LISTEN,UPSTREAM" in (tmp_path / "proxy/README.md").read_text()
