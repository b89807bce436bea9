"""Sessions keep their identity across a proxy, wherever each wire has the key."""

import http.client
import json
from contextlib import closing

import pytest
from store import Store
from store.ttypes import Payment
from thrift.TMultiplexedProcessor import TMultiplexedProcessor
from thrift.transport.TTransport import TTransportException

from harness.grpc_peers import Server
from harness.process import wait_until
from translation import stores


def post(proxy, target, body):
    with closing(http.client.HTTPConnection(proxy.addresses["S"], timeout=60)) as connection:
        connection.request("POST", target, json.dumps(body))
        response = connection.getresponse()
        return response.status, json.load(response)


@pytest.mark.parametrize("role", "CS")
def test_a_key_that_is_born_in_a_reply(own, run, role):
    source = """
      global protocol P(role C, role S) {
        open() from C to S;
        opened() from S to C;
        name(name: string) from C to S;
      }
      wire Near: http {
        session = path.id;
        open = request POST "/items";
        opened = reply open status 201 { session = int(body.id) };
        name = request POST "/items/{id}";
      }
      wire Far: grpc "store.proto" {
        session = body.id;
        open = request Store.Put if body.fresh;
        opened = reply open { session = body.id };
        name = request Store.Put;
      }
    """
    link, speaks = ("Far", "Near") if role == "C" else ("Near", "Far")
    source += f"link C, S over {link}; component Odd plays {role} {{ speaks {speaks}; }}"
    key = 2**53 + 1
    server = own(Server({stores.PUT: lambda *_: stores.to_protobuf({"id": key})}))
    proxy = run(source, {"S": server.address}, "--component", "Odd")

    assert post(proxy, "/items", {}) == (201, {"id": key})
    assert post(proxy, f"/items/{key}", {"name": "tea"}) == (200, {})
    assert post(proxy, f"/items/{key}", {"name": "again"})[0] == 409
    seen = [stores.ItemMessage.FromString(call.body) for call in server.received]
    assert seen == [stores.ItemMessage(fresh=True), stores.ItemMessage(id=key, name="tea")]


def test_each_session_has_a_connection_until_its_end(own, run):
    source = """
      global protocol P(role C, role S) {
        note(text: string) from C to S;
        pay(points: int) from C to S;
      }
      wire Near: http {
        session = query["s"];
        note = request POST "/note";
        pay = request POST "/pay";
      }
      wire Far: thrift "store.thrift" compact multiplexed {
        note = request Store.note;
        pay = request Store.pay { points = body.payment.points };
      }
      link C, S over Far;
      component Odd plays C { speaks Near; }
    """
    closed = []

    def serve(connection):
        handler, processor = stores.ThriftHandler(stores.Shelf()), TMultiplexedProcessor()
        processor.registerProcessor("Store", Store.Processor(handler))
        protocol = stores.thrift_protocol(connection, "compact")
        try:
            while True:
                processor.process(protocol, protocol)
        except TTransportException:
            closed.append(handler.others)

    server = own(stores.running(stores.tcp_server(serve)))
    proxy = run(source, {"S": server}, "--component", "Odd", "--workers", 2)
    for number in range(5):
        assert post(proxy, f"/note?s={number}", {"text": str(number)}) == (200, {})
    for number in range(5):
        assert post(proxy, f"/pay?s={number}", {"points": number}) == (200, {})

    wait_until("every connection to close", lambda: len(closed) == 5)
    assert sorted(closed) == [[str(number), Payment(points=number)] for number in range(5)]
    assert proxy.all_violations() == []
