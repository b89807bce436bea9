"""The monitor inside `grpcio` programs that know nothing else of sessc."""

import importlib
import queue
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest
from grpc import StatusCode

from adapters import samples
from harness.grpc_peers import connect, fails_with, message_classes
from harness.process import PATIENCE

pytestmark = pytest.mark.timeout(120)

CLASSES = {
    **message_classes(samples.TRAVEL.with_suffix(".proto")),
    **message_classes(samples.HERE / "feed.proto"),
}
METHODS = {
    "/travel.Agent/Search": ("unary_unary", "travel.SearchRequest", "travel.SearchReply"),
    "/travel.Agent/Select": ("unary_unary", "travel.SelectRequest", "travel.SelectReply"),
    "/travel.Provider/Book": ("unary_unary", "travel.BookRequest", "travel.BookReply"),
    "/feed.Feed/Open": ("unary_unary", "feed.Opening", "feed.Opened"),
    "/feed.Feed/Push": ("stream_unary", "feed.Item", "feed.Total"),
    "/feed.Feed/Watch": ("unary_stream", "feed.Name", "feed.Item"),
}
KEY = (("x-session-id", "s1"),)


def new(name, **fields):
    return next(kind for full, kind in CLASSES.items() if full.endswith(f".{name}"))(**fields)


@pytest.fixture
def programs(api, own):
    """A server and its stubs, with the role's monitor in whichever of them `side` names."""

    def start(protocol, role, side):
        reported = queue.Queue()
        module = importlib.import_module(f"{api(protocol, role).__name__}.interceptors")
        monitor = module.Monitor(lambda _, violation: reported.put(violation))
        on_server = [monitor.server_interceptor()] if side == "server" else []
        server = grpc.server(own(ThreadPoolExecutor(8)), interceptors=on_server)
        channel = own(connect(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"))
        if side == "client":
            channel = grpc.intercept_channel(channel, monitor.client_interceptor())
        handlers, stubs = SimpleNamespace(), SimpleNamespace()
        for path, (shape, request, reply) in METHODS.items():
            _, service, name = path.split("/")
            request, reply = CLASSES[request], CLASSES[reply]
            handler = getattr(grpc, f"{shape}_rpc_method_handler")(
                lambda *arguments, name=name: getattr(handlers, name)(*arguments),
                request.FromString,
                reply.SerializeToString,
            )
            server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(service, {name: handler})]
            )
            stub = getattr(channel, shape)(path, request.SerializeToString, reply.FromString)
            setattr(stubs, name, stub)
        server.start()
        servers.append(server)
        return handlers, stubs, reported

    servers = []
    yield start
    for server in servers:
        server.stop(None).wait()


def fail(code):
    return lambda _, context: context.abort(code, "no")


@pytest.mark.parametrize(("role", "side"), [("Agent", "server"), ("Customer", "client")])
def test_requests_are_refused_undone_and_retried(programs, role, side):
    handlers, stubs, reported = programs(samples.TRAVEL, role, side)
    search = new("SearchRequest", origin="a", destination="b")
    with fails_with(StatusCode.FAILED_PRECONDITION) as caught:
        stubs.Search(new("SearchRequest"), metadata=KEY)
    assert "origin != destination" in caught.value.details()
    assert ("sessc-refused", "request") in tuple(caught.value.trailing_metadata())
    with fails_with(StatusCode.FAILED_PRECONDITION):
        stubs.Search(search)
    handlers.Search = fail(StatusCode.NOT_FOUND)
    with fails_with(StatusCode.NOT_FOUND):
        stubs.Search(new("SearchRequest", origin="a", destination="nowhere"), metadata=KEY)
    handlers.Search = fail(StatusCode.UNAVAILABLE)
    with fails_with(StatusCode.UNAVAILABLE):
        stubs.Search(search, metadata=KEY)
    handlers.Search = lambda *_: new("SearchReply", flights=[{"number": "X1"}])
    assert stubs.Search.future(search, metadata=KEY).result().flights[0].number == "X1"
    stubs.Search(search, metadata=KEY)
    with fails_with(StatusCode.FAILED_PRECONDITION):
        stubs.Select.future(new("SelectRequest", flight="X2"), metadata=KEY).result()
    handlers.Select = lambda *_: new("SelectReply", ref="r1")
    assert stubs.Select(new("SelectRequest", flight="X1"), metadata=KEY).ref == "r1"
    assert [it.kind for it in reported.queue] == ["refinement", "payload", "refinement"]


def test_a_labelled_error_ends_the_session_so_booking_twice_is_refused(programs):
    handlers, stubs, _ = programs(samples.TRAVEL, "Provider", "server")
    handlers.Book = fail(StatusCode.ABORTED)
    with fails_with(StatusCode.ABORTED):
        stubs.Book(new("BookRequest"), metadata=KEY)
    with fails_with(StatusCode.FAILED_PRECONDITION) as caught:
        stubs.Book(new("BookRequest"), metadata=KEY)
    assert "the session has ended" in caught.value.details()


@pytest.mark.parametrize(("role", "side"), [("Server", "server"), ("Client", "client")])
def test_streams_are_judged_message_by_message(programs, role, side):
    handlers, stubs, reported = programs(samples.HERE / "feed.scr", role, side)
    opening = {"every": {"seconds": 3600}, "quotas": {"items": 2**64 - 1}}
    handlers.Open = lambda *_: new("Opened", id="f1")
    with fails_with(StatusCode.FAILED_PRECONDITION):
        stubs.Open(new("Opening", mode="SLOW", **opening))
    stubs.Open(new("Opening", mode="FAST", **opening))
    handlers.Push = lambda items, _: new("Total", sum=sum(item.n for item in items))
    with fails_with(StatusCode.FAILED_PRECONDITION):
        stubs.Push(iter([new("Item", id="f1", n=0)]))
    summing = handlers.Push
    handlers.Push = lambda items, context: fail(StatusCode.NOT_FOUND)(list(items), context)
    with fails_with(StatusCode.NOT_FOUND):
        stubs.Push(iter([new("Item", id="f1", n=9)]))
    handlers.Push = summing
    assert stubs.Push(iter([new("Item", id="f1", n=3)])).sum == 3
    handlers.Watch = lambda *_: (new("Item", n=n) for n in (2, 1, 0, 5))
    items = stubs.Watch(new("Name", id="f1"))
    assert [next(items).n, next(items).n] == [2, 1]
    with fails_with(StatusCode.INTERNAL):
        next(items)
    assert [it.blame for it in reported.queue] == ["Client", "Client", "Server"]


def test_a_server_may_hand_out_the_key_of_an_ended_session(programs, tmp_path):
    shutil.copy(samples.HERE / "feed.proto", tmp_path)
    (tmp_path / "once.scr").write_text("""
        global protocol Once(role C, role S) {
          open() from C to S; opened() from S to C; push() from C to S;
        }
        wire Rpc: grpc "feed.proto" {
          open = request Feed.Open;
          opened = reply open { session = body.id };
          push = request Feed.Push { session = body.id };
        }
        link C, S over Rpc;""")
    handlers, stubs, _ = programs(tmp_path / "once.scr", "S", "server")
    handlers.Open = lambda *_: new("Opened", id="f1")
    handlers.Push = lambda items, _: new("Total", sum=len(list(items)))
    for _ in range(2):
        stubs.Open(new("Opening"))
        assert stubs.Push(iter([new("Item", id="f1")])).sum == 1
        with fails_with(StatusCode.FAILED_PRECONDITION):
            stubs.Push(iter([new("Item", id="f1")]))


def test_silence_is_reported_without_another_call(programs):
    handlers, stubs, reported = programs(samples.HERE / "feed.scr", "Server", "server")
    handlers.Open = lambda *_: new("Opened", id="f1")
    handlers.Push = lambda items, _: new("Total", sum=sum(item.n for item in items))
    stubs.Open(new("Opening", mode="FAST", every={"nanos": 10**7}, quotas={"items": 1}))
    stubs.Push(iter([new("Item", id="f1", n=3)]))
    seen = threading.Event()
    handlers.Watch = lambda *_: iter([new("Item", n=int(seen.wait(PATIENCE)))])
    items = stubs.Watch(new("Name", id="f1"))
    silence = reported.get(timeout=PATIENCE)
    seen.set()
    assert (silence.kind, silence.blame, silence.label) == ("timing", "Server", "item")
    with fails_with(StatusCode.INTERNAL):
        next(items)


EARLY = """
global protocol Early(role A, role B, role S) {
  search(origin: string) from A to S;
  select(flight: string) from B to S;
}
wire Rpc: grpc "travel.proto" {
  session = header["x-session-id"];
  search = request Agent.Search;
  select = request Agent.Select;
}
link A, S over Rpc;
link B, S over Rpc;
"""


def test_an_early_call_is_held_and_is_discarded_if_its_caller_gives_up(programs, tmp_path):
    shutil.copy(samples.TRAVEL.with_suffix(".proto"), tmp_path)
    (tmp_path / "early.scr").write_text(EARLY)
    handlers, stubs, reported = programs(tmp_path / "early.scr", "S", "server")
    served = []
    handlers.Search = lambda *_: new("SearchReply")
    handlers.Select = lambda it, _: served.append(it.flight) or new("SelectReply")
    other = (("x-session-id", "s2"),)
    held = stubs.Select.future(new("SelectRequest", flight="kept"), metadata=KEY)
    with fails_with(StatusCode.DEADLINE_EXCEEDED):
        stubs.Select(new("SelectRequest", flight="given up"), metadata=other, timeout=0.3)
    assert not held.done()
    stubs.Search(new("SearchRequest"), metadata=KEY)
    held.result(PATIENCE)
    assert served == ["kept"]
    assert reported.empty()


@pytest.mark.parametrize("role", ["Server", "Client"])
async def test_asyncio_programs_get_the_same_verdicts(api, role):
    package = api(samples.HERE / "feed.scr", role).__name__
    monitor = importlib.import_module(f"{package}.interceptors").Monitor()

    async def open_feed(opening, context):
        if opening.every.seconds == 1:
            await context.abort(StatusCode.NOT_FOUND, "no")
        return new("Opened", id="f1")

    async def push(items, _):
        return new("Total", sum=sum([item.n async for item in items]))

    async def watch(*_):
        for n in (2, 1, 0, 5):
            yield new("Item", n=n)

    server = grpc.aio.server(
        interceptors=[monitor.aio_server_interceptor()] if role == "Server" else []
    )
    channel = grpc.aio.insecure_channel(
        f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}",
        interceptors=monitor.aio_client_interceptors() if role == "Client" else None,
    )
    stubs = {}
    for name, behaviour in {"Open": open_feed, "Push": push, "Watch": watch}.items():
        shape, request, reply = METHODS[f"/feed.Feed/{name}"]
        request, reply = CLASSES[request], CLASSES[reply]
        build = getattr(grpc, f"{shape}_rpc_method_handler")
        methods = {name: build(behaviour, request.FromString, reply.SerializeToString)}
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler("feed.Feed", methods)]
        )
        stub = getattr(channel, shape)
        stubs[name] = stub(f"/feed.Feed/{name}", request.SerializeToString, reply.FromString)
    await server.start()
    async with channel:
        with fails_with(StatusCode.FAILED_PRECONDITION):
            await stubs["Open"](new("Opening"))
        fast = {"mode": "FAST", "quotas": {"items": 1}}
        with fails_with(StatusCode.NOT_FOUND):
            await stubs["Open"](new("Opening", every={"seconds": 1}, **fast))
        await stubs["Open"](new("Opening", every={"seconds": 3600}, **fast))
        with fails_with(StatusCode.FAILED_PRECONDITION):
            await stubs["Push"](iter([new("Item", id="f1", n=0)]))
        pushing = stubs["Push"]()
        await pushing.write(new("Item", id="f1", n=3))
        await pushing.done_writing()
        assert (await pushing).sum == 3
        items = aiter(stubs["Watch"](new("Name", id="f1")))
        assert [(await anext(items)).n, (await anext(items)).n] == [2, 1]
        with fails_with(StatusCode.INTERNAL):
            await anext(items)
    await server.stop(None)
