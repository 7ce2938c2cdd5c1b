"""Drives Shadowlane as a user does: files in a folder, and the command."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "shadowlane.cli"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(read, expected, seconds=90, pause=0.2):
    """Waits until `read()` gives `expected`."""
    deadline = time.monotonic() + seconds
    while (found := read()) != expected and time.monotonic() < deadline:
        time.sleep(pause)
    assert found == expected, f"{found!r} is still not {expected!r}"


def as_lines(events):
    return b"".join((e if isinstance(e, bytes) else json.dumps(e, ensure_ascii=False).encode()) + b"\n" for e in events)


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.environment = dict(os.environ)
        self.port = free_port()
        self.services = []

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def configure(self, scenario, agent_source=None, **top):
        """One scenario, `dispatch`. JSON is YAML."""
        if agent_source:
            self.write("agent.py", agent_source)
        config = {"api": {"listen": f"127.0.0.1:{self.port}"}, "scenarios": {"dispatch": scenario}} | top
        return self.write("shadowlane.yaml", json.dumps(config, indent=1, ensure_ascii=False))

    def run(self, *arguments, code=0):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)], cwd=self.folder, env=self.environment, capture_output=True, text=True
        )
        assert done.returncode == code, done.stderr + done.stdout
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments, code=0):
        return json.loads(self.run(*arguments, "--json", code=code).stdout)

    def replay(self, events, *arguments):
        return self.json("replay", self.write("events.jsonl", as_lines(events)), *arguments)

    def sql(self, query):
        return self.json("sql", query)

    def value(self, query):
        (row,) = self.sql(query)
        (value,) = row.values()
        return value

    def serve(self, *arguments, port=None, ready=True):
        service = Service(self, arguments, port or self.port, self.folder / f"service-{len(self.services)}.log")
        self.services.append(service)
        eventually(lambda: service.alive() and service.get("/readyz" if ready else "/healthz")[0], 200)
        return service

    def close(self):
        for service in self.services:
            service.kill()


class Service:
    def __init__(self, project, arguments, port, log):
        self.url, self._log = f"http://127.0.0.1:{port}", log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [*COMMAND, "run", *arguments, "--listen", f"127.0.0.1:{port}"],
                cwd=project.folder,
                env=project.environment,
                stdout=output,
                stderr=output,
            )

    def log(self):
        return self._log.read_text()

    def alive(self):
        assert self.process.poll() is None, self.log()
        return True

    def request(self, method, path, body=None, headers=None):
        """The status and the text; no status when nothing listens."""
        try:
            request = urllib.request.Request(self.url + path, body, headers or {}, method=method)
            with urllib.request.urlopen(request, timeout=90) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def get(self, path):
        return self.request("GET", path)

    def post(self, path, events, headers=None):
        status, text = self.request("POST", path, as_lines(events), headers)
        return status, text and json.loads(text)

    def call(self, method, path, body=None, **headers):
        status, text = self.request(
            method, path, body and json.dumps(body).encode(), {"Content-Type": "application/json"} | headers
        )
        return status, text and json.loads(text)

    def metric(self, series):
        lines = self.get("/metrics")[1].splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(series))

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log()
        assert "Traceback" not in self.log(), self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()
