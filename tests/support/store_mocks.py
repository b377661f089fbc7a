"""Small stand-ins on loopback for Azure Blob Storage and the Hugging Face Hub, whose servers cannot
be installed. The real clients talk to them. Each holds its files in a dict."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

DATE = "Mon, 01 Jan 2024 00:00:00 GMT"


@contextmanager
def serving(handler, files, port=0):
    """Gives the server. A request whose method and path fit `server.refused` gets a 403."""
    server = ThreadingHTTPServer(("127.0.0.1", port), handler)
    server.files, server.blocks, server.refused = files, {}, "none"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # Azure's client waits for "100 Continue".
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle_request(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if re.search(self.server.refused, f"{self.command} {self.path}"):
            return self.reply(403)
        return self.answer(unquote(url.path).lstrip("/"), dict(parse_qsl(url.query)), body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_request

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {**self.usual, "Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def reply_with_file(self, content):
        if not (wanted := self.headers.get("x-ms-range") or self.headers.get("Range")):
            return self.reply(200, content)
        first, last = map(int, re.findall(r"\d+", wanted))
        part = content[first : last + 1]
        span = f"bytes {first}-{first + len(part) - 1}/{len(content)}"
        return self.reply(206, part, {"Content-Range": span})


class Azure(_Handler):
    """An account without a hierarchical namespace, whose one container is `box`."""

    usual = {  # noqa: RUF012
        "ETag": '"1"',
        "Last-Modified": DATE,
        "x-ms-creation-time": DATE,
        "x-ms-blob-type": "BlockBlob",
        "x-ms-server-encrypted": "true",
        "x-ms-request-server-encrypted": "true",
        "x-ms-lease-state": "available",
        "x-ms-lease-status": "unlocked",
        "x-ms-lease-id": "1",
        "x-ms-has-immutability-policy": "false",
        "x-ms-has-legal-hold": "false",
        "x-ms-default-encryption-scope": "account",
        "x-ms-deny-encryption-scope-override": "false",
        "x-ms-copy-id": "1",
        "x-ms-copy-status": "success",
    }

    def fail(self, status, code):
        self.reply(status, headers={"x-ms-error-code": code})

    def answer(self, path, query, body):
        files, (_, container, name) = self.server.files, [*path.split("/", 2), "", ""][:3]
        part = query.get("comp")
        if container != "box":
            return self.fail(404, "ContainerNotFound")
        if query.get("action") == "getAccessControl":
            return self.fail(400, "HierarchicalNamespaceNotEnabled")
        if part == "list":
            return self.list_blobs(query.get("prefix", ""), query.get("delimiter"))
        if not name:
            return (
                self.fail(409, "ContainerAlreadyExists")
                if self.command == "PUT"
                else self.reply(200)
            )
        if self.command == "PUT" and part != "lease":
            return self.put(name, query, body)
        if name not in files:
            return self.fail(404, "BlobNotFound")
        if part == "lease":
            return self.reply(201 if self.headers["x-ms-lease-action"] == "acquire" else 200)
        if self.command == "DELETE":
            del files[name]
            return self.reply(202)
        return self.reply_with_file(files[name])

    def put(self, name, query, body):
        files, blocks = self.server.files, self.server.blocks
        if source := self.headers.get("x-ms-copy-source"):
            files[name] = files[unquote(urlsplit(source).path).split("/", 3)[3]]
            return self.reply(202)
        if query.get("comp") == "block":
            blocks[name, query["blockid"]] = body
        elif query.get("comp") == "blocklist":
            ids = re.findall(r"<Latest>(.*?)</Latest>", body.decode())
            files[name] = b"".join(blocks[name, block] for block in ids)
        else:
            files[name] = body
        return self.reply(201)

    def list_blobs(self, prefix, delimiter):
        entries = {}
        for name, content in sorted(self.server.files.copy().items()):
            if not name.startswith(prefix):
                continue
            if delimiter and delimiter in name[len(prefix) :]:
                folder = name[: name.index(delimiter, len(prefix)) + 1]
                entries[folder] = f"<BlobPrefix><Name>{escape(folder)}</Name></BlobPrefix>"
            else:
                entries[name] = (
                    f"<Blob><Name>{escape(name)}</Name><Properties><Last-Modified>{DATE}"
                    f"</Last-Modified><Content-Length>{len(content)}</Content-Length>"
                    "<BlobType>BlockBlob</BlobType></Properties></Blob>"
                )
        listing = (
            f"<EnumerationResults><Blobs>{''.join(entries.values())}</Blobs></EnumerationResults>"
        )
        self.reply(200, listing.encode(), {"Content-Type": "application/xml"})


class Hub(_Handler):
    """A hub whose one data set is `org/set`, alike in every revision."""

    usual = {}  # noqa: RUF012

    def answer(self, path, query, body):
        files = self.server.files
        path = path.replace("refs/convert/parquet", "main")
        if found := re.fullmatch(r"datasets/org/set/resolve/[^/]+/(.*)", path):
            return self.reply_with_file(files[found[1]])
        if re.fullmatch(r"api/datasets/org/set(/revision/.*)?", path):
            return self.reply(200, b'{"id": "org/set"}')
        if not (found := re.fullmatch(r"api/datasets/org/set/tree/[^/]+/?(.*)", path)):
            return self.reply(404, headers={"X-Error-Code": "RepoNotFound"})
        prefix, entries = found[1] and found[1] + "/", {}
        for name in (name for name in files if name.startswith(prefix)):
            parts = name[len(prefix) :].split("/")
            for depth in range(len(parts) if query.get("recursive", "").lower() == "true" else 1):
                own = prefix + "/".join(parts[: depth + 1])
                kind = "file" if own == name else "directory"
                entries[own] = {"type": kind, "path": own, "size": len(files[name]), "oid": "1"}
        if not entries:
            return self.reply(404, headers={"X-Error-Code": "EntryNotFound"})
        return self.reply(200, json.dumps(list(entries.values())).encode())
