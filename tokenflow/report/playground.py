"""The server behind the playground's page."""

import json
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from tokenflow.console import readable_size
from tokenflow.errors import TokenflowError
from tokenflow.report import web
from tokenflow.report.merges import Merges
from tokenflow.report.terminal import visible
from tokenflow.report.tokens import cut, shortened
from tokenflow.storage.work import fingerprint
from tokenflow.tokenizer import Tokenizer

LOOPBACK = "127.0.0.1"
MAX_TEXT = 100_000  # bytes, all of which are cut again at each key

# Any port will do, since a tunnel may change it.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


class Playground(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, tokenizers: Mapping[str, Tokenizer], port: int) -> None:
        self.tokenizers = list(tokenizers.values())
        self.merges = list(map(Merges, self.tokenizers))
        named = list(zip(map(visible, shortened(tokenizers)), self.tokenizers, strict=True))
        self.identity = fingerprint([(name, tokenizer.fingerprint) for name, tokenizer in named])
        self.page = web.render("playground", tokenizers=named, identity=self.identity)
        for tokenizer in self.tokenizers:
            cut(tokenizer, b"Kernels compile now, and not at the first key.")
        super().__init__((LOOPBACK, port), _Handler)

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.server_address[1]}/"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):  # as when a tab is closed
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Playground
    timeout = 30

    def parse_request(self) -> bool:
        """Another site may send requests here, or point its own name at this address."""
        if not super().parse_request():
            return False
        host = self.headers.get("Host", "")
        origin = self.headers.get("Origin", f"http://{host}")
        if not (_OWN_HOST.fullmatch(host) and origin == f"http://{host}"):
            self._send(HTTPStatus.FORBIDDEN, f"The playground answers only at {self.server.url}")
        elif self.headers.get("Tokenflow-Tokenizers", self.server.identity) != self.server.identity:
            self._send(HTTPStatus.CONFLICT, "The server has other tokenizers now. Reload the page.")
        else:
            return True
        return False

    def do_GET(self) -> None:
        if self.path.partition("?")[0] == "/":
            return self._send(HTTPStatus.OK, self.server.page, "text/html")
        if match := re.fullmatch(r"/merges/(\d{1,9})/(\d{1,9})", self.path):
            with suppress(IndexError, TokenflowError):
                return self._answer(self.server.merges[int(match[1])].steps(int(match[2])))
        self._send(HTTPStatus.NOT_FOUND, "There is no such page or token.")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if self.path not in ("/cut", "/cut?special"):
            return self._send(HTTPStatus.NOT_FOUND, "There is no such page.")
        if not re.fullmatch("[0-9]{1,18}", length):
            return self._send(HTTPStatus.LENGTH_REQUIRED, "The request must state its length.")
        if int(length) > MAX_TEXT:
            advice = f"The limit is {readable_size(MAX_TEXT)}. For more, use tokenflow show."
            return self._send(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, advice)
        text, special = self.rfile.read(int(length)), self.path.endswith("?special")
        try:
            self._answer([cut(tokenizer, text, special) for tokenizer in self.server.tokenizers])
        except TokenflowError as error:
            self._send(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))

    def _answer(self, records: list[Any]) -> None:
        content = json.dumps(records, default=vars, separators=(",", ":"))
        self._send(HTTPStatus.OK, content, "application/json")

    def _send(self, status: HTTPStatus, content: str, kind: str = "text/plain") -> None:
        data = content.encode(errors="backslashreplace")
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        """A line for every key would bury the address."""
