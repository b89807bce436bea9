"""An editor that speaks the Language Server Protocol to `sessc lsp`."""

import json
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from harness.sessc import binary

Json = Any


class RefusedError(Exception):
    def __init__(self, error: Json) -> None:
        super().__init__(error["message"])
        self.code: int = error["code"]


def position(text: str, index: int) -> Json:
    lines = re.split("\r\n|\r|\n", text[:index])
    return {"line": len(lines) - 1, "character": len(lines[-1].encode("utf-16-le")) // 2}


def index(text: str, at: Json) -> int:
    start: int = [0, *(end.end() for end in re.finditer("\r\n|\r|\n", text))][at["line"]]
    return start + len(text[start:].encode("utf-16-le")[: 2 * at["character"]].decode("utf-16-le"))


def applied(text: str, edits: list[Json]) -> str:
    places = [(index(text, e["range"]["start"]), index(text, e["range"]["end"])) for e in edits]
    for (start, end), _, edit in sorted(zip(places, range(len(edits)), edits, strict=True))[::-1]:
        text = text[:start] + edit["newText"] + text[end:]
    return text


class Editor:
    def __init__(
        self, root: Path, *options: str, program: Path | None = None, **capabilities: Json
    ) -> None:
        command = [str(program or binary("sessc")), "lsp", *options]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin
        assert self.process.stdout
        self._input, self._output = self.process.stdin, self.process.stdout
        self.published: dict[str, Json] = {}
        self.requests: list[Json] = []
        self._responses: dict[int, Json] = {}
        self._last_id = 0
        self.request("initialize", rootUri=root.as_uri(), capabilities=capabilities)
        self.notify("initialized")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.process:
            self.process.kill()

    def _send(self, **message: Json) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._input.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._input.flush()

    def wait_for(self, condition: Callable[[], object]) -> None:
        while not condition():
            header = self._output.readline()
            assert header, "the server has gone"
            self._output.readline()
            message = json.loads(self._output.read(int(header.split(b":")[1])))
            if "method" not in message:
                self._responses[message["id"]] = message
            elif "id" in message:
                self.requests.append(message)
                self._send(id=message["id"], result=None)
            else:
                self.published[message["params"]["uri"]] = message["params"]

    def notify(self, method: str, **parameters: Json) -> None:
        self._send(method=method, params=parameters)

    def start(self, method: str, **parameters: Json) -> int:
        self._last_id += 1
        self._send(id=self._last_id, method=method, params=parameters)
        return self._last_id

    def result(self, request: int) -> Json:
        self.wait_for(lambda: request in self._responses)
        response = self._responses.pop(request)
        if "error" in response:
            raise RefusedError(response["error"])
        return response["result"]

    def request(self, method: str, **parameters: Json) -> Json:
        return self.result(self.start(method, **parameters))

    def diagnostics(self, uri: str) -> list[Json]:
        """Those that were published last."""
        return list(self.published.get(uri, {}).get("diagnostics", []))

    def open(self, file: Path | str, text: str) -> "Document":
        return Document(self, file if isinstance(file, str) else file.as_uri(), text)


class Document:
    def __init__(self, editor: Editor, uri: str, text: str) -> None:
        self.editor, self.uri, self.text, self.version = editor, uri, text, 1
        item = {"uri": uri, "languageId": "sessc", "version": 1, "text": text}
        editor.notify("textDocument/didOpen", textDocument=item)

    def close(self) -> None:
        self.editor.notify("textDocument/didClose", textDocument={"uri": self.uri})

    def range(self, part: str) -> Json:
        assert self.text.count(part) == 1, f"{part!r} is there {self.text.count(part)} times"
        start = self.text.index(part)
        return {"start": position(self.text, start), "end": position(self.text, start + len(part))}

    def apply(self, edits: list[Json]) -> None:
        self.text = applied(self.text, edits)
        self.send(edits)

    def send(self, edits: list[Json]) -> None:
        """Tells the server of edits, and leaves `text` as it is."""
        self.version += 1
        self.editor.notify(
            "textDocument/didChange",
            textDocument={"uri": self.uri, "version": self.version},
            contentChanges=[{"range": e["range"], "text": e["newText"]} for e in edits[::-1]],
        )

    def replace(self, old: str, new: str) -> None:
        self.apply([{"range": self.range(old), "newText": new}])

    def is_published(self) -> bool:
        return bool(self.editor.published.get(self.uri, {}).get("version") == self.version)

    def is_verifying(self) -> bool:
        found = self.editor.diagnostics(self.uri)
        return self.is_published() and any("still verifying" in it["message"] for it in found)

    def diagnostics(self) -> list[Json]:
        """Those of the text as it is, once it is verified."""
        self.editor.wait_for(lambda: self.is_published() and not self.is_verifying())
        return self.editor.diagnostics(self.uri)

    def start(self, method: str, **parameters: Json) -> int:
        own = {"uri": self.uri}
        return self.editor.start(f"textDocument/{method}", textDocument=own, **parameters)

    def ask(self, method: str, at: str | None = None, **parameters: Json) -> Json:
        """The cursor is at the start of `at`."""
        cursor = {"position": self.range(at)["start"]} if at else {}
        return self.editor.result(self.start(method, **cursor, **parameters))

    def fixes(self, diagnostic: Json) -> dict[str, list[Json]]:
        context = {"diagnostics": [diagnostic]}
        actions = self.ask("codeAction", range=diagnostic["range"], context=context)
        return {action["title"]: action["edit"]["changes"].get(self.uri) for action in actions}
