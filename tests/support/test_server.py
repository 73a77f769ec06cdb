"""An HTTP server with known service times. It prints its port on standard error, and then each hook.

/work       one server, first come first served, 5 ms for each request
/stall      as /work, but it stops for 1 s at its 100th request
/chat       OpenAI's stream: 50 ms to the first token, and 10 ms to each further one
/redirect   to /elsewhere, which it reports being asked for
/hook       fails once, and then accepts
"""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SERVICE_S = 0.005


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    lock = threading.Lock()
    free_at_s = 0.0
    served = 0

    def log_message(self, format: str, *args: object) -> None:
        pass

    def reply(self, status: int, header: str = "Content-Length: 0") -> None:
        self.wfile.write(f"HTTP/1.1 {status} X\r\n{header}\r\n\r\n".encode())

    def do_GET(self) -> None:
        if self.path == "/redirect":
            self.reply(302, "Location: /elsewhere\r\nContent-Length: 0")
            return
        if self.path == "/elsewhere":
            print("followed", file=sys.stderr, flush=True)
        with Handler.lock:
            Handler.served += 1
            stall_s = 1 if self.path == "/stall" and Handler.served == 100 else 0
            done_s = max(Handler.free_at_s, time.monotonic()) + SERVICE_S + stall_s
            Handler.free_at_s = done_s
        time.sleep(max(0.0, done_s - time.monotonic()))
        self.reply(200)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/hook":
            Handler.served += 1
            if Handler.served > 1:
                print("hook", body.decode(), file=sys.stderr, flush=True)
            self.reply(200 if Handler.served > 1 else 503)
        elif self.headers["Authorization"] != "Bearer sesame":
            self.reply(401)
        else:
            self.stream(json.loads(body)["max_tokens"])

    def stream(self, tokens: int) -> None:
        self.reply(200, "Transfer-Encoding: chunked")
        start_s = time.monotonic()
        events = ['data: {"choices": [{"delta": {"content": "a"}}]}\n\n'] * tokens
        for index, event in enumerate([*events, "data: [DONE]\n\n", ""]):
            time.sleep(max(0.0, start_s + 0.05 + 0.01 * min(index, tokens - 1) - time.monotonic()))
            self.wfile.write(f"{len(event):x}\r\n{event}\r\n".encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 4096


server = Server(("127.0.0.1", 0), Handler)
print(server.server_port, file=sys.stderr, flush=True)
server.serve_forever()
