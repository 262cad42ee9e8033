"""Ten times the pixels, tiles or cores may cost at most twelve times the time."""

from collections.abc import Callable

import numpy as np

from benchmarks.fields import CUBE_AXIS, bowel_cube
from benchmarks.harness import Harness, median_s, verdict
from benchmarks.wide import pushed_s
from kayser import Image
from kayser.analysis import absorbance, analyze
from kayser.analysis.training import train
from kayser.simulators.cohorts import QCL_AXIS, measured_cores
from kayser.simulators.slides import ColonTma, TmaLayout

_LIMIT = 12


def tenfold(harness: Harness) -> None:
    print(f"\nTen times the work; the limit is {_LIMIT} times the time")
    cube = bowel_cube(400, 400)

    def pixels(scale: int) -> float:
        image = Image.from_array(np.tile(cube, (scale, 1, 1)), CUBE_AXIS)
        return median_s(lambda: analyze(image).save(harness.scratch / "pixels"), 3)

    _growth("160,000 pixels, analysed and saved", pixels)
    _growth(
        "1,000 tiles of 4 × 4, live", lambda scale: pushed_s(harness, cube[:: 10 // scale], (4, 4))
    )

    cores = measured_cores(ColonTma(TmaLayout(4, 5, 600, 400, missing_fraction=0)), QCL_AXIS, 12)
    model = train(cores, "lda", settings={"training.folds": 2}).classifier
    side = cores[0].image.shape[0]
    array = np.zeros((4, side + 12, 5, side + 12, QCL_AXIS.size), np.float32)
    for (row, column), core in zip(np.ndindex(4, 5), cores, strict=True):
        array[row, 6:-6, column, 6:-6] = np.nan_to_num(absorbance(core.image))
    array = array.reshape(4 * (side + 12), 5 * (side + 12), -1)

    def classified(scale: int) -> float:
        grid = (1, 1, 1) if scale == 1 else (5, 2, 1)
        image = Image.from_array(np.tile(array, grid), QCL_AXIS, pixel_size_um=12)
        assert len(model.predict(image).cores) == 20 * scale
        return median_s(lambda: analyze(image, model=model).save(harness.scratch / "cores"), 3)

    _growth("20 cores, classified and saved", classified)


def _growth(work: str, seconds: Callable[[int], float]) -> None:
    small_s, large_s = seconds(1), seconds(10)
    growth = large_s / small_s
    times = f"{small_s:.2f} s, then {large_s:.2f} s"
    print(f"  {work}: {times}: {growth:.1f}×, {verdict(growth <= _LIMIT)}", flush=True)
