import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

WHEEL = {
    "inhouse.py": "ANSWER = 42\n",
    "inhouse-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: inhouse\nVersion: 1.0\n",
    "inhouse-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
}


class Wheels(BaseHTTPRequestHandler):
    def do_GET(self):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as wheel:
            for name, text in (WHEEL | {"inhouse-1.0.dist-info/RECORD": ",,\n".join([*WHEEL, ""])}).items():
                wheel.writestr(name, text)
        is_wheel = ".whl" in self.path
        body = packed.getvalue() if is_wheel else b'<a href="inhouse-1.0-py3-none-any.whl">wheel</a>'
        self.send_response(200 if is_wheel or self.path.endswith("/inhouse/") else 404)
        self.send_header("Content-Type", "application/zip" if is_wheel else "text/html")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def wheel_host(monkeypatch):
    """HOST:PORT on loopback, where every path is an index that has the wheel of `inhouse`."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Wheels) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
