"""A real review server on loopback, and a real Chromium that can reach nothing else."""

import json
import re
import subprocess
import urllib.error
import urllib.request
from urllib.parse import urlencode

from helpers import command

CHROMIUM = {
    "executable_path": "/usr/bin/chromium",
    "args": [
        "--disable-background-networking",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Served:
    def __init__(self, root, *flags, port=0):
        arguments = [command("cube-annotate"), "review", str(root), "--no-browser", "--port", str(port), *flags]
        self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True)
        found = next(filter(None, (re.search(r"(http://.*:(\d+))/\?token=(\S+)", s) for s in self.process.stdout)))
        self.url, self.origin, self.port, self.token = found[0], *found.groups()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def send(self, path, body=None, headers=None, **query):
        """The status and the bytes of the answer."""
        request = urllib.request.Request(
            f"{self.origin}{path}?{urlencode({'token': self.token} | query, doseq=True)}",
            None if body is None else json.dumps(body).encode(),
            {"Content-Type": "application/json"} | (headers or {}),
        )
        try:
            with _DIRECT.open(request, timeout=120) as answer:
                return answer.status, answer.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def call(self, path, body=None, **query):
        status, content = self.send(f"/api/{path}", body, **query)
        assert status == 200, content
        return json.loads(content)


def on_screen(page, point):
    """Where a point of the open image is in the window."""
    return page.evaluate(
        """async (point) => {
            const { stage, toStage } = await import("./static/stage.js");
            const [[x, y], { left, top }] = [toStage(point), stage.getBoundingClientRect()];
            return [x + left, y + top];
        }""",
        [float(value) for value in point],
    )


def drag(page, start, end, steps=3):
    page.mouse.move(*on_screen(page, start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, end), steps=steps)
    page.mouse.up()
