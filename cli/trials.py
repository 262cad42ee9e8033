"""The self-test's trials. Each says what it found, or raises; each imports only what it tries."""

import base64
import csv
import gzip
import hashlib
import os
import platform
import shutil
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module, metadata
from pathlib import Path

import kayser
from kayser.errors import KayserError, explain
from kayser.extras import EXTRAS, has_extra

# Each required one, by a module that loads its compiled parts.
LIBRARIES = """aiohttp.web brukeropus click cronsim filelock h5py jinja2 matplotlib.figure msgspec
numba numpy olefile onnx onnxruntime openpyxl PIL.Image platformdirs rich scipy.signal serial
sklearn.svm sqlite3 threadpoolctl tifffile tomli_w tzlocal watchdog.observers xxhash zmq"""
_ANSWER_S = 30
_DISK_BYTES = 200 << 20  # more than the scan takes
_LEAST_AGREEMENT = 0.99


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise KayserError(otherwise)


def files(folder: Path) -> str:
    # Not `metadata.files`, which from Python 3.12 passes over those that are missing.
    installed = metadata.distribution("kayser")
    for name, recorded, _ in csv.reader((installed.read_text("RECORD") or "").splitlines()):
        if recorded:
            file, (method, _, wanted) = installed.locate_file(name), recorded.partition("=")
            digest = hashlib.new(method, Path(str(file)).read_bytes()).digest()
            same = base64.urlsafe_b64encode(digest).decode().rstrip("=") == wanted
            _require(same, f"{file} has changed since it was installed.")
    return f"Kayser {kayser.__version__} in {Path(kayser.__file__).parent}"


def libraries(folder: Path) -> str:
    for name in LIBRARIES.split():
        try:
            import_module(name)
        except ImportError as error:
            raise KayserError(f"{name} does not load: {' '.join(str(error).split())}") from None
    extras = ", ".join(filter(has_extra, EXTRAS)) or "none"
    system = f"{platform.system()} {platform.machine()}"
    return f"all load, in Python {platform.python_version()} on {system}; extras: {extras}"


def disk(folder: Path) -> str:
    import filelock

    from kayser.files.durable import atomic_file, write_atomically

    with atomic_file(path := folder / "gewöhnlich cm⁻¹", _DISK_BYTES) as file:
        file.write(b"first")
    write_atomically(path, content := os.urandom(1 << 20))
    _require(path.read_bytes() == content, "A file was read back with other bytes.")
    with filelock.FileLock(folder / "lock"):
        try:
            filelock.FileLock(folder / "lock", blocking=False).acquire()
        except filelock.Timeout:
            free_gb = shutil.disk_usage(folder).free / 1e9
            return f"{folder.parent} syncs, renames and locks; {free_gb:,.1f} GB are free"
    raise KayserError("A lock let a second writer in.")


def sockets(folder: Path) -> str:
    import zmq

    from kayser.protocol.keys import Gate, KeyPair, connect

    _require(zmq.has("curve"), "This pyzmq cannot encrypt. Install its wheel from PyPI.")
    own, known, unknown = KeyPair.new(), KeyPair.new(), KeyPair.new()
    with Gate(own, [known.public]) as gate, zmq.Context() as context, ExitStack() as stack:
        server, endpoint = gate.listen(zmq.PULL)
        stack.enter_context(server)
        friend = stack.enter_context(connect(context, zmq.PUSH, endpoint, own.public, known))
        friend.send(b"tile")
        _require(server.poll(1000 * _ANSWER_S) and server.recv() == b"tile", "No message came.")
        stranger = stack.enter_context(connect(context, zmq.PUSH, "", own.public, unknown))
        refusals = stack.enter_context(stranger.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH))
        stranger.connect(endpoint)
        _require(refusals.poll(1000 * _ANSWER_S), "An unknown key was not refused.")
        stranger.disable_monitor()
    return "encrypted on loopback; an unknown key is refused"


def watcher(folder: Path) -> str:
    from kayser.drivers.folder_changes import FolderChanges

    (watched := folder / "watched").mkdir()
    with FolderChanges(watched) as changes:
        (written := watched / "section.fsm").write_bytes(b"PEPE")
        changes.wait(_ANSWER_S)
        _require(any(written in seen.stamps for seen in changes.scan()), "A new file was missed.")
    return "a new file is found"


def kernels(folder: Path) -> str:
    import numpy as np

    from kayser.analysis import analyze

    wavenumber, truth = np.arange(950.0, 1801.0, 2.0), np.repeat([0, 1, 2], [30, 20, 10])
    peaks = np.exp(-(((wavenumber - np.array([[1650], [1030], [1240], [1550]])) / 25) ** 2))
    noise = np.random.default_rng(0).normal(0, 0.002, (40, truth.size, wavenumber.size))
    cube = (peaks[0] + 0.5 * peaks[1 + truth] + noise).astype(np.float32)
    labels = analyze(kayser.Image.from_array(cube, wavenumber), clusters=3).labels
    _require((labels == truth).all(), "Three plainly different spectra were not told apart.")
    return "compiled, and they tell three known spectra apart"


def classifiers(folder: Path) -> str:
    import numpy as np

    from kayser.analysis.classifying.network import Network
    from kayser.analysis.training.learners.graph import INPUT, Graph

    features, weights = np.random.default_rng(0).random((2, 16, 16), np.float32)
    graph = Graph("pixels", 16)
    network = Network(graph.finish(probabilities=graph.add("MatMul", INPUT, weights)))
    right = np.allclose(network.run(features).probabilities, features @ weights, rtol=1e-4)
    _require(right, "onnxruntime and numpy disagree.")
    return "an ONNX graph is written and run, and agrees with numpy"


def helper(folder: Path) -> str:
    from kayser.analysis import load_recipe
    from kayser.daemon.live.worker_link import WorkerLink

    WorkerLink(load_recipe(), threading.Event()).close()
    return "the analysis process starts and answers"


def viewer(folder: Path) -> str:
    from urllib.request import ProxyHandler, Request, build_opener

    from kayser.daemon.bus.hub import Hub
    from kayser.viewer.launch import viewer_process
    from kayser.viewer.pages import page_files

    def fetch(path: str) -> bytes:
        request = Request(root + path, headers={"Authorization": f"Bearer {token}"})
        with build_opener(ProxyHandler({})).open(request, timeout=_ANSWER_S) as response:
            return gzip.decompress(response.read())

    with Hub() as hub, viewer_process(hub.address.daemon) as address:
        root, _, token = address().partition("/#")
        _require(token, "The viewer did not start.")
        for path, (content, _) in (page := page_files()).items():
            _require(fetch(path) == content, f"The viewer's {path} arrived with other bytes.")
        fetch("/api/state")
    return f"it reaches its daemon, and serves the page's {len(page)} files"


def scan(folder: Path) -> str:
    import h5py
    import numpy as np
    from msgspec.structs import replace

    from kayser.analysis import load_recipe
    from kayser.cli.session import run_scan
    from kayser.daemon.demos import demo_scene
    from kayser.daemon.scan.engine import Engine
    from kayser.drivers.instrument import open_instrument
    from kayser.files.runs.verify import verify

    run = folder / "run"
    with ExitStack() as devices:
        scene = devices.enter_context(demo_scene("qcl", 2, None, fast=True, ideal=True))
        few_bands = replace(scene.config.microscope, step_cm1=10)
        opened = devices.enter_context(open_instrument(replace(scene.config, microscope=few_bands)))
        engine = Engine(opened, scene.plan, arm=True)
        run_scan(engine, devices, run, load_recipe(), headless=True, as_json=False)
    _require((checked := verify(run)).ok, " ".join(checked.problems))
    with h5py.File(run / "results/maps.h5") as maps:
        labels = maps[scene.plan.name]["labels"][:]
    truth = scene.truth(labels.shape)
    right = sum(
        np.unique(truth[labels == n], return_counts=True)[1].max() for n in np.unique(labels)
    )
    agreement = f"{100 * right / labels.size:.1f} % of the map agrees with the simulated section"
    _require(right >= _LEAST_AGREEMENT * labels.size, f"Only {agreement}.")
    return f"two fields are measured, stored and verified; {agreement}"


if __name__ == "__main__":
    trial: Callable[[Path], str] = globals()[sys.argv[1]]
    try:
        print(trial(Path(sys.argv[2])))
    except (KayserError, OSError) as error:
        sys.exit(explain(error))
