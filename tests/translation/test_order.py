"""An old client buys from a seller whose calls differ in order, in spelling and in number."""

import http.client
import json
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from harness.process import Process, wait_until
from harness.sessc import ROOT, binary
from translation.stores import running

ORDER = ROOT / "protocols/order/order.scr"


@pytest.fixture
def shop(own, tmp_path, request):
    """Its parameter is an `on violation` for a copy in which an item needs a name."""
    seen, failing = defaultdict(list), []
    protocol = ORDER
    if hasattr(request, "param"):
        protocol = tmp_path / "order.scr"
        item = "item(sku: string) from Buyer to Seller"
        text = ORDER.read_text().replace(item, f'{item} where sku != ""')
        text = text.replace("module order;", "module order;\nuse refinements;")
        protocol.write_text(f"{text}\non violation {request.param};")

    class Seller(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            order = self.headers["x-order"].encode("latin-1").decode()
            body = json.loads(self.rfile.read(int(self.headers["content-length"])) or "null")
            seen[order].append((self.path, body))
            reply = json.dumps({"id": f"for {order}"} if self.path == "/address" else {}).encode()
            self.send_response(failing.pop() if failing and self.path == "/item" else 200)
            self.send_header("content-length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    seller = own(running(ThreadingHTTPServer(("127.0.0.1", 0), Seller)))
    command = [binary("sessc"), "run", protocol, "--component", "Legacy"]
    proxy = Process([*command, "--listen", "127.0.0.1:0", "--upstream", seller], tmp_path)
    try:
        ready = json.loads(proxy.wait_until("it listens", lambda: proxy.stdout)[0])

        def call(method, target, body=None, **headers):
            with closing(http.client.HTTPConnection(ready["routes"][0]["listen"])) as connection:
                connection.request(method, target, json.dumps(body) if body else None, headers)
                response = connection.getresponse()
                return response.status, response.read().decode()

        yield SimpleNamespace(seen=seen, failing=failing, call=call, proxy=proxy)
    finally:
        proxy.stop()


def test_the_seller_sees_hello_item_address_for_each_of_many_carts(shop):
    def shop_for(carts):
        turns = [cart for cart in carts for _ in range(3)]
        random.Random(carts[0]).shuffle(turns)
        steps = defaultdict(int)
        for cart in turns:
            method, path, body, expected = [
                ("POST", "/ship", {"town": f"town {cart}"}, {}),
                ("GET", "/ping", None, {}),
                ("POST", "/buy", {"sku": f"sku {cart}"}, {"id": f"for {cart}"}),
            ][steps[cart]]
            steps[cart] += 1
            status, text = shop.call(method, f"{path}?cart={cart}", body)
            assert (status, json.loads(text)) == (200, expected)

    groups = [[f"c{group}-{number}" for number in range(25)] for group in range(4)]
    with ThreadPoolExecutor(len(groups)) as pool:
        list(pool.map(shop_for, groups))

    assert shop.seen == {
        cart: [
            ("/hello", {"version": 1}),
            ("/item", {"sku": f"sku {cart}"}),
            ("/address", {"city": f"town {cart}"}),
        ]
        for carts in groups
        for cart in carts
    }
    assert shop.proxy.stop() == 0
    assert shop.proxy.stdout[1:] == []


def test_a_call_out_of_the_clients_own_order_is_refused(shop):
    status, text = shop.call("POST", "/buy?cart=c", {"sku": "s"})
    assert (status, json.loads(text)["kind"]) == (409, "order")
    wait_until("the record", lambda: shop.proxy.stdout[1:])
    assert shop.seen == {}


def test_an_unbound_call_passes_unless_the_sellers_wire_binds_it(shop):
    assert shop.call("POST", "/feedback", {"stars": 5}, **{"x-order": "c"})[0] == 200
    for path in ["/item", "/x/../ITEM"]:
        assert shop.call("POST", path, {"sku": "s"}, **{"x-order": "c"})[0] == 409
    assert shop.seen == {"c": [("/feedback", {"stars": 5})]}


def buy(shop, sku="s", cart="c"):
    return shop.call("POST", f"/buy?cart={cart}", {"sku": sku})


def ship(shop, cart="c"):
    assert shop.call("POST", f"/ship?cart={cart}", {"town": "t"})[0] == 200
    assert shop.call("GET", f"/ping?cart={cart}")[0] == 200


def paths(shop, cart="c"):
    return [path for path, _ in shop.seen[cart]]


@pytest.mark.parametrize("status", [400, 503])
def test_a_retry_between_a_failed_call_and_its_repeat_sends_nothing_twice(shop, status):
    ship(shop)
    shop.failing.append(status)
    assert buy(shop)[0] == status
    assert shop.call("GET", "/ping?cart=c")[0] == 200
    assert buy(shop)[0] == 200
    assert paths(shop) == ["/hello", "/item", "/item", "/address"]


def test_a_cart_may_have_a_name_that_is_not_ascii(shop):
    ship(shop, "%C3%A9")
    assert buy(shop, cart="%C3%A9")[0] == 200
    assert paths(shop, "é") == ["/hello", "/item", "/address"]


@pytest.mark.parametrize("shop", ["abort"], indirect=True)
def test_a_first_call_out_of_the_clients_own_order_aborts(shop):
    assert buy(shop)[0] == 409
    status, text = shop.call("POST", "/ship?cart=c", {"town": "t"})
    assert status == 409
    assert "Buyer is to blame" in text


@pytest.mark.parametrize("shop", ["drop"], indirect=True)
def test_a_dropped_message_does_not_count_as_delivered(shop):
    ship(shop)
    status, text = buy(shop, sku="")
    assert (status, json.loads(text)["kind"]) == (409, "refinement")
    assert buy(shop)[0] == 200
    assert paths(shop) == ["/hello", "/item", "/address"]
