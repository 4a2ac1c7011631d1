"""What tests of `loadtests` share: marks for the programs they need, and a stub HTTP server."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from loadtests import tools
from loadtests.harness import sides

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
needs_wrk = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("wrk") or len(os.sched_getaffinity(0)) < 2,
    reason="needs wrk and two cores, on Linux",
)
needs_mongodb = pytest.mark.skipif(
    not tools.programs(sides.MONGODB).is_dir(),
    reason=f"needs MongoDB: python -m loadtests.tools {sides.MONGODB}",
)
needs_mongoimport = pytest.mark.skipif(
    not tools.programs(sides.MONGO_TOOLS).is_dir(),
    reason=f"needs mongoimport: python -m loadtests.tools {sides.MONGO_TOOLS}",
)


@contextmanager
def stub(answer):
    """Serve `answer(path, body) -> (status, content)`, and yield the URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = answer(self.path, body)
            encoded = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(encoded)))
            self.end_headers()
            self.wfile.write(encoded)

        do_POST = do_GET

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def run_module(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, cwd=tools.CHECKOUT, capture_output=True, text=True)
