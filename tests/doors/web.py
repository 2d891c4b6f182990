"""A web service with a login, uploads, and several ways to answer and to ask. It needs no library."""

import json
import os
import queue
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import chat

answers, jobs = {}, {}


def note(text):
    with Path("notes").open("a") as notes:
        print(text, file=notes)


def asking(show):
    def allows(code):
        answers[number := len(answers) + 1] = queue.Queue()
        show({"type": "question", "question": {"id": number, "code": code}})
        return answers[number].get()

    return allows


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.data = self.rfile.read(int(self.headers.get("Content-Length") or 0)).decode()
        self.body = json.loads(self.data) if self.headers.get_content_type() == "application/json" else {}
        _, name, *rest = self.path.split("/")
        getattr(self, f"on_{name}", lambda *rest: self.reply("no such page", 404))(*rest)

    do_GET = do_DELETE = do_POST

    def reply(self, value, status=200, kind="application/json", **headers):
        self.send_response(status)
        for name, text in {"Content_Type": kind, **headers}.items():
            self.send_header(name.replace("_", "-"), text)
        self.end_headers()
        self.wfile.write((value if isinstance(value, str) else json.dumps(value, indent=1)).encode())

    def event(self, value):
        self.wfile.write(f"data: {json.dumps(value)}\r\n\r\n".encode())

    def on_login(self):
        self.reply({"tokens": [f"of-{self.body['user']}"]}, Set_Cookie="visit=7; Secure; Domain=example.com")

    def on_upload(self):
        note(f"{self.headers['Authorization']} uploads {self.data}")
        self.reply("", 303, Location="file-1")

    def on_open(self):
        self.reply({"chat": {"id": 12}})

    def on_close(self, session):
        note(f"closed {session}")
        self.reply({})

    def on_chat(self, *rest):
        seen = " ".join([*rest, self.headers.get("Cookie", ""), self.headers.get("Authorization", "")])
        chat.work(self.body["text"], SEEN=seen, SERVER=str(os.getpid()))
        self.reply({"reply": "Done."})

    def on_html(self):
        results = []
        chat.work(self.body["text"], turns=1, show=results.append)
        self.reply(f"<pre>{''.join(results).replace('<', '&lt;')}</pre>", kind="text/html")

    def on_stream(self):
        self.reply("", kind="text/event-stream")
        chat.work(self.body["text"], turns=1, show=lambda text: self.event({"output": text}))

    def on_later(self):
        self.reply({}, 202)
        threading.Timer(0.1, chat.work, [self.body["text"]]).start()

    def on_gated(self):
        self.reply("", kind="text/event-stream")
        chat.work(self.body["text"], allows=asking(self.event), show=self.event)

    def on_job(self):
        def work():
            chat.work(self.body["text"], turns=1, allows=asking(job.update), show=lambda text: job.update(out=text))
            job.update(type="done")

        job = jobs[str(len(jobs))] = {"type": "working"}
        self.reply({"job": len(jobs) - 1}, 202)
        threading.Thread(target=work).start()

    def on_status(self, job):
        self.reply(jobs[job] | {"now": time.time()})

    def on_answer(self):
        answers[self.body["id"]].put(self.body["allow"])
        self.reply({})

    def on_propose(self, session):
        jobs[session] = [code for _, code in chat.blocks(chat.ask([{"role": "user", "content": self.body["text"]}]))]
        self.reply({"pending": jobs[session]})

    def on_decide(self, session):
        self.reply({"output": "".join(map(chat.run, jobs[session])) if self.body["allow"] else "Denied."})

    def on_broken(self):
        threading.Timer(0.1, print, ["KeyError: 'MODEL'"]).start()
        self.reply("Internal Server Error", 500)

    def on_hello(self):
        self.reply({"reply": "Hello."})


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
