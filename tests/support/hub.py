"""A stand-in for the Hugging Face hub, on loopback. It refuses what it was not given."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        revision, body = self.find()
        self.send_response(403 if body is None else 200)
        body = body or b""
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", revision)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        self.wfile.write(body[:3] if self.path.endswith(self.server.cuts) else body)

    def find(self):
        path, held = unquote(self.path), self.server.repositories
        if file := re.fullmatch(r"/(.+)/resolve/(\w+)/(.+)", path):
            return file[2], held.get((file[1], file[2]), {}).get(file[3])
        if tree := re.match(r"/api/models/(.+)/tree/(\w+)", path):
            files = held.get((tree[1], tree[2]), {}).items()
            entries = [{"type": "file", "oid": "0", "path": n, "size": len(b)} for n, b in files]
            return tree[2], json.dumps(entries).encode()
        return "", None

    def log_message(self, *_):
        pass


@contextmanager
def stand_in(monkeypatch, cache, repositories):
    """`repositories` has the files of each (name, revision). `cuts` is the endings to cut short."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repositories, server.asked, server.cuts = repositories, [], ()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
        monkeypatch.delenv("ROUTER_BLS_WEIGHTS", raising=False)
        try:
            yield server
        finally:
            server.shutdown()
