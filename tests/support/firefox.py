"""A page in the system's Firefox. Use it in an `@offline` test: Firefox contacts Mozilla.

Playwright cannot drive Debian's Firefox, so this speaks Marionette, Firefox's own WebDriver
protocol: each message is its length, a colon and JSON.
"""

import json
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.command import wait_until
from support.programs import need

ELEMENT = "element-6066-11e4-a52e-4f735466cecf"


class FirefoxPage:
    """The few calls that the tests need, named as in Playwright."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()  # the greeting
        self._call("NewSession")

    def _receive(self):
        length = b""
        while (byte := self._stream.read(1)) != b":":
            assert byte, "Firefox closed the connection"
            length += byte
        return json.loads(self._stream.read(int(length)))

    def _call(self, command, **arguments):
        message = json.dumps([0, 0, f"WebDriver:{command}", arguments]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result.get("value") if result else None

    def goto(self, url):
        self._call("Navigate", url=url)

    def reload(self):
        self._call("Refresh")

    def go_back(self):
        self._call("Back")

    def click(self, selector):
        found = self._call("FindElement", using="css selector", value=selector)
        self._call("ElementClick", id=found[ELEMENT])

    def evaluate(self, expression):
        return self._call("ExecuteScript", script=f"return ({expression})", args=[])


@contextmanager
def opened_in_firefox(path, width=1280, height=900):
    """Open a page with a fresh profile."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        Path(profile, "user.js").write_text('user_pref("marionette.port", 0);\n')
        port = Path(profile, "MarionetteActivePort")
        flags = ["--headless", "--marionette", "--no-remote", "--profile", profile]
        size = ["--width", str(width), "--height", str(height)]
        process = subprocess.Popen([need("firefox-esr"), *flags, *size])
        try:
            wait_until(lambda: port.exists() and port.read_text())
            address = ("127.0.0.1", int(port.read_text()))
            with socket.create_connection(address, 60) as link, link.makefile("rwb") as stream:
                page = FirefoxPage(stream)
                page.goto(path.absolute().as_uri())
                yield page
        finally:
            process.terminate()
            process.wait()
