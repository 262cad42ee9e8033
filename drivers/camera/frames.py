"""Which of a camera's frames can be believed: after a change of light, and in a mirror's sweep."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from kayser.drivers.devices import Camera, CameraFrame
from kayser.errors import ConfigError, DeviceError

FROZEN_S = 3.0  # several shutter corrections long
MAX_REPEATS = 5000  # in case the camera's clock is frozen too
MAX_DROPPED_SWEEPS = 16  # in a row
MAX_COADDS = 65_535  # whose sum fits 32 bits
_JITTER = 0.5  # of the time from trigger to trigger

_LOST = "frames were lost or incomplete. Check the camera's cable and the receive buffers"
_REPEATED = "frames were repeated. Check that the detector is cold and not saturated"
_UNEVEN = "the triggers came unevenly. Check the trigger's cable and level"
_LONG = "the mirror's sweeps were longer than that. Check `points`, and that triggers pause"
_SHORT = "a sweep had {} frames. Check `points`, and that the camera keeps up with the triggers"


@dataclass(frozen=True)
class FreshFrames:
    """Frames of a free-running microbolometer that show the light as it is now.

    The camera must have been started. A frame is exposed wholly after the call, and follows
    ``settle_frames`` others that were. After a shutter correction, twice as many are dropped.
    """

    camera: Camera
    settle_frames: int

    def take(self) -> NDArray[np.uint16]:
        return next(self._settled())

    def mean(self, count: int) -> NDArray[np.float32]:
        total = np.zeros(self.camera.shape, np.uint32)
        for values in islice(self._settled(), _checked(count)):
            total += values
        return np.divide(total, count, dtype=np.float32)

    def _settled(self) -> Iterator[NDArray[np.uint16]]:
        self.camera.flush()
        # The first frame may have begun before the call, so it serves only to reveal a repeat.
        previous = self.camera.next_frame()
        since_s, live, repeats = previous.time_s, 0, 0
        while True:
            frame = self.camera.next_frame()
            if frame.number == previous.number or (
                self.camera.noisy and np.array_equal(frame.values, previous.values)
            ):
                # From the shutter to the scene is a far larger step than from band to band.
                live, repeats = -self.settle_frames, repeats + 1
                if frame.time_s - since_s > FROZEN_S or repeats > MAX_REPEATS:
                    raise DeviceError(
                        "The camera keeps repeating one image. Its shutter may be stuck, or every "
                        "pixel saturated. Dim the light, or turn the camera off and on."
                    )
            elif (live := live + 1) > self.settle_frames:
                since_s, repeats = frame.time_s, 0
                yield frame.values
            previous = frame


def coadded_interferograms(
    camera: Camera, points: int, coadds: int, on_sweep: Callable[[], None] = lambda: None
) -> NDArray[np.float32]:
    """The mean of whole sweeps that began after this call, as points × rows × columns.

    The camera must have been started, triggered. A sweep is ``points`` frames between two pauses.
    One lost frame would shift every later point, so a sweep with any flaw is dropped whole.
    """
    total = np.zeros((points, *camera.shape), np.uint32)
    first = None
    for sweep in islice(_whole_sweeps(camera, points), _checked(coadds)):
        on_sweep()
        total += sweep
        fringes = _fringes(sweep)
        first = fringes if first is None else first
        # Only a clear case counts: a symmetric sweep is the same either way, and noise is neither.
        likeness = first @ fringes[::-1]
        if likeness > 0.5 and likeness > 1.1 * (first @ fringes):
            raise DeviceError(
                "The camera is triggered in both directions of the mirror, and such sweeps "
                "cannot be averaged. Gate the trigger to one direction."
            )
    return np.divide(total, coadds, dtype=np.float32)


def _fringes(sweep: NDArray[np.uint16]) -> NDArray[np.float64]:
    """A sweep's shape, from a few of its pixels, as a unit vector."""
    pixels = sweep.reshape(len(sweep), -1)
    signal = pixels[:, :: max(1, pixels.shape[1] // 61)].mean(axis=1)
    signal -= signal.mean()
    return np.asarray(signal / (np.linalg.norm(signal) or 1))


def _whole_sweeps(camera: Camera, points: int) -> Iterator[NDArray[np.uint16]]:
    camera.flush()
    frames: list[CameraFrame] = []
    before_pause: CameraFrame | None = None  # None until a pause shows where a sweep begins
    flaws: Counter[str] = Counter()
    while flaws.total() <= MAX_DROPPED_SWEEPS * points:
        # One frame more than a sweep shows the pause that ends it.
        frames += [camera.next_frame() for _ in range(points + 1 - len(frames))]
        steps = np.diff([frame.number for frame in frames])
        gaps_s = np.diff([frame.time_s for frame in frames])
        period_s = np.median(gaps_s)
        spare_s = gaps_s - steps * period_s
        pauses = np.flatnonzero(spare_s > _JITTER * period_s)
        length = int(pauses[0]) + 1 if pauses.size else points
        inside = slice(length - 1)

        flaw = None
        if (steps[inside] == 0).any():
            flaw = _REPEATED
        elif (steps[inside] != 1).any() or (length < points and steps[length - 1] != 1):
            flaw = _LOST
        elif not pauses.size or before_pause is None:
            flaw = _LONG
        elif length < points:
            flaw = _SHORT.format(length)
        elif (spare_s[inside] < -_JITTER * period_s).any():
            flaw = _UNEVEN
        else:
            values = np.array([frame.values for frame in (before_pause, *frames[:points])])
            if camera.noisy and (values[1:] == values[:-1]).all(axis=(1, 2)).any():
                flaw = _REPEATED
            else:
                flaws.clear()
                yield values[1:]
        if flaw:
            flaws[flaw] += length
        before_pause = frames[length - 1] if pauses.size else None
        del frames[:length]
    raise DeviceError(
        f"The camera gave no whole sweep of {points} frames in {MAX_DROPPED_SWEEPS} tries: "
        f"{flaws.most_common(1)[0][0]}."
    )


def _checked(count: int) -> int:
    if not 1 <= count <= MAX_COADDS:
        raise ConfigError(f"Kayser averages 1 to {MAX_COADDS:,} frames or sweeps, not {count}.")
    return count
