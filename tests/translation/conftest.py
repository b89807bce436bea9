from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest

from harness.proxy import Proxy
from harness.sessc import binary
from translation import stores

SCALARS = "id: int, name: string, price: double, fresh: bool, colour: string, blob: bytes"
COLLECTIONS = "parts: list<Bit>, counts: map<string, int>, flags: list<bool>"
LINE = "{id} {price} {fresh} {colour} <{blob}> {name}"

PROTOCOL = """
type Bit {{ n: int, label: string }}
global protocol Shelving(role C, role S) {{
  rec More {{
    put({fields}) from C to S;
    choice at S {{ stored({fields}) from S to C; }} or {{ full(reason: string) from S to C; }}
    continue More;
  }}
}}
wire Near: {near}
wire Far: {far}
link C, S over {link};
component Odd plays {role} {{ speaks {speaks}; }}
"""


def wire(kind, fields):
    if kind == "grpc":
        return """grpc "store.proto" {
          session = header["x-key"];
          put = request Store.Put;
          stored = reply put;
          full = reply put status ABORTED { reason = status.message };
        }"""
    if kind == "http":
        return """http {
          session = path.key;
          put = request POST "/shelves/{key}";
          stored = reply put;
          full = reply put status 507 { reason = body.error.why };
        }"""
    if kind == "lines":
        return f"""lines {{
          server greets;
          continued if line.matches("^[0-9]{{3}}-");
          session = line.key;
          put = request "put {{key}} {LINE}";
          stored = reply put "250 {LINE}";
          full = reply put "552 {{reason}}";
        }}"""
    names = [word[:-1] for word in fields.split() if word.endswith(":")]
    return f"""thrift "store.thrift" {kind.removeprefix("thrift")} {{
      session = body.key;
      put = request Store.put {{ {", ".join(f"{name} = body.item.{name}" for name in names)} }};
      stored = reply put;
      full = reply put status Full;
    }}"""


def peer(kind, which):
    name, _, style = kind.partition(" ")
    function = getattr(stores, f"{name}_{which}")
    return partial(function, style=style) if name == "thrift" else function


@pytest.fixture
def run(own, tmp_path):
    """Starts `sessc run` on a protocol's text."""
    numbers = count()

    def start(source, upstreams, *options):
        folder = tmp_path / f"proxy-{next(numbers)}"
        path = folder.with_suffix(".scr")
        path.write_text(source)
        command = [binary("sessc"), "run", path, "-I", stores.HERE]
        return own(Proxy(command, upstreams, folder, options))

    return start


@pytest.fixture
def between(own, run):
    """A client on one wire and a server on another, with the proxy of `role` between them."""

    def start(near, far, role="C", options=()):
        fields = SCALARS if "lines" in (near, far) else f"{SCALARS}, {COLLECTIONS}"
        link, speaks = ("Far", "Near") if role == "C" else ("Near", "Far")
        wires = {"near": wire(near, fields), "far": wire(far, fields)}
        source = PROTOCOL.format(fields=fields, link=link, speaks=speaks, role=role, **wires)
        shelf = stores.Shelf()
        server = own(peer(far, "server")(shelf))
        proxy = run(source, {"S": server}, "--component", "Odd", *options)

        def connect(**extras):
            return own(peer(near, "client")(proxy.addresses["S"], **extras))

        return SimpleNamespace(shelf=shelf, proxy=proxy, connect=connect, put=connect())

    return start
