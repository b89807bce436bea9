"""What `sessc init` writes, and what it will not."""

import json
from pathlib import Path

import pytest

from harness.sessc import ROOT, sessc

SHOP = Path(__file__).with_name("shop.yaml")
READY = sorted({path.parent.name for path in ROOT.glob("protocols/*/*.scr")})


def assert_clean(path):
    assert sessc("check", path.name, cwd=path.parent).stderr.count("warning") == 0
    sessc("fmt", "--check", path)


def api(paths):
    return json.dumps({"openapi": "3.1.0", "paths": paths})


@pytest.mark.parametrize("name", READY)
def test_a_copy_of_a_ready_protocol_stands_alone(name, tmp_path):
    sessc("init", name, cwd=tmp_path)
    for original in (ROOT / "protocols" / name).glob("*.scr"):
        assert (tmp_path / original.name).read_bytes() == original.read_bytes()
        sessc("check", original.name, cwd=tmp_path)


def test_an_unknown_name_lists_the_ready_ones(tmp_path):
    error = sessc("init", "smpt", cwd=tmp_path, expect=2).stderr
    assert all(name in error for name in READY)


@pytest.mark.parametrize(("source", "file"), [("travel", "travel.scr"), (SHOP, "shop.scr")])
def test_a_users_file_is_never_replaced(source, file, tmp_path):
    (tmp_path / file).write_text("mine")
    assert file in sessc("init", source, cwd=tmp_path, expect=2).stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(file, "mine")]


def test_a_field_that_a_mistake_leaves_out_is_named(tmp_path):
    properties = {"size": {"type": "int"}, "name": {"type": "string"}}
    operation = {
        "parameters": [
            {"name": "page", "in": "Query", "schema": {"type": "integer"}},
            {"name": "tags", "in": "query", "schema": {"type": "array", "items": {"type": "str"}}},
        ],
        "requestBody": {"content": {"application/json": {"schema": {"properties": properties}}}},
    }
    (tmp_path / "api.json").write_text(api({"/a": {"post": operation}}))
    warnings = sessc("init", "api.json", cwd=tmp_path).stderr
    for name, key in [("page", "in"), ("tags", "type"), ("size", "type")]:
        assert f'POST /a: "{name}" is left out: its `{key}`' in warnings
    assert warnings.count("left out") == 3


def test_an_openapi_document_gives_labels_fields_and_routes(tmp_path):
    warnings = sessc("init", SHOP, cwd=tmp_path).stderr
    assert "DELETE /orders/{order-id} is left out" in warnings
    assert_clean(tmp_path / "shop.scr")
    text = " ".join((tmp_path / "shop.scr").read_text().split())
    for expected in [
        "ordersCreate( quantity: int, note: string, price: double, tags: list<string>, parent_",
        "ordersCreateReply( id: int, quantity: int,",
        'note = has(body.note) ? body.note : ""',
        'ordersCreate = request POST "/v1/orders"',
        'ordersCreate = request POST "/v2/orders"',
        "getOrders(page_size: int, in_: list<string>, session_: string)",
        'choice = request GET "/v1/orders/{order_id}"',
        "patchOrdersByOrderId( order_id: int, order_id2: int, a_b_c: string, on: bool )",
        "pay(id: string, amount: int, secret password: string)",
        'call2connection = request PUT "/files/*"',
        "connectionReply()",
    ]:
        assert expected in text


def test_every_word_of_the_language_can_be_a_name(tmp_path):
    words = """
        after and anytime at aux body bool choice connect connection continue disconnect do
        false from global has header host if import in int lenient limit line link list many map
        module nested null once opens or par path protocol query rec refuse reply request reset
        retry role secret server session set size status stream string to true type undo use var
        when where wire within wrap _0 _
    """

    def operation(word):
        body = {
            "content": {"application/json": {"schema": {"properties": {word: {"type": "string"}}}}}
        }
        return {"operationId": word, "requestBody": body, "responses": {"200": body}}

    paths = {
        f"/{word}/{{{word}}}": {"post": operation(word), "trace": {}} for word in words.split()
    }
    (tmp_path / "2 role.json").write_text(api(paths))
    sessc("init", "2 role.json", cwd=tmp_path)
    assert_clean(tmp_path / "2 role.scr")


def test_references_are_followed_across_files(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "api.json").write_text(api({"/a": {"$ref": "parts/a.yaml"}}))
    (tmp_path / "parts/a.yaml").write_text("""
get:
  responses:
    200: {content: {application/json: {schema: {$ref: "../parts/b%20c.yaml#/A~1B"}}}}
""")
    (tmp_path / "parts/b c.yaml").write_text("""
Count: {type: integer}
A/B: {properties: {n: {$ref: "#/Count"}, back: {$ref: ../api.json}, lost: {$ref: gone.yaml}}}
""")
    assert "parts/gone.yaml" in sessc("init", "api.json", cwd=tmp_path).stderr
    assert "getAReply(n: int)" in (tmp_path / "api.scr").read_text()


def test_a_document_saved_on_windows_gives_the_same_protocol(tmp_path):
    (tmp_path / "shop.yaml").write_text(SHOP.read_text(), "utf-8-sig", newline="\r\n")
    sessc("init", "shop.yaml", cwd=tmp_path)
    sessc("init", SHOP, "-o", tmp_path / "clean")
    assert (tmp_path / "shop.scr").read_text() == (tmp_path / "clean/shop.scr").read_text()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{"swagger": "2.0"}', "Swagger 2"),
        ("a.json", '{\n"openapi": }', "line 2"),
        ("a.json", "[" * 100_000, "not JSON"),
        ("a.yaml", "[" * 100_000, "not YAML"),
        ("a.yaml", "a: b", "not an OpenAPI 3 document"),
        ("a.yaml", api({}), "no calls"),
        ("a.proto", 'syntax = "proto3"; message A {}', "no calls"),
        ("a.txt", "hello", "neither a `.proto` file nor a descriptor set"),
    ],
    ids=range(8),
)
def test_an_unusable_schema_is_refused_with_the_cause(name, content, cause, tmp_path):
    (tmp_path / name).write_text(content)
    assert cause in sessc("init", name, cwd=tmp_path, expect=2).stderr
    assert not (tmp_path / "a.scr").exists()


def test_an_error_in_a_proto_is_shown_in_its_place(tmp_path):
    (tmp_path / "a.proto").write_text('syntax = "proto3";\nimport "lost.proto";')
    error = sessc("init", "a.proto", cwd=tmp_path, expect=1).stderr
    assert "a.proto:2" in error
    assert "-I DIR" in error
