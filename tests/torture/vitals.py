"""What a daemon's processes hold and spend as its work goes on."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

_HELPERS = {"analysis": "live.worker", "inquiry": "inquiry.process"}


class Sample(NamedTuple):
    done: int
    threads: int
    descriptors: int
    memory_bytes: int
    cpu_s: float


class Vitals:
    def __init__(self, daemon, viewer):
        self._daemon, self._viewer, self._samples = daemon, viewer, defaultdict(list)

    def note(self, done, helpers=tuple(_HELPERS)):
        ids = {"daemon": self._daemon.pid, "viewer": self._viewer.pid}
        ids |= {name: pid for name in helpers for pid in self._daemon.family(_HELPERS[name])}
        for name, pid in ids.items():
            with suppress(psutil.Error, OSError, IndexError):
                process, status = psutil.Process(pid), Path(f"/proc/{pid}/status").read_text()
                own_bytes = 1024 * int(status.split("RssAnon:")[1].split()[0])
                counts = process.num_threads(), process.num_fds()
                cpu_s = sum(process.cpu_times()[:2])
                self._samples[name].append(Sample(done, *counts, own_bytes, cpu_s))

    def assert_steady(self, record_property, unit, bytes_each, slack_bytes, spare=4):
        """The least in the last quarter of the work, against that in the second.

        `spare` threads and descriptors are for pools, and for visitors that never all left at once.
        """
        assert self._samples.keys() >= {"daemon", "viewer"}
        for name, samples in self._samples.items():
            _, early, _, late = np.array_split(np.array(samples), 4)
            before, after = Sample(*early.min(axis=0)), Sample(*late.min(axis=0))
            more, grown = after.done - before.done, after.memory_bytes - before.memory_bytes
            cpu_ms = [
                1e3 * np.ptp(part[:, 4]) / max(1, np.ptp(part[:, 0])) for part in (early, late)
            ]
            figures = (
                f"from {unit} {before.done:.0f} to {after.done:.0f}: "
                f"threads {before.threads:.0f} → {after.threads:.0f}, "
                f"descriptors {before.descriptors:.0f} → {after.descriptors:.0f}, "
                f"MB {before.memory_bytes / 1e6:.1f} → {after.memory_bytes / 1e6:.1f}, "
                f"CPU ms a {unit} {cpu_ms[0]:.0f} → {cpu_ms[1]:.0f}"
            )
            record_property(name, figures)
            assert after.threads <= before.threads + spare, f"{name} {figures}"
            assert after.descriptors <= before.descriptors + spare, f"{name} {figures}"
            assert grown <= bytes_each * more + slack_bytes, f"{name} {figures}"
