"""Thrift calls that wait for the store are not taken for held ones."""

import socket

from common.ttypes import Colour
from store import Store
from store.ttypes import Item

from harness.proxy import Proxy
from harness.sessc import binary
from translation import stores

PROTOCOL = """
global protocol Buying(role C, role S) { put() from C to S; stored() from S to C; }
wire Shop: thrift "store.thrift" {
  session = body.key;
  put = request Store.put;
  stored = reply put;
}
link C, S over Shop;
"""
STYLE = "binary buffered"


def test_a_client_that_closes_its_side_after_a_call_gets_the_reply(own, tmp_path, valkey):
    server = own(
        stores.serving_thrift(Store.Processor(stores.ThriftHandler(stores.Shelf())), STYLE)
    )
    (tmp_path / "buying.scr").write_text(PROTOCOL)
    command = [binary("sessc"), "run", "buying.scr", "--role=S", "-I", stores.HERE]
    proxy = own(Proxy(command, {"S": server}, tmp_path, [f"--state=redis://{valkey.address}"]))
    connection = own(stores.dial(proxy.addresses["S"]))
    client = Store.Client(stores.thrift_protocol(connection, STYLE))
    client.send_put("key", Item(id=1, name="tea", colour=Colour.GREEN))
    connection.shutdown(socket.SHUT_WR)
    assert client.recv_put().name == "tea"
    assert proxy.all_violations() == []
