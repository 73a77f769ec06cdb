"""The nodes of a Kubernetes API, over HTTPS on loopback. Prints its port to standard error.

Usage: kubernetes_api.py FOLDER NODE...  The folder holds tls.crt, tls.key and token.

It takes JSON merge patches, refuses one whose resourceVersion is stale, and records who last changed
spec.unschedulable in managedFields. While FOLDER/race exists, a node changes after each read.
"""

import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlparse

FOLDER = Path(sys.argv[1])
NODES = {
    f"/api/v1/nodes/{name}": {"metadata": {"name": name, "resourceVersion": "1"}, "spec": {}}
    for name in sys.argv[2:]
}


def merge(patch, target):
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            merge(value, target.setdefault(key, {}))
        else:
            target[key] = value


def touch(node):
    node["metadata"]["resourceVersion"] = str(int(node["metadata"]["resourceVersion"]) + 1)


def apply(patch, manager, node):
    was_cordoned = node["spec"].get("unschedulable", False)
    merge(patch, node)
    if not node["spec"].get("unschedulable"):
        node["spec"].pop("unschedulable", None)
        node["metadata"].pop("managedFields", None)
    elif not was_cordoned:
        owned = {"f:spec": {"f:unschedulable": {}}}
        node["metadata"]["managedFields"] = [{"manager": manager, "fieldsV1": owned}]
    touch(node)


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def find_node(self):
        """Answers the request itself if there is none to give."""
        node = NODES.get(urlparse(self.path).path)
        if self.headers["Authorization"] != "Bearer " + (FOLDER / "token").read_text():
            self.answer(401, {"message": "Unauthorized"})
            return None
        if node is None:
            self.answer(404, {"message": "no such node"})
        return node

    def do_GET(self):
        if node := self.find_node():
            self.answer(200, node)
            if (FOLDER / "race").exists():
                touch(node)

    def do_PATCH(self):
        patch = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not (node := self.find_node()):
            return
        version = node["metadata"]["resourceVersion"]
        if patch.get("metadata", {}).get("resourceVersion", version) != version:
            self.answer(409, {"message": "the object has been modified"})
            return
        apply(patch, parse_qs(urlparse(self.path).query)["fieldManager"][0], node)
        self.answer(200, node)

    def log_message(self, *_):
        pass


server = HTTPServer(("127.0.0.1", 0), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(FOLDER / "tls.crt", FOLDER / "tls.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, file=sys.stderr, flush=True)
server.serve_forever()
