"""A loopback file server that can drop connections and answer with errors."""

import hashlib
import re
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

POLL_SECONDS = 0.01


class FileServer(ThreadingHTTPServer):
    """Serves `files`, a dict from URL path to content, and records each request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), FileRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.faults = defaultdict(list)
        """By path, a fault for each next GET: a status, "drop" (half the body) or a callback."""
        self.supports_ranges = True
        self.sends_etag = True
        self.extra_headers = {}
        self.sent_byte_counts = defaultdict(int)
        self.requests = []


class FileRequestHandler(BaseHTTPRequestHandler):
    """Handles HEAD and GET requests, with ranges, for a `FileServer`."""

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        server = self.server
        path = urlsplit(self.path).path
        server.requests.append((self.command, self.path, self.headers))
        fault = None
        if self.command == "GET" and server.faults[path]:
            fault = server.faults[path].pop(0)
        if callable(fault):
            fault = fault()
        if path not in server.files or (fault and fault != "drop"):
            self.send_response(fault or 404)
            self.send_header("Retry-After", "1" if fault == 429 else "0")
            self.end_headers()
            return
        content = server.files[path]
        body = content
        range_match = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if range_match and server.supports_ranges:
            start = int(range_match[1])
            body = content[start : int(range_match[2] or len(content)) + 1]
            self.send_response(206)
            self.send_header(
                "Content-Range", f"bytes {start}-{start + len(body) - 1}/{len(content)}"
            )
        else:
            self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        for name, value in server.extra_headers.items():
            self.send_header(name, value)
        if server.sends_etag:
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.end_headers()
        if self.command == "GET":
            body = body[: len(body) // 2] if fault == "drop" else body
            server.sent_byte_counts[path] += len(body)
            with suppress(ConnectionError):
                self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serve_files():
    """Yield a `FileServer` that runs in a thread."""
    with FileServer() as server:
        threading.Thread(target=server.serve_forever, args=(POLL_SECONDS,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
