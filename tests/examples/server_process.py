"""Starts the example server on loopback, on a free port."""

import contextlib
import http.client
import json
import re
import signal
import subprocess
import threading
import time

import openai
from programs import BIN

PATIENCE = 120
JSON = {"Content-Type": "application/json"}


class Server:
    def __init__(self, model, *flags):
        self.model = str(model)
        command = [BIN / "server", "--model", self.model, "--port", "0", *map(str, flags)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        watchdog = threading.Timer(1200, self.process.kill)  # It may have to download the model.
        watchdog.start()
        line = self.process.stdout.readline()
        watchdog.cancel()
        url, port = re.search(r"http://127\.0\.0\.1:(\d+)/v1", line).group(0, 1)
        self.port = int(port)
        self.client = openai.OpenAI(
            base_url=url,
            api_key="unused",
            max_retries=0,
            timeout=PATIENCE,
            http_client=openai.DefaultHttpxClient(trust_env=False),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            assert self.stop(signal.SIGTERM) == 0
        finally:
            self.process.kill()
            self.process.stdout.close()

    def stop(self, number):
        self.process.send_signal(number)
        return self.process.wait(PATIENCE)

    def complete(self, prompt, extras=None, **fields):
        return self.client.completions.create(
            model=self.model, prompt=prompt, extra_body=extras, **fields
        )

    def texts(self, prompt, extras=None, **fields):
        return [choice.text for choice in self.complete(prompt, extras, **fields).choices]

    def send(self, body, method="POST", path="/v1/completions", headers=JSON):
        """The connection, with the answer unread."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        text = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, text, headers)
        return connection

    def ask(self, body, **options):
        with contextlib.closing(self.send(body, **options)) as connection:
            response = connection.getresponse()
            return response.status, json.load(response)

    def wait_for_load(self, running, waiting, seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        expected = {"running": running, "waiting": waiting}
        while (load := self.ask(None, method="GET", path="/health")[1]) != expected:
            assert time.monotonic() < deadline, load
            time.sleep(0.005)
