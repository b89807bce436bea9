"""Real servers on loopback, installed from conda-forge into `.tools/` on first use."""

import functools
import json
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

from harness.process import Process, accepts, free_address
from harness.sessc import ROOT

PACKAGES = [
    "etcd=3.4.16",
    "libfaketime=0.9.8",
    "prometheus=2.34.0",
    "seaweedfs=4.18",
    "valkey-server=9.1.0",
]

S3_KEY = "tester"
S3_SECRET = "only-for-loopback"


@functools.cache
def program(name: str) -> Path:
    prefix = ROOT / ".tools/servers"
    # Written last, so an interrupted install is tried again.
    installed = prefix / "packages.json"
    if not installed.exists() or json.loads(installed.read_text()) != PACKAGES:
        if not shutil.which("micromamba"):
            raise RuntimeError("these tests install their servers, so need micromamba on PATH")
        shutil.rmtree(prefix, ignore_errors=True)
        create = ["micromamba", "create", "--yes", "--quiet", f"--prefix={prefix}"]
        channel = ["--override-channels", "--channel=conda-forge"]
        subprocess.run([*create, *channel, *PACKAGES], check=True)
        installed.write_text(json.dumps(PACKAGES))
    return prefix / "bin" / name


def free_addresses(count: int) -> list[str]:
    found: set[str] = set()
    while len(found) < count:
        found.add(free_address())
    return list(found)


class Etcd(Process):
    def __init__(self, folder: Path) -> None:
        self.address, peers = free_addresses(2)
        command = [
            program("etcd"),
            f"--listen-client-urls=http://{self.address}",
            f"--advertise-client-urls=http://{self.address}",
            f"--listen-peer-urls=http://{peers}",
            f"--initial-advertise-peer-urls=http://{peers}",
            f"--initial-cluster=default=http://{peers}",
        ]
        super().__init__(command, folder)

    def wait_until_ready(self) -> None:
        self.wait_until("etcd serves", lambda: "ready to serve" in "".join(self.stderr))


class Prometheus(Process):
    """Scrapes `target` five times a second, and evaluates `rules`."""

    def __init__(self, folder: Path, target: str, rules: str) -> None:
        (self.address,) = free_addresses(1)
        config = {
            "global": {"scrape_interval": "200ms", "evaluation_interval": "200ms"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{"job_name": "sessc", "static_configs": [{"targets": [target]}]}],
        }
        (folder / "rules.yaml").write_text(rules)
        (folder / "prometheus.yml").write_text(json.dumps(config))
        super().__init__([program("prometheus"), f"--web.listen-address={self.address}"], folder)

    def wait_for(self, query: str) -> list[dict[str, str]]:
        """The labels of each series that the query gives, once it gives any."""

        def ask() -> list[dict[str, str]]:
            url = f"http://{self.address}/api/v1/query?query={quote(query)}"
            with build_opener(ProxyHandler({})).open(url) as reply:
                return [series["metric"] for series in json.load(reply)["data"]["result"]]

        self.wait_until("Prometheus serves", lambda: "Server is ready" in "".join(self.stderr))
        return self.wait_until(query, ask)


class SeaweedFs(Process):
    """Its S3 gateway is at `address`, and checks signatures."""

    def __init__(self, folder: Path) -> None:
        credentials = [{"accessKey": S3_KEY, "secretKey": S3_SECRET}]
        identity = {"name": S3_KEY, "credentials": credentials, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ("s3", "master", "volume", "filer")
        flags = [f"-{part}.{port}" for part in parts for port in ("port", "port.grpc")]
        addresses = free_addresses(len(flags))
        self.address = addresses[0]
        command = [
            program("weed"),
            "-logtostderr",
            "server",
            "-dir=.",
            # By default it listens on a public address, and reports its use.
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-volume.minFreeSpace=64MiB",
            "-volume.max=32",
            "-master.volumeSizeLimitMB=256",
            "-filer.localSocket=filer.sock",
            "-s3",
            "-s3.config=s3.json",
            "-s3.localSocket=s3.sock",
            "-s3.port.iceberg=0",
            *(f"{flag}={at.split(':')[1]}" for flag, at in zip(flags, addresses, strict=True)),
        ]
        super().__init__(command, folder)

    def wait_until_ready(self) -> None:
        self.wait_until("SeaweedFS serves", lambda: accepts(self.address))


class Valkey(Process):
    """It keeps nothing on disk, unless `options` say so. `address` is for a restart."""

    def __init__(self, folder: Path, options: Sequence[object] = (), address: str = "") -> None:
        folder.mkdir(exist_ok=True)
        self.address = address or free_address()
        self.port = self.address.split(":")[1]
        own = ["--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        super().__init__([program("valkey-server"), *own, *options], folder)

    def wait_until_ready(self) -> None:
        self.wait_until("Valkey serves", lambda: "Ready to accept" in "".join(self.stdout))

    def cli(self, *words: object) -> str:
        """What `valkey-cli` prints for a command."""
        command = [str(word) for word in (program("valkey-cli"), "-p", self.port, *words)]
        return subprocess.check_output(command, encoding="latin-1").strip()
