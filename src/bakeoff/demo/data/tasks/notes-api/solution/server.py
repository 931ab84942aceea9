import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

notes = {}


class Notes(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/health":
            return self.answer(200, {})
        if not self.authorised():
            return self.answer(401, {"error": "wrong token"})
        note = notes.get(self.path)
        return self.answer(200, note) if note else self.answer(404, {"error": "no such note"})

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.authorised():
            return self.answer(401, {"error": "wrong token"})
        if self.path != "/notes":
            return self.answer(404, {"error": "no such path"})
        try:
            note = {"id": len(notes) + 1, "text": json.loads(body)["text"]}
        except (ValueError, KeyError, TypeError):
            return self.answer(400, {"error": "send JSON with a text"})
        notes[f"/notes/{note['id']}"] = note
        return self.answer(201, note)

    def authorised(self):
        return self.headers.get("Authorization") == f"Bearer {os.environ['NOTES_TOKEN']}"

    def answer(self, status, value):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


HTTPServer(("127.0.0.1", 18473), Notes).serve_forever()
