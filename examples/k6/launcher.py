"""Receives an async hook, and starts k6 on load.js. Usage: launcher.py [HOST:PORT]"""

import json
import os
import ssl
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.request import urlopen

SCRIPT = Path(__file__).with_name("load.js")
LARGEST_BODY = 64 * 1024
LONGEST_RUN_SECONDS = 3600
# A run that passed, and one that broke a threshold. The script has given the verdict on both.
REPORTED_EXITS = (0, 99)
TURNS = threading.Semaphore(4)


def run(settings: dict[str, str], authorities: str) -> None:
    try:
        with tempfile.NamedTemporaryFile("w") as trusted:
            trusted.write(authorities)
            trusted.flush()
            environment = os.environ | settings | {"SSL_CERT_FILE": trusted.name}
            command = ["k6", "run", "--quiet", "--no-usage-report", "--address=", str(SCRIPT)]
            code = subprocess.run(command, env=environment, timeout=LONGEST_RUN_SECONDS, check=False).returncode
        if code not in REPORTED_EXITS:
            verdict = json.dumps({"result": "fail", "message": f"k6 ended with code {code}; see the launcher's log"})
            trust = ssl.create_default_context(cadata=authorities)
            urlopen(settings["CALLBACK_URL"], verdict.encode(), timeout=10, context=trust).close()
    finally:
        TURNS.release()


class Hook(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self) -> None:
        try:
            length = int(self.headers.get("Content-Length", "0"))
            payload = json.loads(self.rfile.read(max(0, min(length, LARGEST_BODY))))
            metadata = payload["metadata"]
            settings = {
                "CALLBACK_URL": str(payload["callbackUrl"]),
                "TARGET": str(metadata["target"]),
                "DURATION": str(metadata.get("duration", "")),
            }
            authorities = str(payload["callbackCa"])
        except (ValueError, KeyError, TypeError):
            self.answer(400, "give the hook async: true and metadata.target")
            return
        if not TURNS.acquire(blocking=False):
            self.answer(429, "too many tests are running")
            return
        threading.Thread(target=run, args=(settings, authorities)).start()
        self.answer(202, "started")

    def answer(self, status: int, text: str) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    host, port = (sys.argv[1] if len(sys.argv) > 1 else ":8080").rsplit(":", 1)
    HTTPServer((host, int(port)), Hook).serve_forever()
