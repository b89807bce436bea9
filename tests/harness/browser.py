"""Headless Chromium, driven over WebDriver."""

import base64
import json
import os
import shutil
from pathlib import Path
from typing import Any, Self
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from harness.process import PATIENCE, Process, accepts, free_address, wait_until

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Names under .test lead to loopback, as an attacker's would, and all other names nowhere.
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
ENTER = "\ue007"


class Browser:
    def __init__(self, folder: Path) -> None:
        address = free_address()
        self._driver = Process(["chromedriver", f"--port={address.split(':')[1]}"], folder)
        self._url = f"http://{address}/session"
        self._driver.wait_until("ChromeDriver listens", lambda: accepts(address))
        # Chromium's sandbox does not start for root.
        sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
        flags = [*_FLAGS, *sandbox, f"--user-data-dir={folder / 'profile'}"]
        wanted = {
            "goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags},
            "goog:loggingPrefs": {"browser": "WARNING"},
        }
        self._url += "/" + self._ask("", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]
        self.emulate(1440, 900)

    def _ask(self, path: str, body: object = None, method: str | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = Request(self._url + path, data, method=method)
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=PATIENCE) as reply:
                return json.load(reply)["value"]
        except HTTPError as error:
            raise RuntimeError(json.load(error)["value"]["message"]) from None

    def emulate(self, width: int, height: int, scheme: str = "light") -> None:
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        for name, values in [("setDeviceMetricsOverride", screen), ("setEmulatedMedia", media)]:
            self._ask("/goog/cdp/execute", {"cmd": f"Emulation.{name}", "params": values})

    def open(self, url: str) -> None:
        """Forgets the complaints about the page before it."""
        self._ask("/url", {"url": "about:blank"})
        self.complaints()
        self._ask("/url", {"url": url})

    def run(self, script: str, *arguments: object) -> Any:
        """What the body of a function returns, once any promise has settled."""
        return self._ask("/execute/sync", {"script": script, "args": arguments})

    def texts(self, selector: str) -> list[str]:
        """With runs of white space as one space."""
        script = "return [...document.querySelectorAll(arguments[0])].map(it => it.textContent)"
        return [" ".join(text.split()) for text in self.run(script, selector)]

    def wait_for(self, selector: str, expected: list[str]) -> None:
        try:
            wait_until(selector, lambda: self.texts(selector) == expected)
        except TimeoutError:
            shown = self.texts(selector)
            raise AssertionError(f"{shown} is not {expected}: {self.complaints()}") from None

    def click(self, selector: str) -> None:
        self._ask(f"{self._element(selector)}/click", {})

    def type(self, selector: str, text: str) -> None:
        self._ask(f"{self._element(selector)}/value", {"text": text})

    def _element(self, selector: str) -> str:
        (name,) = self._ask("/element", {"using": "css selector", "value": selector}).values()
        return f"/element/{name}"

    def complaints(self) -> list[str]:
        """The console's warnings and errors since the last call."""
        return [entry["message"] for entry in self._ask("/se/log", {"type": "browser"})]

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self._ask("/screenshot")))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._ask("", method="DELETE")
        finally:
            self._driver.stop()
