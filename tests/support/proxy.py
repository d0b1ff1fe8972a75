"""An HTTP proxy on loopback that logs requests, and delays or breaks the ones it is told to."""

import contextlib
import http.client
import socket
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ERROR_CODES = {403: "AccessDenied", 404: "NoSuchKey", 500: "InternalError", 503: "SlowDown"}


@dataclass
class Request:
    kind: str  # "GET", "HEAD", "LIST", "PUT", "POST" or "DELETE"
    path: str
    number: int  # among those of its kind, from 0
    headers: Message
    body: bytes


@dataclass
class Response:
    """Gets a Content-Length, unless it has one or says "Connection: close"."""

    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def refusal(status, code, more="", **headers):
    text = f"<Error><Code>{code}</Code><Message>injected</Message>{more}</Error>"
    return Response(status, text.encode(), headers)


class Proxy(ThreadingHTTPServer):
    """Set `latency` in seconds, and `fault` to a function of a Request that returns one of:

    None        pass it on
    a status    answer with that error instead
    a Response  answer with that instead
    a function  pass it on, and answer with what the function makes of the Response
    "drop"      close the connection without an answer
    "stall"     never answer
    "cut"       send half of the body, then close
    "pause"     send half of the body, then nothing
    "short"     send half of the body as if that were all
    """

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.upstream_port = upstream_port
        self.latency = 0
        self.fault = lambda request: None
        self.counts = Counter()
        self.requests = []
        self.faults_injected = 0
        self.lock = threading.Lock()
        self.closing = threading.Event()
        self.connections = set()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @contextlib.contextmanager
    def down(self):
        """Meanwhile it refuses connections, and those that were open are gone."""
        self.shutdown()
        self.socket.close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.socket = socket.socket()
        self.server_bind()
        try:
            yield
        finally:
            self.server_activate()
            self.__enter__()

    def process_request(self, request, client_address):
        self.connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request):
        self.connections.discard(request)
        super().close_request(request)

    def is_listing(self, path):
        return "list-type=" in path

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""

    def admit(self, method, path, headers, body):
        kind = "LIST" if method == "GET" and self.is_listing(path) else method
        with self.lock:
            request = Request(kind, path, self.counts[kind], headers, body)
            fault = self.fault(request)
            self.counts[kind] += 1
            self.requests.append(request)
            self.faults_injected += fault is not None
        return request, fault

    def ask_upstream(self, request):
        method = "GET" if request.kind == "LIST" else request.kind
        upstream = http.client.HTTPConnection("127.0.0.1", self.upstream_port)
        try:
            upstream.request(method, request.path, request.body or None, dict(request.headers))
            reply = upstream.getresponse()
            body = reply.read()
        finally:
            upstream.close()
        headers = {name: value for name, value in reply.getheaders() if name != "Transfer-Encoding"}
        return Response(reply.status, body, headers)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _serve(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request, fault = self.server.admit(self.command, self.path, self.headers, sent)
        time.sleep(self.server.latency)
        if isinstance(fault, int):
            self._answer(refusal(fault, ERROR_CODES[fault]))
        elif isinstance(fault, Response):
            self._answer(fault)
        elif fault not in ("drop", "stall"):
            response = self.server.ask_upstream(request)
            if fault in ("cut", "pause", "short"):
                whole = len(response.body)
                response.body = response.body[: whole // 2]
                response.headers["Content-Length"] = whole // 2 if fault == "short" else whole
            self._answer(fault(response) if callable(fault) else response)
        if fault in ("stall", "pause"):
            self.server.closing.wait()
        if isinstance(fault, str):
            self.close_connection = True

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _answer(self, response):
        self.send_response_only(response.status)
        length = {} if "Connection" in response.headers else {"Content-Length": len(response.body)}
        for name, value in {**length, **response.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)
