"""A starting protocol for a `.proto` raises no alarm on any kind of call."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_tools import protoc

from harness.proxy import Proxy
from harness.sessc import binary, sessc

TYPES = """
syntax = "proto3";
package chat.v1;
message Note {
  string in = 1;
  optional int64 session = 2;
  Note parent = 3;
  Mood mood = 4;
  map<string, Note> replies = 5;
  bytes picture = 6;
  string hidden = 7 [debug_redact = true];
  repeated uint64 readers = 8;
}
enum Mood { CALM = 0; }
"""
SERVICES = """
syntax = "proto3";
package chat.v1;
import "chat/v1/types.proto";
service Chat {
  // Says one thing. And no more.
  rpc Say(Note) returns (Note);
  rpc Listen(Note) returns (stream Note);
  rpc Dictate(stream Note) returns (Note);
  rpc Connection(stream Note) returns (stream Note);
}
service Archive { rpc Say(Note) returns (Note); }
"""
FAIL = b"\x0a\x04fail"
# Empty; `in` and an unknown mood; a string that is not UTF-8.
NOTES = [b"", b"\x0a\x02hi\x20\x09", b"\x0a\x01\xff"]


def echo(notes, context):
    for note in notes:
        if note == FAIL:
            context.abort(grpc.StatusCode.UNAVAILABLE, "as asked")
        yield note


HANDLERS = {
    "Say": grpc.unary_unary_rpc_method_handler(lambda note, context: next(echo([note], context))),
    "Listen": grpc.unary_stream_rpc_method_handler(lambda note, context: echo([note] * 3, context)),
    "Dictate": grpc.stream_unary_rpc_method_handler(lambda *call: b"".join(echo(*call))),
    "Connection": grpc.stream_stream_rpc_method_handler(echo),
}


@pytest.fixture
def upstream():
    server = grpc.server(ThreadPoolExecutor(4))
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler("chat.v1.Chat", HANDLERS)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(None)


@pytest.mark.parametrize("source", ["chat/v1/chat.proto", "chat.binpb"])
def test_no_call_raises_an_alarm(source, upstream, own, tmp_path):
    (tmp_path / "chat/v1").mkdir(parents=True)
    (tmp_path / "chat/v1/types.proto").write_text(TYPES)
    (tmp_path / "chat/v1/chat.proto").write_text(SERVICES)
    options = ["--include_imports", "--include_source_info", f"-o{tmp_path}/chat.binpb"]
    assert protoc.main(["protoc", f"-I{tmp_path}", *options, "chat/v1/chat.proto"]) == 0
    sessc("init", source, "-o", "chat/monitor", cwd=tmp_path)
    protocol = tmp_path / "chat/monitor/chat.scr"
    sessc("fmt", "--check", protocol)
    for expected in ["// Says one thing.\n", "archiveSay(", "mood: string", "secret hidden"]:
        assert expected in protocol.read_text()

    command = [binary("sessc"), "run", protocol, "--role=Server", "--record=trace"]
    proxy = own(Proxy(command, {"Server": upstream}, tmp_path))
    channel = own(grpc.insecure_channel(proxy.addresses["Server"]))
    calls = {
        "Say": lambda path, note: [channel.unary_unary(path)(note)] * 3,
        "Listen": lambda path, note: list(channel.unary_stream(path)(note)),
        "Dictate": lambda path, note: [channel.stream_unary(path)(iter([b"", note]))] * 3,
        "Connection": lambda path, note: list(channel.stream_stream(path)(iter([note] * 3))),
    }
    for method, call in calls.items():
        for note in NOTES:
            assert call(f"/chat.v1.Chat/{method}", note) == [note] * 3
        with pytest.raises(grpc.RpcError, match="as asked"):
            call(f"/chat.v1.Chat/{method}", FAIL)
    channel.close()
    assert proxy.all_violations() == []
    assert proxy.records("unchecked") == proxy.records("incomplete") == []
    summary = sessc("replay", protocol, "--role=Server", tmp_path / "trace").stderr
    never_taken = [line.split()[-1] for line in summary.splitlines()[2:]]
    assert never_taken == ["`archiveSay`", "`archiveSayReply`"]
