"""A loopback HTTPS proxy whose every tunnel ends here. Nothing is forwarded."""

import contextlib
import dataclasses
import gzip
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import trustme
import zstandard

DECODERS = {
    "gzip": gzip.decompress,
    "zstd": lambda raw: zstandard.ZstdDecompressor().decompressobj().decompress(raw),
}


@dataclasses.dataclass
class Request:
    at: float
    host: str
    method: str
    path: str
    headers: dict
    body: dict

    @property
    def bearer(self):
        return self.headers.get("authorization", "").removeprefix("Bearer ")


@dataclasses.dataclass
class Response:
    status: int = 200
    body: object = dataclasses.field(default_factory=dict)
    headers: dict = dataclasses.field(default_factory=dict)

    @classmethod
    def stream(cls, events, headers):
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return cls(200, text.encode(), headers | {"content-type": "text/event-stream"})


class Proxy(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, ca_file, backends):
        super().__init__(("127.0.0.1", 0), Tunnel)
        self.backends, self.contexts, self.authority = backends, {}, trustme.CA()
        self.gates = {}
        self.authority.cert_pem.write_to_path(str(ca_file))
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {
            "HTTPS_PROXY": self.url,
            "NODE_EXTRA_CA_CERTS": str(ca_file),
            "CODEX_CA_CERTIFICATE": str(ca_file),
        }
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def context(self, host):
        if host not in self.contexts:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.authority.issue_cert(host).configure_cert(context)
            self.contexts[host] = context
        return self.contexts[host]

    @contextlib.contextmanager
    def holding(self, words):
        """Holds back the replies to requests that have these words, and gives a list of those."""
        gate, held = threading.Event(), []
        self.gates[words.encode()] = gate, held
        try:
            yield held
        finally:
            gate.set()

    def close(self):
        self.shutdown()
        self.server_close()


class Tunnel(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):  # The CLIs drop their connections as they exit.
            super().handle()

    def finish(self):
        with contextlib.suppress(OSError):
            super().finish()
        self.connection.close()

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.connection = self.server.context(self.path.split(":")[0]).wrap_socket(
            self.connection, server_side=True
        )
        self.rfile, self.wfile = self.connection.makefile("rb"), self.connection.makefile("wb")
        self.close_connection = False

    def do_GET(self):
        headers = {key.lower(): value for key, value in self.headers.items()}
        raw = DECODERS.get(headers.get("content-encoding"), bytes)(
            self.rfile.read(int(headers.get("content-length", 0)))
        )
        try:
            body = json.loads(raw)
        except ValueError:
            body = dict(parse_qsl(raw.decode(errors="replace")))
        host = headers.get("host", "").split(":")[0]
        request = Request(time.time(), host, self.command, urlsplit(self.path).path, headers, body)
        backend = next(
            (backend for backend in self.server.backends if host.endswith(backend.hosts)), None
        )
        response = backend.answer(request) if backend else Response(404)
        for words, (gate, held) in list(self.server.gates.items()):
            if words in raw:
                held.append(request)
                gate.wait()
        data = (
            response.body
            if isinstance(response.body, bytes)
            else json.dumps(response.body).encode()
        )
        self.send_response(response.status)
        for key, value in (
            {"content-type": "application/json", "content-length": len(data)} | response.headers
        ).items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)
        self.wfile.flush()

    do_POST = do_PUT = do_HEAD = do_GET
