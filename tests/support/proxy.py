"""An HTTP proxy on loopback that logs S3 requests, and delays or breaks the ones it is told to."""

import http.client
import threading
import time
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ERROR_CODES = {403: "AccessDenied", 404: "NoSuchKey", 500: "InternalError", 503: "SlowDown"}


@dataclass
class Request:
    kind: str  # "GET", "HEAD", "LIST", "PUT", "POST" or "DELETE"
    path: str
    number: int  # among those of its kind, from 0


class Proxy(ThreadingHTTPServer):
    """Set `latency` in seconds, and `fault` to a function of a Request that returns one of:

    None       pass it on
    a status   answer with that error instead
    "drop"     close the connection without an answer
    "stall"    never answer
    "cut"      send half of the body, then close
    "short"    send half of the body as if that were all
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.upstream_port = upstream_port
        self.latency = 0
        self.fault = lambda request: None
        self.counts = Counter()
        self.faults_injected = 0
        self.lock = threading.Lock()
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""

    def admit(self, method, path):
        kind = "LIST" if method == "GET" and "list-type=" in path else method
        with self.lock:
            fault = self.fault(Request(kind, path, self.counts[kind]))
            self.counts[kind] += 1
            self.faults_injected += fault is not None
        return fault


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _serve(self):
        sent = self._read_body()
        fault = self.server.admit(self.command, self.path)
        time.sleep(self.server.latency)
        if fault == "stall":
            self.server.closing.wait()
        if fault in ("drop", "stall"):
            self.close_connection = True
        elif fault in ERROR_CODES:
            text = f"<Error><Code>{ERROR_CODES[fault]}</Code><Message>injected</Message></Error>"
            self._answer(fault, {"Content-Length": len(text)}, text.encode())
        else:
            status, headers, body = self._ask_upstream(sent)
            if fault in ("cut", "short"):
                body = body[: len(body) // 2]
                self.close_connection = True
            if fault == "short":
                headers["Content-Length"] = len(body)
            self._answer(status, headers, body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        # Passed on with its framing, since the header that announces it is signed.
        pieces = []
        while not pieces or int(pieces[-2], 16) > 0:
            line = self.rfile.readline()
            pieces += [line, self.rfile.read(int(line, 16) + 2)]
        return b"".join(pieces)

    def _ask_upstream(self, sent):
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        try:
            upstream.request(self.command, self.path, sent or None, dict(self.headers))
            reply = upstream.getresponse()
            body = reply.read()
        finally:
            upstream.close()
        headers = {name: value for name, value in reply.getheaders() if name != "Transfer-Encoding"}
        headers.setdefault("Content-Length", len(body))
        return reply.status, headers, body

    def _answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
