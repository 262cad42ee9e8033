"""The tutorial, followed to the letter by a user who has just installed the wheel.

Each `sh` block is typed, a block after "Save this as `NAME`:" is saved, and each line of a `text`
block must be printed. A command's comment, or "Stop the … with Ctrl-C", says when it is stopped.
"""

import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C is sent as a signal")

ROOT = Path(__file__).parents[2]
STEP = re.compile(
    r"(?:Save this as `(?P<name>[\w.]+)`:\n\n)?```(?P<kind>\w+)\n(?P<block>.*?)```"
    r"|(?P<stop>Stop the \w+ with Ctrl-C)",
    re.DOTALL,
)


class Screen:
    """All of one user's terminals."""

    def __init__(self, user, stack):
        self._user, self._stack = user, stack
        self._text, self._changed = "", threading.Condition()
        self._reading = 0
        self._left_running = []

    def type(self, line):
        with self._changed:
            self._text = ""
        program, *arguments = shlex.split(line, comments=True)
        process = subprocess.Popen(
            [self._user.program(program), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            # A background job, as CI may be, inherits that Ctrl-C is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **self._user.options,
        )
        with self._changed:
            self._reading += 1
        reader = threading.Thread(target=self._read, args=[process])
        reader.start()
        self._stack.callback(reader.join)
        self._stack.callback(process.kill)
        self._left_running.append((process, reader))
        if "# leave it running" in line:
            self.expect("http://127.0.0.1:")
        elif "# Ctrl-C" in line:
            self.expect("Ctrl-C")
            self.stop()
        else:
            self._await_end()

    def expect(self, line):
        """Counts of a thousand or more may differ with the processor."""
        pattern = re.sub(r"\d+,\d{3}", r"[\\d,]+", re.escape(line))
        with self._changed:
            self._changed.wait_for(lambda: re.search(pattern, self._text) or not self._reading, 600)
            assert re.search(pattern, self._text), f"{line!r} is not in:\n{self._text}"

    def stop(self):
        self._left_running[-1][0].send_signal(signal.SIGINT)
        self._await_end()

    def _await_end(self):
        process, reader = self._left_running.pop()
        reader.join()
        assert process.returncode == 0, f"{process.args}:\n{self._text}"
        assert not re.search("Traceback|Warning:", self._text), self._text

    def _read(self, process):
        with process:
            for line in process.stdout:
                with self._changed:
                    self._text += line
                    self._changed.notify_all()
        with self._changed:
            self._reading -= 1
            self._changed.notify_all()


@pytest.mark.parametrize("way", ["from_wheel", "oldest"])
def test_the_tutorial_works_at_the_first_try(way, request):
    user, page = request.getfixturevalue(way), (ROOT / "docs/tutorial.md").read_text("utf-8")
    with ExitStack() as stack:
        screen = Screen(user, stack)
        for step in STEP.finditer(page):
            if step["stop"]:
                screen.stop()
            elif step["name"]:
                (user.options["cwd"] / step["name"]).write_text(step["block"], "utf-8")
            else:
                follow = {"sh": screen.type, "text": screen.expect}[step["kind"]]
                for line in step["block"].splitlines():
                    follow(line)
    promised = [
        "maps/maps.h5",
        "preview.png",
        "spectra.svg",
        "section.ome.tif",
        "plan.png",
        "A1.hdr",
    ]
    for name in (*promised, "night/report/report.html", "kayser.toml"):
        assert (user.options["cwd"] / name).stat().st_size


def test_the_readmes_commands_work_on_real_files(from_wheel, data):
    work, page = from_wheel.options["cwd"], (ROOT / "README.md").read_text("utf-8")
    shutil.copy(data / "tissue/waxed-section.fsm", work / "section.fsm")
    shutil.copy(data / "labelled/brain.csv", work / "cohort.csv")
    (work / "scans").mkdir(exist_ok=True)
    (block,) = re.findall(r"```sh\n(kayser .*?)```", page, re.DOTALL)
    with ExitStack() as stack:
        screen = Screen(from_wheel, stack)
        for line in block.splitlines():
            screen.type(line + " # Ctrl-C" * (line.split()[1] in ("view", "watch")))
    assert (work / "section-results/maps.h5").exists()
    assert (work / "my.kayser").exists()
