"""`kayser`, with a camera that looks at the optical bench of the test that started it.

A stand-in camera lives in the process that drives it, as a vendor's library would. The stage, the
laser and the slide stay in the test, so that they outlive a kill as real ones do. A job's
waits for the purge are skipped.
"""

import sys
import time
from multiprocessing.connection import Client

from kayser.cli.main import main
from kayser.daemon.night.host import Clock
from kayser.simulators import camera
from kayser.simulators.optics import BOLOMETER_FULL_SCALE

if __name__ == "__main__":
    skipped_s = []

    def skip(self, duration_s, control):
        skipped_s.append(duration_s)
        time.sleep(0.002)  # or a week's patience with a full disk would be over at once

    Clock.wait = skip
    Clock.elapsed_s = lambda self: time.monotonic() + sum(skipped_s)
    with Client(("127.0.0.1", int(sys.argv.pop(1)))) as bench:

        def look():
            bench.send(None)
            return bench.recv()

        name, shape = bench.recv()
        with camera.stand_in(
            look,
            shape=shape,
            full_scale=BOLOMETER_FULL_SCALE,
            frame_rate_hz=60,
            time_scale=0,
            name=name,
        ):
            main()
