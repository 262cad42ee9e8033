"""Starting the viewer as a process of its own, and pointing a browser at it."""

import html
import subprocess
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from kayser.home import private_folder
from kayser.processes import APART


@contextmanager
def viewer_process(daemon: str) -> Iterator[Callable[[], str]]:
    """Start a viewer on a daemon. Call the result once for its address, or "" if it failed."""
    command = [sys.executable, "-P", "-m", "kayser.cli", "view", "--daemon", daemon, "--no-browser"]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, **APART
    ) as process:
        try:
            assert process.stdout is not None
            said = process.stdout
            yield lambda: said.readline().strip()
        finally:
            process.kill()


@contextmanager
def browser_at(url: str) -> Iterator[None]:
    """Open a browser through a private file, since other users can read a command's arguments."""
    with TemporaryDirectory(dir=private_folder("viewer")) as folder:
        page = Path(folder, "open.html")
        page.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">', "utf-8")
        threading.Thread(target=_open_window, args=[page.as_uri()], daemon=True).start()
        yield


def _open_window(url: str) -> None:
    try:
        browser = webbrowser.get()
    except webbrowser.Error:
        return  # the address is printed as well
    if browser.name not in (
        "www-browser",
        "links",
        "elinks",
        "lynx",
        "w3m",
    ):  # they take the terminal
        browser.open(url)
