import argparse
import os
import platform
import tempfile
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks import (
    accuracy,
    classifiers,
    cluster,
    cnn,
    command_line,
    daemon,
    exports,
    files,
    fuzzy,
    hierarchy,
    identities,
    interferograms,
    large,
    machine,
    mie,
    night,
    pipeline,
    pls,
    recipes,
    scaling,
    steps,
    subscribers,
    sustained,
    svm,
    training,
    viewer,
)
from benchmarks.harness import Harness
from kayser.analysis.compute.threads import thread_count

SUITES = {
    "limits": machine.limits,
    "label": pipeline.label,
    "analyze": pipeline.analyze_field,
    "interferograms": interferograms.transform,
    "filtering": steps.filtering,
    "rubber-band": steps.rubber_band,
    "emsc": steps.emsc,
    "me-emsc": mie.correct,
    "ward": hierarchy.ward,
    "hybrid": hierarchy.hybrid,
    "fuzzy": fuzzy.fuzzy,
    "svm": svm.classify,
    "cnn": cnn.study_cnn,
    "pls": pls.leave_one_group_out,
    "classifiers": classifiers.field_times,
    "section": command_line.section,
    "mosaic": command_line.mosaic,
    "daemon": daemon.latency,
    "sustained": sustained.full_tilt,
    "scaling": scaling.tenfold,
    "recipes": recipes.recipes,
    "files": files.files,
    "training": training.training,
    "subscribers": subscribers.subscribers,
    "viewer": viewer.slide,
    "tables": accuracy.tables,
    "colon": accuracy.colon,
    "identities": identities.identities,
    "exports": exports.read_back,
    "large": large.ten_times_the_cap,
    "cluster": cluster.throughput,
    "line-night": night.line_scan,
    "qcl-night": night.selected_lines,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time Kayser beside its peers.")
    parser.add_argument("--peers", required=True, help="the Python that has the peers installed")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]}; --help lists them")
    kernels = {library.get("architecture", "?") for library in threadpool_info()}
    print(f"{platform.machine()}, {thread_count()} threads, BLAS kernel {', '.join(kernels)}")
    Path("build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir="build") as scratch:  # a real disk, which /tmp may not be
        os.environ["KAYSER_HOME"] = str(Path(scratch, "home").absolute())
        agreed = [_run(name, arguments.peers, scratch) for name in arguments.suites or SUITES]
    raise SystemExit(0 if all(agreed) else 1)


def _run(suite: str, peer_python: str, parent: str) -> bool:
    """In an empty folder, so that no suite meets another's run or fills its disk."""
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        SUITES[suite](harness := Harness(peer_python, Path(scratch)))
    return harness.all_agree


if __name__ == "__main__":  # a spawned process imports this too
    main()
