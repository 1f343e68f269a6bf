"""A small stand-in for the Hugging Face Hub, on this machine."""

import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


def _digest(content):
    return hashlib.sha1(content).hexdigest()


@contextlib.contextmanager
def serve_hub(repositories, token):
    """Serve private repositories, as {(name, revision): {file: bytes}}; yield the address."""
    commits = {key: _digest(repr(key).encode()) for key in repositories}

    def answer(path):
        route = re.fullmatch(r"(?:/api)?(?:/datasets)?/(\w+/\w+)(?:/([\w-]+)/(\w+)/?(.*))?", path)
        name, action, revision, file = route.groups() if route else [None] * 4
        keys = [k for k in commits if k[0] == name and (revision or "main") in (k[1], commits[k])]
        if not keys:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        files, commit = repositories[keys[0]], commits[keys[0]]
        listing = [
            {"type": "file", "path": entry, "size": len(content), "oid": _digest(content)}
            for entry, content in files.items()
        ]
        if action == "resolve" and file in files:
            return 200, {"X-Repo-Commit": commit, "ETag": _digest(files[file])}, files[file]
        if file:
            return 404, {"X-Repo-Commit": commit, "X-Error-Code": "EntryNotFound"}, b""
        summary = {"id": name, "sha": commit, "siblings": [{"rfilename": f} for f in files]}
        return (
            200,
            {},
            json.dumps(listing if action in ("tree", "paths-info") else summary).encode(),
        )

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = 401, {"X-Error-Code": "RepoNotFound"}, b""
            if self.headers.get("Authorization") == f"Bearer {token}":
                status, headers, body = answer(unquote(urlsplit(self.path).path))
            if status == 200 and (span := re.findall(r"\d+", self.headers.get("Range", ""))):
                status, body = 206, body[int(span[0]) : int(span[1]) + 1 if span[1:] else None]
            self.send_response(status)
            for header in {**headers, "Content-Length": len(body)}.items():
                self.send_header(*header)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_GET = do_HEAD = do_POST = reply

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
