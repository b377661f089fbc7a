"""A server that confirms a blocklist's matches without being told the links.

    maybeset blocklist build feed.txt --error-rate 0.01 -o small.mset
    python examples/blocklist_server.py feed.txt

A client sends four bytes of a hash, as in `GET /hashes/9c180de0`, and gets a JSON list of the
full hashes that start so. The server also serves the page check_links.html, which is such a client.
It listens on this machine only; for real use, put `starting_with` behind your own HTTPS server.
"""

import argparse
import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import maybeset as ms

PROJECT = Path(__file__).parents[1]
PAGE = "/examples/check_links.html"
FILE_TYPES = {PAGE: "text/html", "/js/maybeset.js": "text/javascript"}

parser = argparse.ArgumentParser(description="Confirms a blocklist's matches by hash prefix.")
parser.add_argument("lists", nargs="+", help="the lists of the blocklist, or of its latest update")
parser.add_argument("--port", type=int, default=8000, help="0 picks a free one")
arguments = parser.parse_args()
try:
    hashes = ms.Blocklist.read_hashes(arguments.lists)
except (ms.MaybesetError, OSError) as error:
    parser.error(str(error))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path in FILE_TYPES:
            self.reply(FILE_TYPES[self.path], (PROJECT / self.path[1:]).read_bytes())
        elif self.path.startswith("/hashes/"):
            try:
                found = hashes.starting_with(self.path.removeprefix("/hashes/"))
            except ValueError as error:
                self.send_error(400, str(error))
            else:
                self.reply("application/json", json.dumps(found).encode())
        else:
            self.send_error(404)

    def reply(self, content_type: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


with ThreadingHTTPServer(("127.0.0.1", arguments.port), Handler) as server:
    print(f"{len(hashes):,} entries; open http://127.0.0.1:{server.server_port}{PAGE}", flush=True)
    with suppress(KeyboardInterrupt):
        server.serve_forever()
