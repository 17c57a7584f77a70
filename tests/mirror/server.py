"""Serves a folder on loopback, with ranges, and with the faults of real hosts on request."""

import contextlib
import hashlib
import http.server
import os
import threading
from pathlib import Path


class Mirror(http.server.ThreadingHTTPServer):
    """`asked` lists each request's path and first byte.

    A response breaks off after `limit` bytes, and never goes past the offset `end`. With `silent`
    the connection then stays open. Without `ranges` every response starts at 0.
    """

    limit = end = None
    silent, ranges = False, True

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.asked, self.closing = root, [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def environment(self):
        """Sends TFDS's worker here. The mirror is also the proxy, so no request can leave."""
        proxies = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
        paths = str(Path(__file__).parent), os.environ.get("PYTHONPATH")
        return {
            **dict.fromkeys(proxies, self.url),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1"),
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "MIRROR_URL": self.url,
            "MIRROR_FILES": str(self.root),
        }


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server
        wanted = self.headers["Range"] if mirror.ranges else None
        start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted else 0
        mirror.asked.append((self.path, start))
        file = mirror.root / self.path.lstrip("/").partition("?")[0]
        if not file.is_file():
            self.send_error(404)
            return
        content = file.read_bytes()
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", str(len(content) - start))
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(content[start : mirror.end][: mirror.limit])
        if mirror.silent:
            mirror.closing.wait()

    def do_CONNECT(self):
        self.server.asked.append((self.path, 0))
        self.send_error(403)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(root):
    with Mirror(root) as mirror:
        threading.Thread(target=mirror.serve_forever, args=(0.02,)).start()
        try:
            yield mirror
        finally:
            mirror.closing.set()
            mirror.shutdown()
