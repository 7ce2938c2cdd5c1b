"""A small HTTP server on loopback, for a test to play a state service, a webhook, a registry or a tool."""

import json
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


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

    with _serving(Handler) as port:
        yield f"http://127.0.0.1:{port}/", received


@contextmanager
def get_server(answer, pem=None):
    """`answer(path, headers)` gives a status and a JSON value. Yields the port. With `pem`, it speaks HTTPS."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, reply = answer(self.path, self.headers)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body := json.dumps(reply).encode())))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with _serving(Handler, pem) as port:
        yield port


@contextmanager
def _serving(handler, pem=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if pem:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pem)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


class Authority:
    """A private certificate authority. `ca` is its own certificate's file."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self._key, self.ca = ec.generate_private_key(ec.SECP256R1()), folder / "ca.pem"
        may_sign = x509.KeyUsage(*[False] * 5, True, True, False, False)
        self.ca.write_bytes(self._sign("authority", self._key, x509.BasicConstraints(True, None), may_sign))

    def issue(self, name, password=None):
        """One file with a key and its certificate, good for 127.0.0.1."""
        key, path = ec.generate_private_key(ec.SECP256R1()), self.ca.with_name(f"{name}.pem")
        lock = serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
        private = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)
        address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
        path.write_bytes(private + self._sign(name, key, address))
        return path

    def _sign(self, name, key, *extensions):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("authority", name))
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        builder = builder.add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False
        )
        for extension in extensions:
            builder = builder.add_extension(extension, True)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
