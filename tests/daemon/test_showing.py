import shutil

import numpy as np
import pytest
from class_support import ARRAY_AXIS, ARRAY_PIXEL_UM, array_cube, scoring_classifier
from inquiry_support import CUBE, WINDOWS, Scan, ask, byte_map, shown_map
from support import AXIS, envi_files, mosaic_files, running, small_scan, stored_labels, write_files

import kayser
from kayser.analysis import absorbance, analyze, load_recipe
from kayser.analysis.views import view_folder
from kayser.daemon.inquiry.subject import Subject
from kayser.daemon.showing.exhibits import exhibits_at
from kayser.daemon.showing.gallery import showing
from kayser.errors import KayserError
from kayser.protocol.messages import State
from kayser.protocol.questions import AskClusters, AskPixel

IMAGE = kayser.Image.from_array(CUBE, AXIS)


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


def ended(client):
    states = (State.FINISHED, State.FAILED)
    return next(
        live
        for live in client.subscribe()
        if live.status.state in states and live.status.message != "Loading"
    )


def needs_analysis(path, method=None, **reading):
    return exhibits_at(path, method, reading)[0].due is not None


@pytest.fixture
def file(tmp_path):
    return write_files(tmp_path / "vendor", envi_files(CUBE, AXIS)) / "cube.hdr"


def test_a_vendors_file_is_analysed_shown_and_questioned_with_nothing_written_beside_it(tmp_path):
    folder = write_files(tmp_path, mosaic_files(CUBE, 32))
    before = contents(folder)
    with showing(folder, load_recipe(clusters=4)) as name, kayser.Client(name, timeout_s=90) as c:
        live = ended(c)
        spectra = c.ask(AskPixel(run=live.run, row=33, column=50))
        with pytest.raises(KayserError, match="shows nothing at row 99"):
            c.ask(AskPixel(run=live.run, row=99, column=0))
    np.testing.assert_array_equal(live.labels, analyze(kayser.open(folder), clusters=4).labels)
    np.testing.assert_array_equal(spectra.curves[0].raw, CUBE[33, 50])
    assert (live.status.name, live.status.tiles_mapped, spectra.provisional) == ("Scan", 6, False)
    assert contents(folder) == before


def test_a_file_that_is_viewed_again_has_the_same_folder_and_results(file, tmp_path):
    first = shown_map(file, load_recipe(clusters=3))
    assert first.run == str(view_folder(kayser.open(file)))
    assert not needs_analysis(file.with_suffix(".img"))
    assert shown_map(file).legend == first.legend
    assert needs_analysis(file, load_recipe(clusters=4))
    assert needs_analysis(file, signal="transmittance")

    moved = file.parent.rename(tmp_path / "moved") / file.name
    again = Subject(shown_map(moved))
    assert again.live.run == first.run
    assert ask(again, AskPixel, row=3, column=50).curves[0].raw == CUBE[3, 50].tolist()
    write_files(moved.parent, envi_files(CUBE[::-1], AXIS))
    assert shown_map(moved).run != first.run


def test_a_finished_run_is_shown_as_its_daemon_left_it_and_is_not_touched(tmp_path):
    scan = Scan(tmp_path, load_recipe("tissue", {"method": "fcm", "maps": ["amide-i"]}, 3))
    scan.push(*WINDOWS[1:])
    published, before = scan.finish().live, contents(tmp_path)
    for path in (tmp_path, tmp_path / "results", tmp_path / "results/maps.h5"):
        shown = shown_map(path)
        for part in ("run", "legend", "tiles", "lookups", "layers", "final"):
            assert getattr(shown, part) == getattr(published, part)
    assert set(shown.layer_units) == {"amide-i", "membership-0", "membership-1", "membership-2"}
    np.testing.assert_array_equal(shown.labels, stored_labels(tmp_path / "results"))

    anew = Subject(shown_map(tmp_path, load_recipe(clusters=6)))
    assert (anew.folder, len(ask(anew, AskClusters).curves)) == (tmp_path, 6)
    assert anew.live.status.notes[0].startswith("Analysed anew for this view.")
    assert len(ask(Subject(shown_map(tmp_path)), AskClusters).curves) == 3
    assert contents(tmp_path) == before


def test_a_scanned_run_gives_its_counts_as_absorbance_and_its_place_on_the_stage(tmp_path):
    with small_scan(2, 2) as (engine, _), running(engine, tmp_path) as scan:
        scan.scan()
    published, shown = scan.follower.seen[-1], shown_map(tmp_path)
    assert shown.status == published.status
    for part in ("origin_um", "per_row_um", "per_column_um"):
        ours, engines = getattr(shown.layout, part), getattr(published.layout, part)
        np.testing.assert_allclose(ours, engines, atol=0.1)
    raw = ask(Subject(shown), AskPixel, row=50, column=17).curves[0].raw
    np.testing.assert_array_equal(raw, absorbance(kayser.open(tmp_path))[50, 17])


def test_an_unfinished_run_is_analysed_as_far_as_it_has_come(tmp_path):
    scan = Scan(tmp_path, load_recipe())
    with scan.run:
        scan.push(*WINDOWS[:2])
        before, subject = contents(tmp_path), Subject(shown_map(tmp_path))
        assert (contents(tmp_path), needs_analysis(tmp_path)) == (before, False)
        np.testing.assert_array_equal(subject.live.labels, analyze(kayser.open(tmp_path)).labels)
        assert subject.live.status.notes[0].startswith("This run has not ended.")
        scan.push(*WINDOWS[2:])
    assert needs_analysis(tmp_path)
    scan.finish()
    assert subject.results_path != tmp_path / "results"
    np.testing.assert_array_equal(byte_map(subject, kind="reasons") >= 0, subject.live.labels == -1)


def test_each_image_of_a_results_folder_is_a_map_of_its_own(tmp_path, monkeypatch):
    cubes = {f"part{number}": CUBE[:, 6 * number :][:, :12] for number in range(10)}
    for name, cube in cubes.items():
        write_files(tmp_path, envi_files(cube, AXIS, name))
    result = analyze([kayser.open(tmp_path / f"{name}.hdr") for name in cubes], clusters=3)
    result.save(tmp_path / "out")
    with showing(tmp_path / "out") as daemon, kayser.Client(daemon, timeout_s=90) as client:
        next(live for live in client.subscribe() if live.status.name == "part9" and live.final)
        shown = {live.status.name: live for live in client.current.values()}
    for maps, (name, cube) in zip(result.regions, cubes.items(), strict=True):
        np.testing.assert_array_equal(shown[name].labels, maps.labels)
        subject = Subject(shown[name])
        assert (subject.folder, subject.region_name) == (tmp_path / "out", name)
        raw = ask(subject, AskPixel, row=30, column=5).curves[0].raw
        np.testing.assert_array_equal(raw, cube[30, 5])

    assert shown_map(tmp_path / "out/maps.h5/part4").tiles == shown["part4"].tiles
    monkeypatch.setattr("kayser.daemon.showing.exhibits.MAX_IMAGES", 9)
    for path, cause in (("out", "too many images"), ("out/maps.h5/part", "no image part")):
        with pytest.raises(KayserError, match=f"{cause}.* Name one, as in .*part0"):
            shown_map(tmp_path / path)


def test_results_whose_measurement_has_gone_still_show_their_maps(tmp_path):
    files = mosaic_files(CUBE, 32)
    del files["Scan_0000_0000.dmd"]
    result = analyze(kayser.open(write_files(tmp_path / "vendor", files)))
    result.save(tmp_path / "out")
    shutil.rmtree(tmp_path / "vendor")
    subject = Subject(shown_map(tmp_path / "out"))
    assert (result.labels == -2).any()
    np.testing.assert_array_equal(subject.live.labels, result.labels)
    assert not subject.live.status.failed
    assert subject.live.status.notes[0].startswith("Spectra cannot be shown.")
    np.testing.assert_array_equal(byte_map(subject, kind="reasons").clip(0), result.reasons)
    means = [curve.raw for curve in ask(subject, AskClusters).curves]
    np.testing.assert_array_equal(means, result.mean_spectra)
    with pytest.raises(KayserError, match="no longer there"):
        ask(subject, AskPixel, row=3, column=3)


def test_stored_classes_come_with_their_cores_and_scores(tmp_path):
    image = kayser.Image.from_array(array_cube(), ARRAY_AXIS, pixel_size_um=ARRAY_PIXEL_UM)
    (result := analyze(image, model=scoring_classifier())).save(tmp_path)
    live, expected = shown_map(tmp_path), result.classified
    np.testing.assert_array_equal(live.classes, expected.classes)
    np.testing.assert_allclose(live.layer("score"), expected.scores.clip(0, 10), atol=0.02)
    np.testing.assert_allclose(live.layer("confidence"), expected.confidence, atol=0.002)
    summary = live.class_summary
    assert (summary.names, summary.pixels) == (expected.classifier.classes, expected.pixels)
    assert (summary.cores, len(summary.cores)) == (expected.cores, 12)


def test_an_analysis_that_fails_says_why_in_its_status(tmp_path):
    write_files(tmp_path, envi_files(np.full((4, 6, AXIS.size), 0.01), AXIS))
    with showing(tmp_path / "cube.hdr") as name, kayser.Client(name, timeout_s=90) as client:
        live = ended(client)
    assert live.status.state is State.FAILED
    assert "rejected every pixel" in live.status.message
    with pytest.raises(KayserError, match="has not been analysed"):
        ask(Subject(live), AskClusters)


def test_what_cannot_be_shown_is_refused_before_a_daemon_starts(file, tmp_path, home):
    analyze(IMAGE).save(results := tmp_path / "out")
    shutil.copytree(results, tmp_path / "torn", ignore=shutil.ignore_patterns("summary.json"))
    narrow = write_files(tmp_path / "narrow", envi_files(CUBE[..., :50], AXIS[:50]))
    for path, options, cause in [
        (tmp_path / "nothing", {}, "does not exist"),
        (narrow, {}, "does not suit data"),
        (tmp_path / "torn", {}, "not whole"),
        (results, {"method": load_recipe()}, "shown as they are"),
        (results, {"signal": "percent"}, "shown as they are"),
    ]:
        with pytest.raises(KayserError, match=cause), showing(path, **options):
            pass
    assert not (home / "keys").exists()
