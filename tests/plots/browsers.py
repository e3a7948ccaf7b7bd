"""Chromium and Firefox, driven through WebDriver BiDi on this machine's loopback, and cut off from every host."""

import base64
import json
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import websocket

from tests.conftest import need

KEYS = {"Tab": "\ue004", "Enter": "\ue007", "Left": "\ue012", "Up": "\ue013", "Right": "\ue014", "Down": "\ue015"}
KEYS["Ctrl"] = "\ue009"


class Browser:
    """One tab. `problems` collects scripts' errors, and any dialog that opens."""

    def __init__(self, address, has_session):
        self._socket = websocket.create_connection(address, timeout=120, suppress_origin=True, http_no_proxy=["*"])
        self._sent, self.problems = 0, []
        if not has_session:
            self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded", "browsingContext.userPromptOpened"])
        self._tab = self._send("browsingContext.create", type="tab")["context"]
        self._context = self._tab

    def _send(self, method, /, **params):
        self._sent += 1
        self._socket.send(json.dumps({"id": self._sent, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv())).get("id") != self._sent:
            if message["params"].get("level", "error") == "error":
                self.problems.append(message["params"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, path, width=1200, height=900):
        self._context = self._tab
        self._send("browsingContext.setViewport", context=self._tab, viewport={"width": width, "height": height})
        self._send("browsingContext.navigate", context=self._tab, url=Path(path).as_uri(), wait="complete")

    def leave_frame(self):
        self._context = self._tab

    def enter_frame(self):
        [tab] = self._send("browsingContext.getTree", root=self._tab)["contexts"]
        self._context = tab["children"][0]["context"]

    def value(self, expression):
        """A JavaScript expression's value. `$` finds an element, `$$` a list of them, and `frame()` waits for one."""
        code = f"""(async () => {{
            const $ = (query) => document.querySelector(query), $$ = (query) => [...document.querySelectorAll(query)];
            const frame = () => new Promise(requestAnimationFrame);
            await frame();
            return JSON.stringify(await ({expression}) ?? null);
        }})()"""
        answer = self._send("script.evaluate", expression=code, target={"context": self._context}, awaitPromise=True)
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def text(self, query):
        return self.value(f"$({query!r}).textContent")

    def wait_for(self, expression):
        _until(lambda: self.value(expression), expression)

    def place(self, query, across=0.5, down=0.5, number=0):
        """A point within an element, which is scrolled into view."""
        element = f"$$({query!r})[{number}]"
        box = self.value(f"({element}.scrollIntoView({{block: 'center'}}), {element}.getBoundingClientRect())")
        return {"x": round(box["x"] + across * box["width"]), "y": round(box["y"] + down * box["height"])}

    def _act(self, *sources):
        self._send("input.performActions", context=self._context, actions=sources)

    def point(self, place):
        self._act({"type": "pointer", "id": "mouse", "actions": [{"type": "pointerMove", **place}]})

    def drag(self, start, end):
        self._act({"type": "pointer", "id": "mouse", "actions": _stroke(start, end)})

    def click(self, place):
        self.drag(place, place)

    def touch(self, *strokes):
        """A finger for each pair of places."""
        finger = {"type": "pointer", "parameters": {"pointerType": "touch"}}
        self._act(*(finger | {"id": f"finger {n}", "actions": _stroke(*each)} for n, each in enumerate(strokes)))

    def turn_wheel(self, place, down, holding=None):
        turn = {"type": "scroll", **place, "deltaX": 0, "deltaY": down}
        if holding:
            self._act({"type": "key", "id": "keys", "actions": [{"type": "keyDown", "value": KEYS[holding]}]})
        self._act({"type": "wheel", "id": "wheel", "actions": [turn]})
        self._send("input.releaseActions", context=self._context)

    def prefer(self, **features):
        """Set media features, such as `forced_colors="active"`, and clear the others. Only Chromium can."""
        session = self._send("goog:cdp.getSession", context=self._tab)["session"]
        listed = [{"name": name.replace("_", "-"), "value": value} for name, value in features.items()]
        self._send(
            "goog:cdp.sendCommand", method="Emulation.setEmulatedMedia", params={"features": listed}, session=session
        )

    def press(self, *keys):
        actions = [{"type": kind, "value": KEYS.get(key, key)} for key in keys for kind in ("keyDown", "keyUp")]
        self._act({"type": "key", "id": "keys", "actions": actions})

    def save_picture(self, path, origin="document"):
        picture = self._send("browsingContext.captureScreenshot", context=self._tab, origin=origin)
        Path(path).write_bytes(base64.b64decode(picture["data"]))

    def close(self):
        self._socket.send(json.dumps({"id": 0, "method": "browser.close", "params": {}}))
        self._socket.close()


def _stroke(start, end):
    moves = [{"type": "pointerMove", **place} for place in (start, end)]
    return [moves[0], {"type": "pointerDown", "button": 0}, moves[1], {"type": "pointerUp", "button": 0}]


def _until(look, what):
    deadline = time.monotonic() + 120
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


@contextmanager
def _listening(command, folder, announcement):
    """Runs a program in a process group of its own, and gives the port that it says it has taken."""
    log = folder / "log"
    with log.open("w") as file:
        surroundings = os.environ | {"HOME": str(folder)}
        process = subprocess.Popen(command, stdout=file, stderr=file, env=surroundings, start_new_session=True)
    try:
        yield _until(lambda: re.search(announcement, log.read_text()), command[0])[1]
    finally:
        os.killpg(process.pid, 9)
        process.wait()


@contextmanager
def chromium(folder):
    program, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    need("chromium", program and driver)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-proxy-server", "--disable-component-update"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--disable-dev-shm-usage"]
    flags += [f"--user-data-dir={folder / 'profile'}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    wanted = {"webSocketUrl": True, "goog:chromeOptions": {"binary": program, "args": flags}}
    with _listening([driver, "--port=0"], folder, r"successfully on port (\d+)") as port:
        request = Request(
            f"http://127.0.0.1:{port}/session", json.dumps({"capabilities": {"alwaysMatch": wanted}}).encode()
        )
        with build_opener(ProxyHandler({})).open(request, timeout=120) as answer:
            session = json.load(answer)["value"]["sessionId"]
        browser = Browser(f"ws://127.0.0.1:{port}/session/{session}", has_session=True)
        yield browser
        browser.close()


@contextmanager
def firefox(folder):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    need("firefox", program)
    settings = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}
    settings |= dict.fromkeys(["network.captive-portal-service.enabled", "network.connectivity-service.enabled"], False)
    (folder / "user.js").write_text("".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in settings.items()))
    command = [program, "--headless", "--no-remote", "--profile", str(folder), "--remote-debugging-port", "0"]
    with _listening(command, folder, r"listening on ws://127\.0\.0\.1:(\d+)") as port:
        browser = Browser(f"ws://127.0.0.1:{port}/session", has_session=False)
        yield browser
        browser.close()
