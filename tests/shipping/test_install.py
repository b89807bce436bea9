"""sessc as users install it, with the sources that it came from gone."""

import os
import shutil
import smtplib
import subprocess
import tarfile
import uuid
from pathlib import Path

import pytest

from harness.process import PATIENCE
from harness.proxy import Proxy
from harness.sessc import ROOT, binary, target_folder
from smtp.mail_server import MailServer

pytestmark = pytest.mark.timeout(0)


def run(*command, cwd):
    # Dependencies come from the checkout's builds, and what is built lands elsewhere.
    folders = {"CARGO_BUILD_BUILD_DIR": str(target_folder()), "CARGO_TARGET_DIR": f"{cwd}/target"}
    environment = {**os.environ, **folders, "CARGO_INCREMENTAL": "0"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def install(folder, *source):
    run("cargo", "install", "--debug", "--locked", "--root", folder, *source, cwd=folder)
    return folder / "bin/sessc"


def commit_checkout(folder):
    """A repository with the checkout's files as they are now, committed or not."""
    repository = folder / f"sessc-{uuid.uuid4().hex}"
    run("git", "init", "--bare", repository, cwd=folder)
    git = ["git", f"--git-dir={repository}", f"--work-tree={ROOT}"]
    run(*git, "add", "--all", cwd=folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "--message=now", cwd=folder)
    return repository


def generated(sessc, folder):
    """Everything that comes from files that the binary embeds, but for the lock file."""
    folder.mkdir()
    run(sessc, "init", "travel", cwd=folder)
    for target in ["proxy", "python", "typescript", "rust"]:
        run(
            sessc,
            "compile",
            "travel.scr",
            "--role=Agent",
            "--target",
            target,
            "-o",
            target,
            cwd=folder,
        )
    left_out = {"Cargo.lock", ".sessc-files"}
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name not in left_out]
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def test_an_install_from_git_generates_what_the_checkout_does(tmp_path):
    repository = commit_checkout(tmp_path)
    try:
        sessc = install(tmp_path, "--git", repository.as_uri(), "sessc")
    finally:
        cargo_home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
        for copy in [repository, *cargo_home.glob(f"git/*/{repository.name}-*")]:
            shutil.rmtree(copy)
    # The other tests build and run those very files.
    assert generated(sessc, tmp_path / "a") == generated(binary("sessc"), tmp_path / "b")
    assert (tmp_path / "a/proxy/Cargo.lock").read_bytes() == (ROOT / "Cargo.lock").read_bytes()


def install_packaged(folder):
    clone, crates = folder / "clone", folder / "crates"
    repository = commit_checkout(folder)
    run("git", "clone", repository, clone, cwd=folder)
    # Not in the shared folder, where Cargo would find the crates of an earlier run.
    own_folder = ["env", f"CARGO_BUILD_BUILD_DIR={clone}/target"]
    run(*own_folder, "scripts/package", "--no-verify", cwd=clone)
    for archive in clone.glob("target/package/*.crate"):
        with tarfile.open(archive) as crate:
            crate.extractall(crates, filter="data")
    # Packed files all have one old date, by which Cargo would take an earlier build for theirs.
    for path in crates.rglob("*"):
        os.utime(path)

    # The patches stand in for a registry.
    members = {path.name.rsplit("-", 1)[0]: path.name for path in crates.iterdir()}
    patches = "".join(f'{name}.path = "{path}"\n' for name, path in members.items())
    workspace = f'[workspace]\nresolver = "3"\nmembers = ["{members["sessc"]}"]\n'
    profile = "[profile.dev]\ndebug = false\n"
    (crates / "Cargo.toml").write_text(f"{workspace}{profile}[patch.crates-io]\n{patches}")
    shutil.copy(crates / members["sessc"] / "Cargo.lock", crates)
    run("cargo", "update", "--workspace", cwd=crates)
    sessc = install(folder, "--path", crates / members["sessc"])
    for source in [repository, clone, crates]:
        shutil.rmtree(source)
    return sessc


def test_an_install_from_packaged_crates_builds_a_proxy_that_works(tmp_path, own):
    sessc = install_packaged(tmp_path)
    assert generated(sessc, tmp_path / "a") == generated(binary("sessc"), tmp_path / "b")

    run(sessc, "init", "smtp", cwd=tmp_path)
    run(
        sessc,
        "compile",
        "smtp.scr",
        "--role=Client",
        "-o",
        "out",
        "--build",
        "--debug",
        cwd=tmp_path,
    )
    server = own(MailServer())
    command = [tmp_path / "out/bin/client-proxy"]
    proxy = own(Proxy(command, {"Server": server.address}, tmp_path / "proxy"))
    host, port = proxy.addresses["Server"].split(":")
    with smtplib.SMTP(host, int(port), "client.test", PATIENCE) as client:
        client.sendmail("ann@example.org", "bob@example.org", "Hello")
        assert client.rcpt("eve@example.org")[0] == 503
    assert [record["label"] for record in proxy.all_violations()] == ["rcpt"]
