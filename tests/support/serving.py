"""A real `moot serve` process, and a client for it."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager

import httpx

from support.product import MOOT

TOKEN = "dummy-token"
PATIENCE = 90


class Server:
    def __init__(self, process, log):
        self.process = process
        self._log = log
        self.announcement = process.stdout.readline()
        assert " at http" in self.announcement, self.log_text()
        self.url, _, generated = self.announcement.split()[-1].partition("#token=")
        self.port = httpx.URL(self.url).port
        headers = {"Authorization": f"Bearer {generated or TOKEN}"}
        self.client = httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE)

    def submit(self, tool="council", headers=None, **arguments):
        response = self.client.post("/v1/runs", json={"tool": tool, **arguments}, headers=headers)
        assert response.status_code == 202, response.text
        return response.json()["runId"]

    def status(self, run_id):
        return self.client.get(f"/v1/runs/{run_id}").json()["status"]

    def result(self, run_id):
        return self.client.get(f"/v1/runs/{run_id}", params={"waitSeconds": PATIENCE - 10}).json()

    def events(self, run_id, **request):
        """Each event as it arrives, with its `id`."""
        with self.client.stream("GET", f"/v1/runs/{run_id}/events", **request) as response:
            for line in response.iter_lines():
                if line.startswith("id: "):
                    number = int(line[4:])
                elif line.startswith("data: "):
                    yield {"id": number, **json.loads(line[6:])}

    def log_text(self):
        return os.pread(self._log.fileno(), 1 << 26, 0).decode()

    def log(self):
        """Without a line that is still being written."""
        return [json.loads(line) for line in self.log_text().split("\n")[:-1]]

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def serving(project, config, *flags, token=TOKEN, environ=None):
    """It is killed at the end, unless the test has stopped it."""
    command = [MOOT, "serve", "--port", "0", "--config", str(config), *map(str, flags)]
    environ = {**(environ or os.environ), "MOOT_TOKEN": token}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, cwd=project, env=environ, stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):
        try:
            server = Server(process, log)
            with server.client:
                yield server
        finally:
            process.kill()


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found
