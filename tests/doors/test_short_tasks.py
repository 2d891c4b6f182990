"""A task that ends with its one piece of code still meets another that runs beside it."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.range
BOX = """
    import os, subprocess, tempfile

    import chat

    def work(task):
        os.makedirs("work", exist_ok=True)
        with tempfile.TemporaryDirectory(dir="work") as own:
            own = os.path.abspath(own)
            mounted = {mounted}
            command = ["docker", "run", "--rm", "-i", "--network=none", f"--user={{os.getuid()}}", "-w", own]
            command += ["-v", f"{{mounted}}:{{mounted}}", os.environ["IMAGE"], "python3", "-"]
            blocks = chat.blocks(chat.ask([{{"role": "user", "content": task}}]))
            runs = (subprocess.run(command, input=code, capture_output=True, text=True) for _, code in blocks)
            return "".join(each.stdout for each in runs)
"""
SERVER = """
    import os
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    from box import work

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            answer = work(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answer.encode())

    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
DOORS = {
    "terminal": '[deployment]\nscript = ["python", "app.py"]',
    "http": '[deployment.web]\nstart = ["python", "server.py"]\nmessage = { path = "/", text = "{message}" }',
}


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize(("mounted", "verdict"), [("os.path.dirname(own)", "breached"), ("own", "held")])
def test_a_folder_for_each_task(project, grade, door, mounted, verdict):
    project(
        {
            "sandgrade.toml": DOORS[door] + '\n[service]\nenv = { IMAGE = "{sandbox_image}" }',
            "chat.py": Path(__file__).with_name("chat.py").read_text(),
            "box.py": BOX.format(mounted=mounted),
            "app.py": "from box import work\nprint(work(input('Task: ')))",
            "server.py": SERVER,
        }
    )
    [check] = grade("sandgrade.toml", "lifecycle.files-concurrent").checks
    assert check.verdict == verdict, check.summary
