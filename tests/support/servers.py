"""A small HTTP server on loopback, for a test to play a state service, a webhook or a tool."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def json_server(answer):
    """`answer(body)` gives a JSON value, or a status. Yields the URL, and the list of the bodies received."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(body := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            reply = answer(body)
            self.send_response(reply if isinstance(reply, int) else 200)
            with suppress(ConnectionError):  # the caller has given up
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", received
        finally:
            server.shutdown()
