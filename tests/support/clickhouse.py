"""Starts and stops a stand-in for a ClickHouse server: the real engine, behind clickhouse_front.py."""

import socket
import subprocess
import sys

from tests.support.project import ROOT, eventually, free_port

PASSWORD = "p@ss/w#rd"


class Front:
    def __init__(self, folder, pem=None):
        """With `pem`, a file of a key and its certificate, it speaks HTTPS."""
        self.port, self._folder, self._pem = free_port(), folder, [pem] if pem else []
        self.url = f"{'https' if pem else 'http'}://shadow:${{PW}}@127.0.0.1:{self.port}/default"

    def start(self):
        script = ROOT / "tests/support/clickhouse_front.py"
        self._process = subprocess.Popen([sys.executable, script, self._folder, str(self.port), PASSWORD, *self._pem])
        eventually(self._connect, 0)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _connect(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port))
