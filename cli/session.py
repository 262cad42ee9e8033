"""What the commands that run a daemon have in common: viewer, progress, and how a scan ends."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kayser.analysis.model import Method, require_suited
from kayser.analysis.recipe import Recipe
from kayser.cli.output import RunBoard, note, print_json, print_summary
from kayser.daemon.bus.desk import steer_scan
from kayser.daemon.bus.hub import Hub
from kayser.daemon.live.pipeline import Pipeline
from kayser.errors import DeviceError, KayserError, explain
from kayser.files.durable import safe_name, unused_path
from kayser.files.home import private_folder
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.records import read_opening
from kayser.files.runs.writer import RunWriter
from kayser.files.toml import toml_text
from kayser.processes import share_one_heap
from kayser.protocol.service import Steer
from kayser.viewer.launch import browser_at, viewer_process

if TYPE_CHECKING:
    from kayser.daemon.scan.control import Control
    from kayser.daemon.scan.engine import Engine
    from kayser.files.runs.journal import Ended, Event


@contextmanager
def daemon(method: Method, headless: bool) -> Iterator[tuple[Pipeline, RunBoard]]:
    share_one_heap()
    board = RunBoard()
    with Pipeline(method, board.show) as pipeline, _viewer(pipeline.hub, headless):
        yield pipeline, board


@contextmanager
def _viewer(hub: Hub, headless: bool) -> Iterator[None]:
    name = hub.address.daemon
    with ExitStack() as stack:
        if headless:
            note(f"To watch: kayser view --daemon {name}")
        else:
            browser = stack.enter_context(ExitStack())
            waiter = stack.enter_context(ThreadPoolExecutor(1))  # the scan need not wait for it
            address, closing = stack.enter_context(viewer_process(name)), threading.Event()
            stack.callback(closing.set)
            waiter.submit(_show, name, address, browser, closing)
        yield


def _show(
    daemon: str, address: Callable[[], str], browser: ExitStack, closing: threading.Event
) -> None:
    if url := address():
        note(f"Viewer: {url}")
        browser.enter_context(browser_at(url))
        address()
    if not closing.is_set():
        note(
            f"The viewer {'has ended' if url else 'did not start'}. The run goes on without it, "
            f"and nothing is lost. To watch: kayser view --daemon {daemon}"
        )


def run_scan(
    engine: "Engine",
    devices: ExitStack,
    out: Path | None,
    method: Method,
    headless: bool,
    as_json: bool,
) -> None:
    """Scan, close the `devices`, and report."""
    from kayser.analysis.results.folder import read_summary

    require_suited(method, engine.region)
    if out is None:
        _mention_interrupted(engine)
        out = _new_run(engine.plan.name)
    resume = f"The finished tiles are kept; the same command with --out {out} resumes."
    with RunWriter(out, engine.source) as run, daemon(method, headless) as (pipeline, board):
        if run.resumption:
            note(run.resumption)
        pipeline.hub.on_command(Steer, partial(steer_scan, engine.control))
        try:
            with devices, board.bars:
                _take_requests(engine.control)
                ending = engine.run(run, pipeline)
        except KeyboardInterrupt:
            note(f"Stopped. {resume}")
            raise
        except (DeviceError, OSError) as error:
            raise KayserError(f"{explain(error)} {resume if run.samples else ''}".strip()) from None
        if ending == "cancelled":
            note(f"Cancelled. {resume}")
        if (status := board.ended[run.path]).state == "failed":
            again = f" {resume}" * (run.path in pipeline.unstored)
            raise KayserError(f"The run in {out} has no map. {status.message}{again}")
        summary = read_summary(run.results_path)
        if as_json:
            print_json({"run": run.path, "ending": ending, "folder": run.results_path, **summary})
        else:
            print_summary(summary, run.results_path)
        if not headless:
            _stay()


def run_demo_night(
    out: Path | None, recipe: Recipe, fast: bool, ideal: bool, headless: bool, as_json: bool
) -> None:
    from kayser.daemon.demos import demo_night
    from kayser.daemon.service.demo import demo_server

    def say(event: "Event") -> None:
        note(f"{event.time.astimezone():%H:%M} {'ALERT ' * bool(event.alert)}{event.text}")

    def conclude(run: Path, ended: "Ended") -> None:
        page = run / "report" / "report.html"
        if not as_json:
            print(f"The job is {ended.outcome}. Its report is {page}.", flush=True)
        elif run == first:
            print_json({"run": run, "ending": ended.outcome, "report": page})
        done.set()
        if headless:
            server.stop()
        else:
            note("The viewer stays open, and can add jobs. Press Ctrl-C to end.")

    first, done = (out or _new_run("demo")).absolute(), threading.Event()
    with demo_night(fast, ideal) as scene:
        note(f"{scene.notes[0]} Recording to {first}")
        scene.plan.with_name("recipe.toml").write_text(toml_text(recipe), "utf-8")
        with demo_server(scene, first, say, conclude) as server, _viewer(server.hub, headless):
            try:
                server.run()
            except KeyboardInterrupt:
                if not done.is_set():
                    raise


def _new_run(name: str) -> Path:
    started = time.strftime("%Y%m%d-%H%M%S")
    return unused_path(private_folder("runs") / f"{safe_name(name)}-{started}")


def _mention_interrupted(engine: "Engine") -> None:
    """It is not resumed unasked, since the slide may be another."""
    earlier = private_folder("runs").glob(f"{safe_name(engine.plan.name)}-[0-9]*")
    with suppress(KayserError, OSError):
        last = max(earlier, default=None)
        if last and read_opening(last).source == engine.source and RunFolder(last).resumption:
            note(
                "The last scan of this area was interrupted, and its tiles are kept. This one "
                f"begins anew. To resume that one instead, press Ctrl-C and add --out {last}"
            )


def _stay() -> None:
    with suppress(KeyboardInterrupt):
        note("The viewer stays open. Press Ctrl-C to end.")
        while True:
            time.sleep(60)


def _take_requests(control: "Control") -> None:
    """From an operator at the terminal. A background job that read it would be stopped."""
    if not sys.stdin or not sys.stdin.isatty() or not _in_foreground():
        return
    requests = {"pause": control.pause, "resume": control.resume, "cancel": control.cancel}

    def listen() -> None:
        while typed := os.read(sys.stdin.fileno(), 256):
            if request := requests.get(typed.decode(errors="replace").strip().lower()):
                try:
                    request()
                    note(f"The scan is {control.phase}.")
                except KayserError as error:
                    note(str(error))
            elif typed.strip():
                note("That is not pause, resume or cancel. The scan goes on.")

    note("Type pause, resume or cancel, and Enter. They take effect between tiles.")
    threading.Thread(target=listen, name="kayser-keyboard", daemon=True).start()


def _in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return False
