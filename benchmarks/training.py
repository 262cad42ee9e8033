"""Every method: its training, its report, and its model at work."""

from typing import get_args

from benchmarks.command_line import KAYSER, run
from benchmarks.fields import CUBE_AXIS, bowel_cube
from benchmarks.harness import Harness, median_s
from benchmarks.wide import ms_cell, print_row, pushed_s, timed
from kayser import Image, export
from kayser.analysis import analyze
from kayser.analysis.training import train
from kayser.analysis.training_settings import MethodName
from kayser.simulators.cohorts import QCL_AXIS, measured_cores
from kayser.simulators.slides import ColonTma, TmaLayout


def training(harness: Harness) -> None:
    cores = measured_cores(ColonTma(TmaLayout(4, 6, 600, 400, missing_fraction=0)), QCL_AXIS, 8)
    (folder := harness.scratch / "cohort").mkdir()
    for core in cores:
        export(core.image, folder / f"{core.image.name}.hdr")
    lines = [f"{core.image.name}.hdr,{core.patient},{core.label}" for core in cores]
    (sheet := folder / "cohort.csv").write_text("\n".join(["file,patient,label", *lines]))
    cube, model = bowel_cube(211, 307), folder / "model.kayser"
    export(
        image := Image.from_array(cube, CUBE_AXIS, pixel_size_um=8), header := folder / "odd.hdr"
    )

    print(f"\nSeconds to train on {len(cores)} cores of 50 × 50, and then to classify 211 × 307")
    print_row("", ["train", "its report", "command", "analyze", "command", "live"])
    for method in get_args(MethodName):
        trained, training_s = timed(train, cores, method)
        times_s = [training_s, timed(trained.save_report, folder / f"{method}.html")[1]]
        model.unlink(missing_ok=True)
        times_s += [
            timed(run, KAYSER, "train", sheet, "--method", method, "--out", model)[1],
            median_s(lambda: analyze(image, model=model), 1),
            timed(run, KAYSER, "analyze", header, "--model", model, "--out", folder / "out")[1],
            pushed_s(harness, cube, (106, 103), model=model),
        ]
        print_row(method, [f"{each:.2f}" for each in times_s])
    run(KAYSER, "demo", "--tma", "--headless", "--fast", "--out", folder / "night")
    report_ms = ms_cell(lambda: run(KAYSER, "report", folder / "night"))
    print(f"  The morning report of the demo: {report_ms} ms")
