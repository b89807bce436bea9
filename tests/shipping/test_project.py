"""What a generated project has for deploying it, as far as that shows with no container engine."""

import re
import shutil
import socket
import subprocess
import tomllib
from contextlib import closing
from http.client import HTTPConnection

import pytest
import trustme

from harness.proxy import Proxy
from harness.sessc import ROOT, binary, sessc

PROTOCOLS = ROOT / "protocols"


@pytest.mark.parametrize(
    ("protocol", "options", "wires"),
    [
        ("travel/travel.scr", [], {"grpc"}),
        ("smtp/smtp.scr", [], {"lines"}),
        ("two-buyer/two-buyer.scr", [], set()),
        ("travel-mixed/travel-mixed.scr", ["--component=Office"], {"thrift"}),
    ],
)
def test_a_project_builds_only_its_own_wires(tmp_path, protocol, options, wires):
    sessc("compile", PROTOCOLS / protocol, "-o", tmp_path, *options)
    manifest = tomllib.loads((tmp_path / "Cargo.toml").read_text())
    runtime = manifest["dependencies"]["sessc-proxy-runtime"]
    assert runtime["default-features"] is False
    assert set(runtime["features"]) & {"grpc", "http", "lines", "thrift"} == wires


def test_the_image_gets_all_that_cargo_reads_and_no_store(tmp_path):
    project, context = tmp_path / "project", tmp_path / "context"
    sessc("compile", PROTOCOLS / "travel/travel.scr", "-o", project)
    _comment, everything, *kept = (project / ".dockerignore").read_text().splitlines()
    assert everything == "*"
    context.mkdir()
    for name in kept:
        shutil.move(project / name.removeprefix("!"), context)
    assert {path.name for path in project.iterdir()} == {
        *(".dockerignore", ".gitignore", ".sessc-files", "Dockerfile", "README.md", "kubernetes")
    }

    manifest = tomllib.loads((context / "Cargo.toml").read_text())
    dockerfile = (project / "Dockerfile").read_text()
    copied = re.findall(r"/target/release/(\S+) /usr/local/bin/$", dockerfile, re.MULTILINE)
    assert copied == [target["name"] for target in manifest["bin"]]
    assert f"FROM rust:{manifest['package']['rust-version']}-" in dockerfile


def test_bash_completes_commands_options_and_values():
    def complete(line):
        script = f"""source <({binary("sessc")} completions bash)
            COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _sessc sessc "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}" """
        return subprocess.check_output(["bash", "-c", script], text=True).split()

    assert complete("sessc rep") == ["replay"]
    assert complete("sessc run --max-ses") == ["--max-sessions"]
    assert complete("sessc compile --target py") == ["python"]
    assert "#compdef sessc" in sessc("completions", "zsh").stdout
    assert "bash" in sessc("completions", "csh", expect=2).stderr


@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        ("travel/travel.scr", []),
        ("payments/payments.scr", []),
        ("two-buyer/two-buyer.scr", []),
        (
            "travel-mixed/travel-mixed.scr",
            ["--component=App", "--component=Office", "--role=Provider"],
        ),
    ],
)
def test_each_sidecar_starts_and_its_upstreams_are_the_others_services(
    tmp_path, own, protocol, options
):
    sessc("compile", PROTOCOLS / protocol, "-o", tmp_path, *options)
    examples = {path.stem: path.read_text() for path in (tmp_path / "kubernetes").iterdir()}
    assert len(examples) == len(list((tmp_path / "ir").iterdir())) > 1
    services = set()
    for text in examples.values():
        service = text.partition("kind: Service")[2]
        for name in re.findall(r'^  name: "(.+)"', service, re.MULTILINE):
            services |= {f"{name}:{port}" for port in re.findall(r"port: (\d+)", service)}

    secrets = tmp_path / "etc/sessc"
    for folder in ["admin", "tls"]:
        (secrets / folder).mkdir(parents=True)
    (secrets / "admin/token").write_text("0123456789abcdef" * 2)
    authority = trustme.CA()
    certificate = authority.issue_cert("localhost")
    authority.cert_pem.write_to_path(secrets / "tls/ca.crt")
    certificate.cert_chain_pems[0].write_to_path(secrets / "tls/tls.crt")
    certificate.private_key_pem.write_to_path(secrets / "tls/tls.key")
    silent = own(socket.create_server(("127.0.0.1", 0))).getsockname()[1]

    for name, text in examples.items():
        arguments = re.findall(r'^ +- "(--.+)"$', text, re.MULTILINE)
        upstreams = re.findall(r",(?:https://)?([a-z][\w-]*:\d+)", " ".join(arguments))
        assert set(upstreams) <= services

        def on_this_host(argument, name=name):
            argument = re.sub(r"([\d.]+):\d+(?=,|$)", r"\1:0", argument)
            argument = re.sub(r",(https://)?[\w.-]+:\d+$", rf",\g<1>127.0.0.1:{silent}", argument)
            return argument.replace("=/etc", f"={tmp_path}/etc").replace("=/var/lib", f"={name}")

        command = [binary("sessc"), "run", f"ir/{name}.json", *map(on_this_host, arguments)]
        with Proxy(command, {}, tmp_path) as proxy:
            port = int(proxy.ready["admin"].split(":")[1])
            for path, status in [("/readyz", 200), ("/healthz", 200), ("/", 401)]:
                with closing(HTTPConnection("127.0.0.1", port)) as admin:
                    admin.request("GET", path)
                    assert admin.getresponse().status == status
