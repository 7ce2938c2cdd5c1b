"""ClickHouse's HTTP interface in front of the embedded engine, as far as our client uses it.

Usage: python clickhouse_front.py FOLDER PORT PASSWORD [PEM]
"""

import base64
import re
import ssl
import sys
import tempfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb
import cramjam

FOLDER, PORT, PASSWORD, *PEM = sys.argv[1:]
TRANSPORT = re.compile(r"query|database|query_id|session_.*|.*compress.*|wait_end_of_query|client_protocol.*|.*http.*")
KEEPS_THE_ENGINE_OPEN = chdb.connect(FOLDER)


class Front(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.body()
        if self.headers["Authorization"] != "Basic " + base64.b64encode(f"shadow:{PASSWORD}".encode()).decode():
            return self.fail("Code: 516. DB::Exception: shadow: Authentication failed. (AUTHENTICATION_FAILED)", 403)
        options = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        parameters = {name[6:]: value for name, value in options.items() if name.startswith("param_")}
        settings = {k: v for k, v in options.items() if not k.startswith("param_") and not TRANSPORT.fullmatch(k)}
        session = chdb.connect(FOLDER)
        try:
            if settings:
                session.query("SET " + ", ".join(f"{name} = '{value}'" for name, value in settings.items()))
            text = options["query"].encode() + b"\n" + body if "query" in options else body
            with tempfile.NamedTemporaryFile() as file:
                if insert := re.match(rb"(INSERT INTO [^\n]*) FORMAT Arrow\n", text):
                    file.write(text[insert.end() :])
                    file.flush()
                    text = insert[1] + f" FROM INFILE '{file.name}' FORMAT Arrow".encode()
                result = session.query(text.decode(), "TabSeparated", params=parameters).bytes()
        except Exception as error:
            return self.fail(str(error), 400)
        finally:
            session.close()
        return self.reply(200, result, {"X-ClickHouse-Summary": "{}"})

    def body(self):
        if self.headers["Transfer-Encoding"] == "chunked":
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        else:
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        encoding = self.headers["Content-Encoding"]
        return bytes(getattr(cramjam, encoding).decompress(body)) if encoding else body

    def fail(self, message, status):
        self.reply(status, message.encode(), {"X-ClickHouse-Exception-Code": re.search(r"Code: (\d+)|$", message)[1]})

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Quiet."""


server = HTTPServer(("127.0.0.1", int(PORT)), Front)
if PEM:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*PEM)
    server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
