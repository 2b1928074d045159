"""Local mock servers for the model hub and for a file host."""

import hashlib
import json
import re
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


def find_unused_port():
    """Return a TCP port on 127.0.0.1 that is not in use."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextmanager
def serve_http(handle_request, pass_headers=False, on_request=lambda method, path: None):
    """Run an HTTP server on 127.0.0.1 and yield its base URL.

    Args:
        handle_request: Maps a request path to the response's status, headers and body.
        pass_headers: Whether `handle_request` also receives the request headers.
        on_request: Called with the method and path of every request.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = unquote(urlsplit(self.path).path)
            on_request(self.command, path)
            status, headers, body = handle_request(path, *[self.headers] * pass_headers)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def serve_mock_hub(repositories, on_request=lambda method, path: None, rate_limited_count=0):
    """Return a context manager that runs a mock model hub and yields its base URL.

    Args:
        repositories: Maps each repository name to a mapping from revision to directory.
        on_request: Called with the method and path of every request.
        rate_limited_count: Number of initial requests to reject with HTTP 429.
    """
    remaining_rejections = iter(range(rate_limited_count))

    def handle_request(path):
        if next(remaining_rejections, None) is not None:
            return 429, {"Retry-After": 0}, b""
        match = re.match(r"(/api/models)?/([^/]+/[^/]+)(?:/(\w+)/([^/]+)/?(.*))?", path)
        api_prefix, name, endpoint, revision, filename = match.groups()
        if name.endswith("gated"):
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        if name not in repositories:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        for branch, directory in repositories[name].items():
            commit = hashlib.sha1(f"{name}{branch}".encode()).hexdigest()
            if (revision or "main") not in (branch, commit):
                continue
            if api_prefix and endpoint != "tree":
                files = [{"rfilename": entry.name} for entry in directory.iterdir()]
                return 200, {}, json.dumps({"id": name, "sha": commit, "siblings": files}).encode()
            if api_prefix and not filename:
                files = [
                    {"type": "file", "path": entry.name, "size": entry.stat().st_size, "oid": "0"}
                    for entry in directory.iterdir()
                ]
                return 200, {}, json.dumps(files).encode()
            if not (directory / filename).is_file():
                return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
            body = (directory / filename).read_bytes()
            return 200, {"X-Repo-Commit": commit, "ETag": hashlib.sha256(body).hexdigest()}, body
        return 404, {"X-Error-Code": "RevisionNotFound"}, b""

    return serve_http(handle_request, on_request=on_request)
