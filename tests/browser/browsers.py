"""Starts a headless browser, with no use of the network: Chromium, or Firefox if KT_BROWSER says so.

Both are Selenium drivers, with three more methods: emulate, set_viewport and take_errors.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.remote.command import Command

USUAL_VIEWPORT = 1400, 700
CHROMIUM_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
    --disable-background-networking --disable-component-update --disable-dev-shm-usage
    --window-size=1400,800"""


class Chromium(webdriver.Chrome):
    def __init__(self, downloads):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in CHROMIUM_FLAGS.split():
            options.add_argument(flag)
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        super().__init__(service=Service(shutil.which("chromedriver")), options=options)
        if downloads:
            self.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(downloads)})

    def emulate(self, scheme, motion="reduce"):
        features = {"prefers-color-scheme": scheme, "prefers-reduced-motion": motion}
        self.execute_cdp_cmd(
            "Emulation.setEmulatedMedia",
            {"features": [{"name": name, "value": value} for name, value in features.items()]},
        )

    def set_viewport(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def take_errors(self):
        """The pages' errors since the last call."""
        return [entry["message"] for entry in self.get_log("browser")]


class Marionette:
    """Carries Selenium's commands to Firefox in its own protocol, as Debian has no geckodriver."""

    NAMES = {
        Command.NEW_SESSION: "NewSession",
        Command.QUIT: "DeleteSession",
        Command.GET: "Navigate",
        Command.GO_BACK: "Back",
        Command.GO_FORWARD: "Forward",
        Command.GET_CURRENT_URL: "GetCurrentURL",
        Command.W3C_EXECUTE_SCRIPT: "ExecuteScript",
        Command.W3C_EXECUTE_SCRIPT_ASYNC: "ExecuteAsyncScript",
        Command.W3C_ACTIONS: "PerformActions",
        Command.W3C_CLEAR_ACTIONS: "ReleaseActions",
        Command.W3C_GET_ACTIVE_ELEMENT: "GetActiveElement",
        Command.FIND_CHILD_ELEMENT: "FindElement",
        Command.FIND_CHILD_ELEMENTS: "FindElements",
        Command.CLICK_ELEMENT: "ElementClick",
        Command.CLEAR_ELEMENT: "ElementClear",
        Command.SEND_KEYS_TO_ELEMENT: "ElementSendKeys",
        Command.SCREENSHOT: "TakeScreenshot",
    }

    def __init__(self, port):
        with socket.create_connection(("127.0.0.1", port), timeout=120) as connection:
            self.stream = connection.makefile("rwb")
        self.receive()

    def receive(self):
        length = b""
        while not length.endswith(b":"):
            length += self.stream.read(1) or b"closed:"
        return json.loads(self.stream.read(int(length[:-1])))

    def call(self, name, parameters):
        message = json.dumps([0, 0, name, parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        return self.receive()[2:]

    def execute(self, command, parameters):
        name = self.NAMES.get(command, command[0].upper() + command[1:])
        if name.startswith("Find") and "id" in parameters:
            parameters["element"] = parameters.pop("id")
        if name == "SwitchToFrame" and isinstance(parameters["id"], dict):
            parameters["element"] = parameters.pop("id").popitem()[1]
        if name == "TakeScreenshot":
            parameters["full"] = False
        error, result = self.call(f"WebDriver:{name}", {} if name == "NewSession" else parameters)
        if error:
            return {"status": error["error"], "value": error}
        return result if isinstance(result, dict) and list(result) == ["value"] else {"value": result}

    def close(self):
        self.stream.close()


class Firefox(webdriver.Remote):
    def __init__(self, downloads):
        self.profile = Path(tempfile.mkdtemp())
        preferences = {
            "marionette.port": 0,
            "network.dns.disabled": True,
            "dom.navigation.navigationRateLimit.count": 0,
            "browser.download.folderList": 2,
            "browser.download.dir": str(downloads or self.profile),
            "browser.download.alwaysOpenPanel": False,
        }
        (self.profile / "user.js").write_text(
            "".join(f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items())
        )
        self.process = subprocess.Popen(
            ["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", self.profile],
            env={**os.environ, "HOME": str(self.profile), "MOZ_REMOTE_ALLOW_SYSTEM_ACCESS": "1",
                 "MOZ_HEADLESS_WIDTH": "1600", "MOZ_HEADLESS_HEIGHT": "1200"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            super().__init__(Marionette(self.await_port()), options=webdriver.FirefoxOptions())
            self.set_window_rect(0, 0, 1600, 1200)
        except BaseException:
            self.stop_process()
            raise

    def await_port(self):
        file, deadline = self.profile / "MarionetteActivePort", time.monotonic() + 180
        while not (file.exists() and file.read_text()):
            assert self.process.poll() is None and time.monotonic() < deadline, "Firefox did not start"
            time.sleep(0.05)
        return int(file.read_text())

    def stop_process(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.profile, ignore_errors=True)

    def quit(self):
        try:
            super().quit()
        finally:
            self.stop_process()

    def in_browser_window(self, script, *arguments):
        self.command_executor.call("Marionette:SetContext", {"value": "chrome"})
        try:
            return self.execute_script(script, *arguments)
        finally:
            self.command_executor.call("Marionette:SetContext", {"value": "content"})

    def emulate(self, scheme, motion="reduce"):
        self.in_browser_window(
            """Services.prefs.setIntPref("layout.css.prefers-color-scheme.content-override", arguments[0]);
               Services.prefs.setIntPref("ui.prefersReducedMotion", arguments[1]);""",
            int(scheme == "light"),
            int(motion == "reduce"),
        )

    def set_viewport(self, width, height):
        size = f"min-width: {width}px; max-width: {width}px; min-height: {height}px; max-height: {height}px"
        self.in_browser_window("gBrowser.selectedBrowser.style.cssText = arguments[0]", size)

    def take_errors(self):
        return self.in_browser_window(
            """const errors = Services.console.getMessageArray().filter(message =>
                   message instanceof Ci.nsIScriptError && !(message.flags & 9) &&
                   /^(file|http|blob):/.test(message.sourceName));
               Services.console.reset();
               return errors.map(error => `${error.lineNumber}: ${error.errorMessage}`);"""
        )


def start_browser(downloads=None):
    """`downloads` is the folder that downloaded files go to."""
    browser = Firefox(downloads) if os.environ.get("KT_BROWSER") == "firefox" else Chromium(downloads)
    browser.set_viewport(*USUAL_VIEWPORT)
    return browser
