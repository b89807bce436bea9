"""Trace ids and the live page's history, where the sessions are in Valkey."""

import json
from contextlib import closing
from http.client import HTTPConnection

from replicas.shop import PRICE, Sale, fetch

ASK, ORDER = "a" * 32, "b" * 32


def traced(replica, sale, path, body, trace):
    headers = {"x-session": sale.id, "traceparent": f"00-{trace}-00f067aa0ba902b7-01"}
    with closing(HTTPConnection(replica.addresses["Seller"])) as connection:
        connection.request("POST", path, json.dumps(body), headers)
        return connection.getresponse().status


def test_a_deadline_has_its_trace_after_the_replica_that_saw_it_has_gone(fleet, valkey):
    a, b = fleet.start(valkey, edits={"1h": "2s"})
    assert traced(a, Sale(), "/ask", {"item": "fig"}, ASK) == 200
    a.stop()
    assert b.wait_for("violation")["trace_id"] == ASK


def test_each_replica_shows_what_it_saw(fleet, valkey):
    a, b = fleet.start(valkey)
    sale = Sale().quoted(a)
    assert traced(b, sale, "/order", {"amount": PRICE + 1}, ORDER) == 409
    assert b.wait_for("violation")["trace_id"] == ORDER

    def story(replica):
        shown = json.loads(fetch(replica.ready["admin"], f"/page/session.json?key={sale.id}").text)
        return shown["is_cut"], [(it["label"], it["fate"], it["fault"]) for it in shown["rows"]]

    assert story(a) == (False, [("ask", "passed", None), ("quote", "passed", None)])
    assert story(b) == (True, [("order", "refused", "refinement")])
