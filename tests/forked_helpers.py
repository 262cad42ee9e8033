"""The daemon's helper processes, forked from one that has already imported their modules.

They run the same code in a process of their own, but start a second sooner, hundreds of times.
A daemon that is itself a subprocess starts its helpers in the ordinary way.
"""

import multiprocessing
import os
import subprocess
import sys
from importlib import import_module

HELPERS = "kayser.daemon.live.worker", "kayser.daemon.inquiry.process"
_PRELOADED = *HELPERS, "kayser.daemon.inquiry.answers", "kayser.daemon.inquiry.teaching"


def _run(module, environment, briefing):
    os.environ.clear()
    os.environ.update(environment)
    os.setsid()
    sys.stdin = os.fdopen(os.dup(briefing.fileno()))
    import_module(module).main()


class _Forked:
    """As much of `Popen` as the daemon uses."""

    def __init__(self, module):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([*_PRELOADED, "numba.np.arraymath", "numba.np.linalg"])
        theirs, ours = context.Pipe(duplex=False)
        with theirs, ours:
            self._process = context.Process(
                target=_run, args=(module, dict(os.environ), theirs), daemon=True
            )
            self._process.start()
            self.stdin = os.fdopen(os.dup(ours.fileno()), "wb")
        self.pid, self.kill, self.wait = self._process.pid, self._process.kill, self._process.join

    def poll(self):
        return self._process.exitcode


def popen(command, **options):
    return _Forked(command[-1]) if command[-1] in HELPERS else subprocess.Popen(command, **options)
