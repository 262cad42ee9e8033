"""People who come and go while a daemon works."""

import gzip
import json
import random
import threading
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection
from itertools import islice
from urllib.parse import urlsplit

import kayser
from kayser.errors import KayserError
from kayser.protocol.questions import AskClusters, AskLayer, AskPixel, AskRegion, AskTree

_PAUSE_S = 0.3


class Crowd:
    """Subscribers, questions and pages, each kind on a thread. `visits` counts those served."""

    def __init__(self, rng, url, daemon=None):
        self.visits, self.refusals = Counter(), Counter()
        self._url, self._daemon, self._leaving = urlsplit(url), daemon, threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=[visit, random.Random(rng.random())])
            for visit in (self.subscriber, self.question, self.page)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        self._leaving.set()
        for thread in self._threads:
            thread.join()

    def subscriber(self, rng):
        with kayser.Client(self._daemon, timeout_s=60) as client:
            leave = threading.Timer(5, client.close)  # an idle daemon has no news
            leave.start()
            try:
                return list(
                    islice(client.subscribe(overview=rng.random() < 0.5), rng.randint(1, 4))
                )
            finally:
                leave.cancel()

    def question(self, rng):
        with kayser.Client(self._daemon, timeout_s=60) as client:
            if not (maps := [live for live in client.maps() if live.legend and live.tiles]):
                return None
            live = rng.choice(maps)
            tile = live.tiles[rng.choice(list(live.tiles))]
            top, left, run = tile.window.top, tile.window.left, live.run
            corners = [(top, left), (top + 6, left), (top, left + 6)]
            questions = [
                AskPixel(run=run, row=top, column=left),
                AskRegion(run=run, polygon=corners),
                AskClusters(run=run),
                AskTree(run=run),
                AskLayer(run=run, kind="band", tiles=[tile.tile], band_cm1=(1600, 1700)),
            ]
            return client.ask(questions[self.visits["question"] % len(questions)])

    def page(self, rng):
        """It draws the map, and is closed while it waits for news."""
        token = {"Authorization": f"Bearer {self._url.fragment}"}
        with closing(HTTPConnection(self._url.netloc, timeout=120)) as connection:

            def fetch(path, body=None):
                connection.request(
                    "POST" if body else "GET", path, body and json.dumps(body), token
                )
                with connection.getresponse() as response:
                    content = response.read()
                    if response.status != 200:
                        raise KayserError(content.decode())
                return gzip.decompress(content)

            fetch("/")
            state = json.loads(fetch("/api/state"))
            if run := state["parts"]["run"]:
                band = {"kind": "band", "band_cm1": [1600, 1700]}
                layer = band if rng.random() < 0.2 else {"kind": "clusters"}
                squares = [{"step": 1, "row": 0, "column": 0}]
                fetch("/api/squares", {"run": run, "layer": layer, "squares": squares})
            connection.request("GET", f"/api/state?after={state['revision']}", headers=token)
            return run

    def _repeat(self, visit, rng):
        while not self._leaving.wait(rng.uniform(0, 2 * _PAUSE_S)):
            try:
                self.visits[visit.__name__] += bool(visit(rng))
            except (KayserError, OSError) as error:
                self.refusals[f"{visit.__name__}: {error}"] += 1
