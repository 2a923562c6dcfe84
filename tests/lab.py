"""A real JupyterLab on localhost, in the system's Chromium. It reaches no other address."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"),
    *("--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
]
PATIENCE = 120_000  # ms; only a failure waits this long
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


def find_chromium():
    """POLYPLAB_CHROMIUM, else the browser on the path, else None."""
    found = (path for name in BROWSERS if (path := shutil.which(name)))
    return os.environ.get("POLYPLAB_CHROMIUM") or next(found, None)


class Lab:
    def __init__(self, page, folder, url):
        self.page, self.folder = page, folder
        page.set_default_timeout(PATIENCE)
        expect.set_options(PATIENCE)
        page.goto(url)
        page.wait_for_function("window.jupyterapp")
        page.evaluate("jupyterapp.restored.then(() => null)")
        self._notebook = page.locator(".jp-NotebookPanel")
        self._command("docmanager:open", path="widgets.ipynb")
        self._command("application:toggle-left-area")
        page.wait_for_function(
            """() => {
                const kernel = jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel;
                return kernel?.connectionStatus == 'connected' && kernel.status == 'idle' }"""
        )

    def run(self, source):
        """Run code in the one notebook, and return the locator of its output. The kernel stays."""
        self.page.evaluate(
            "s => jupyterapp.shell.currentWidget.content.widgets[0].model.sharedModel.setSource(s)",
            source,
        )
        self._command("notebook:run-cell")
        output = self._notebook.locator(".jp-Cell-outputArea").first
        assert "Traceback" not in (text := output.inner_text()), text
        return output

    def _command(self, name, **arguments):
        script = "([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)"
        self.page.evaluate(script, [name, arguments])


def control(output, label):
    """The ipywidgets control with this description."""
    return output.locator(f".widget-inline-hbox:has(> .widget-label:text-is('{label}'))")


def drag(handle, pixels):
    """Move a slider's handle with the mouse."""
    handle.scroll_into_view_if_needed()
    box, mouse = handle.bounding_box(), handle.page.mouse
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    mouse.move(x, y)
    mouse.down()
    mouse.move(x + pixels, y, steps=4)
    mouse.up()


def pixels(image):
    """What an <img> shows, once it has loaded, as a PNG data URL."""
    expect(image).not_to_have_js_property("naturalWidth", 0)
    return image.evaluate(
        """async image => {
            while (!image.complete) await new Promise(done => setTimeout(done, 20));
            const canvas = document.createElement('canvas');
            [canvas.width, canvas.height] = [image.naturalWidth, image.naturalHeight];
            canvas.getContext('2d').drawImage(image, 0, 0);
            return canvas.toDataURL() }"""
    )


@contextmanager
def redraws(image):
    """Assert that what happens inside changes the pixels of an <img>."""
    before, deadline = pixels(image), time.monotonic() + PATIENCE / 1000
    yield
    while pixels(image) == before:
        assert time.monotonic() < deadline, "the picture did not change"
        image.page.wait_for_timeout(50)


@contextmanager
def open_lab(folder, chromium, like_make_lab=True):
    """Start JupyterLab in an empty folder, with none of the user's settings, and yield a Lab."""
    private = folder / ".jupyter"
    for name, values in SETTINGS.items():
        path = private / f"CONFIG/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()], metadata=kernel)
    nbformat.write(notebook, folder / "widgets.ipynb")
    environment = {f"JUPYTER_{n}_DIR": str(private / n) for n in ("CONFIG", "DATA", "RUNTIME")}
    token = secrets.token_hex()
    environment |= {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(private / "ipython")}
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--ip=127.0.0.1", "--port=0"),
        *("--allow-root", "--expose-app-in-browser", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    if like_make_lab:
        command.append(f"--config={Path(__file__).parents[1] / 'jupyter_lab.json'}")
    log = private / "server.log"
    with log.open("w") as file:
        server = subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=file, stderr=file
        )
    try:
        url = f"{_address(server, private / 'RUNTIME', log)}lab?token={token}"
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
            yield Lab(browser.new_page(viewport={"width": 1320, "height": 1400}), folder, url)
    finally:
        server.terminate()  # which also stops its kernel
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


def _address(server, runtime, log):
    """The server writes its page for opening a browser last, once it listens."""
    deadline = time.monotonic() + PATIENCE / 1000
    while not any(runtime.glob("jpserver-*-open.html")):
        assert server.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.1)
    return json.loads(next(runtime.glob("jpserver-*.json")).read_text())["url"]
