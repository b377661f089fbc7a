"""Calls a JavaScript module's function in Node or in headless Chromium, with JSON both ways."""

import json
import os
import signal
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

TIMEOUT_SECONDS = 300
CHROMIUM_OPTIONS = [
    "--headless",
    "--no-sandbox",  # It refuses to start as root otherwise, and opens only our own pages.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    # It calls out by default. With these it resolves no name, and reaches only our server.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # For measuring memory.
    "--js-flags=--expose-gc",
    "--enable-precise-memory-info",
]


class Node:
    """Starts a process for each call. Modules are named from the folder `root`."""

    def __init__(self, root):
        self.root = root

    def call(self, module, function, argument):
        program = f"""
            import {{ json }} from "node:stream/consumers";
            import {{ {function} }} from "./{module}";
            console.log(JSON.stringify(await {function}(await json(process.stdin))));
        """
        done = subprocess.run(
            ["node", "--expose-gc", "--input-type=module", "--eval", program],
            input=json.dumps(argument).encode(),
            cwd=self.root,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
        )
        assert done.returncode == 0, done.stderr.decode()[-3000:]
        return json.loads(done.stdout)


class Chromium:
    """One tab, driven through the DevTools protocol on pipes. `chromium` makes one."""

    def __init__(self, process, origin, requests):
        self.origin = origin
        self.requests = requests
        """The paths that the server has been asked for."""
        self._process, self._unread, self._session = process, b"", {}
        tab = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **tab, flatten=True)
        self.send("Page.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read1()
            assert more, "Chromium has ended, or was ended for taking too long"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def send(self, method, **params):
        watchdog = threading.Timer(TIMEOUT_SECONDS, os.killpg, [self._process.pid, signal.SIGKILL])
        watchdog.start()
        try:
            message = {"id": 1, "method": method, "params": params, **self._session}
            self._process.stdin.write(json.dumps(message).encode() + b"\0")
            self._process.stdin.flush()
            while "id" not in (reply := self._receive()):
                pass
        finally:
            watchdog.cancel()
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, url):
        """Returns once the page has loaded."""
        assert "errorText" not in (reply := self.send("Page.navigate", url=url)), reply
        self.wait_for("document.readyState === 'complete'")

    def evaluate(self, expression):
        reply = self.send(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in reply, reply["exceptionDetails"]
        return reply["result"].get("value")

    def wait_for(self, condition):
        pause = "await new Promise((go) => setTimeout(go, 5))"
        self.evaluate(f"(async () => {{ while (!({condition})) {pause} }})()")

    def call(self, module, function, argument):
        self.open(f"{self.origin}/{module}")
        parsed = f"JSON.parse({json.dumps(json.dumps(argument))})"
        result = f"import('/{module}').then((module) => module.{function}({parsed}))"
        return json.loads(self.evaluate(f"{result}.then(JSON.stringify)"))


@contextmanager
def _serving(root):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


@contextmanager
def chromium(root):
    """A `Chromium` with a new profile, and a server on loopback for the folder `root`."""
    with (
        _serving(root) as (origin, requests),
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        subprocess.Popen(
            [
                # It reads commands from descriptor 3, and answers on 4.
                *("sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"),
                *(*CHROMIUM_OPTIONS, "--remote-debugging-pipe", f"--user-data-dir={home}"),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "HOME": home, "TMPDIR": home},
            start_new_session=True,
        ) as process,
    ):
        try:
            yield Chromium(process, origin, requests)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
