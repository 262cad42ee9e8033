"""Starting the viewer as a process of its own, and handing its address over privately."""

import html
import os
import subprocess
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kayser.errors import KayserError
from kayser.files.drafts import draft_folder
from kayser.files.home import private_folder
from kayser.processes import APART

_TAKE_THE_TERMINAL = ("www-browser", "links", "elinks", "lynx", "w3m")


@contextmanager
def viewer_process(daemon: str) -> Iterator[Callable[[], str]]:
    """Start a viewer on a daemon. Call the result for its address, or "" if it failed.

    A second call returns when the viewer ends.
    """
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
def address_in(file: Path, url: str) -> Iterator[None]:
    """Keep the address in a file that only its owner can read, in place of an earlier one."""
    if file.is_file() and file.stat().st_size < 100 and file.read_bytes().startswith(b"http://"):
        file.unlink()
    try:
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise KayserError(f"{file} exists, and is left as it is. Give another name.") from None
    try:
        with os.fdopen(descriptor, "wb") as opened:
            opened.write(f"{url}\n".encode())
        yield
    finally:
        file.unlink(missing_ok=True)


@contextmanager
def browser_at(url: str) -> Iterator[None]:
    """Open a browser through a private file, since other users can read a command's arguments."""
    with draft_folder(private_folder("viewer")) as folder:
        page = folder / "open.html"
        page.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">', "utf-8")
        threading.Thread(target=_open_window, args=[page.as_uri()], daemon=True).start()
        yield


def _open_window(url: str) -> None:
    try:
        browser = webbrowser.get()
    except webbrowser.Error:
        return  # the address is printed as well
    if browser.name not in _TAKE_THE_TERMINAL:
        browser.open(url)
