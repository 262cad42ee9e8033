"""From the viewer's requests to the labels that training gets."""

import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import PIL.Image
import pytest
from click.testing import CliRunner
from inquiry_support import shown_map
from support import AXIS, envi_files, running, small_scan, write_files
from teaching_support import (
    AREAS,
    FULL_WIDTH,
    PLACES,
    ROWS,
    ZOOM,
    annotated,
    box,
    landmarks,
    photograph,
    qupath,
    section,
    section_file,
    trained_on,
)

import kayser
from kayser import KayserError
from kayser.analysis import analyze, load_recipe
from kayser.analysis.training import read_labelled
from kayser.cli.main import commands
from kayser.daemon.inquiry.dispatch import answer
from kayser.daemon.inquiry.subject import Subject
from kayser.daemon.inquiry.trees import leaves_of
from kayser.daemon.live.pipeline import Pipeline
from kayser.daemon.watching.watch import Watch
from kayser.drivers.folder import WatchSettings
from kayser.protocol import teaching as wire
from kayser.protocol.messages import State
from kayser.protocol.questions import AskTree
from kayser.protocol.service import new_id


class Teacher:
    def __init__(self, live):
        self.live, self.subject = live, Subject(live)

    def ask(self, kind=wire.AskTeaching, **fields):
        reply = answer(kind(run=self.live.run, **fields), self.subject)
        return msgspec.msgpack.decode(msgspec.msgpack.encode(reply), type=type(reply))

    def do(self, kind, **fields):
        return self.ask(kind, **{"id": new_id()} | fields).revision

    def name(self, names, **fields):
        pixels = tuple(cluster.pixels for cluster in self.live.legend)
        return self.do(wire.NameClusters, names=list(names.items()), **{"pixels": pixels} | fields)

    def undo(self, redo=False):
        self.do(wire.Undo, revision=self.ask().revision, redo=redo)

    def annotate(self, places=PLACES, crop=None, geojson=None):
        number = self.do(wire.AddPhotograph, file=photograph())
        self.do(wire.PlaceLandmarks, photograph=number, landmarks=landmarks(places))
        number = self.do(wire.AddAnnotations, photograph=number, file=geojson or qupath(**AREAS))
        if crop:
            self.do(wire.ScaleAnnotations, annotations=number, crop=wire.Crop(**crop))


def named(labels, names):
    return np.array([[names.get(label, "") for label in row] for row in labels.tolist()], object)


def train(*words, status=0):
    line = ["train", *map(str, words), "--method", "lda", "--set", "samples=500", "--folds", "2"]
    outcome = CliRunner().invoke(commands, [*line, "--out", "m.kayser"], catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return section_file(tmp_path / "vendor")


@pytest.fixture
def teacher(file):
    return Teacher(shown_map(file))


def test_a_viewed_file_is_trained_on_and_nothing_is_written_beside_it(file, teacher):
    teacher.name({0: "stroma", 2: " Stroma", 3: "tumour"})
    teacher.do(wire.LabelRegion, name="TUMOUR", polygon=box(10, 20, 15, 40))
    expected = named(teacher.live.labels, {0: "stroma", 2: "stroma", 3: "tumour"})
    expected[10:15, 20:40] = "tumour"
    np.testing.assert_array_equal(trained_on(file), expected)
    taught, tissue = Teacher(shown_map(file)).ask(), teacher.live.labels >= 0
    counts = {name: (expected[tissue] == name).sum() for name in ("stroma", "tumour")}
    assert {each.name: each.pixels for each in taught.classes} == counts
    shown = teacher.ask(wire.AskLabels, colours={"tumour": "#ff0000"})
    red = np.asarray(PIL.Image.open(io.BytesIO(shown.png)))[..., 0] == 255
    np.testing.assert_array_equal(red, tissue & (expected == "tumour"))
    assert taught.data == str(file)
    assert json.loads(train(taught.data, "--json").stdout)["balanced_accuracy"] > 0.7
    assert sorted(path.name for path in file.parent.iterdir()) == ["section.hdr", "section.img"]


def test_teaching_past_a_limit_is_refused_and_what_was_taught_stays(teacher, monkeypatch):
    for limit in ("MAX_CLASSES", "MAX_SHAPES", "MAX_REGIONS"):
        monkeypatch.setattr(f"kayser.daemon.inquiry.teaching_commands.{limit}", 1)
    teacher.name({0: "stroma"})
    with pytest.raises(KayserError, match="limit is 1 classes"):
        teacher.name({1: "tumour"})
    with pytest.raises(KayserError, match="2 shapes, and the limit is 1"):
        teacher.annotate()
    teacher.do(wire.LabelRegion, name="stroma", polygon=box(10, 20, 15, 40))
    with pytest.raises(KayserError, match="limit is 1 regions"):
        teacher.do(wire.LabelRegion, name="stroma", polygon=box(20, 20, 25, 40))
    assert ([each.name for each in teacher.ask().classes], len(teacher.ask().regions)) == (
        ["stroma"],
        1,
    )


def test_names_stay_with_their_pixels_through_a_scan_and_its_final_pass(tmp_path):
    with small_scan() as (engine, _), running(engine, tmp_path / "run", clusters=4) as scan:
        scan.scan()
        final = scan.follower.wait_for(lambda live: live.final)
    early = next(live for live in scan.follower.seen if len(live.legend) == 4 and live.lookups)
    kept = dict(list(early.tiles.items())[:2])
    early = replace(
        early, tiles=kept, status=msgspec.structs.replace(early.status, state=State.SCANNING)
    )
    cluster = int(np.bincount(early.labels[early.labels >= 0]).argmax())
    Teacher(early).name({cluster: "mucosa"})
    assert Teacher(early).ask().clusters[cluster] == wire.ClusterName("mucosa", 1, True)
    np.testing.assert_array_equal(trained_on(tmp_path / "run") == "mucosa", early.labels == cluster)

    heir = int(np.bincount(final.labels[(early.labels == cluster) & (final.labels >= 0)]).argmax())
    shown = Teacher(final).ask().clusters[heir]
    assert (shown.name, shown.confirmed) == ("mucosa", False)
    assert shown.share == pytest.approx((early.labels == cluster)[final.labels == heir].mean())
    Teacher(final).name({heir: "mucosa"})
    assert Teacher(final).ask().clusters[heir].confirmed
    seen = (early.labels == cluster) | (final.labels == heir)
    np.testing.assert_array_equal(trained_on(tmp_path / "run") == "mucosa", seen)


def test_a_map_that_is_not_the_one_seen_is_not_named(teacher):
    with pytest.raises(KayserError, match="map changed just then"):
        teacher.name({0: "a"}, pixels=[each.pixels for each in reversed(teacher.live.legend)])
    with pytest.raises(KayserError, match="no cluster 40"):
        teacher.name({40: "a"})
    assert teacher.ask().revision == 0


def test_a_map_that_the_final_pass_is_renumbering_is_not_named(teacher, tmp_path):
    (tmp_path / "run.json").touch()
    status = msgspec.structs.replace(teacher.live.status, state=State.FINISHING)
    finishing = replace(teacher.live, run=str(tmp_path), status=status)
    with pytest.raises(KayserError, match="map changed just then"):
        Teacher(replace(finishing, legend=finishing.legend[::-1])).name({0: "a"})
    assert Teacher(finishing).name({0: "a"}) == 1


def test_a_viewers_own_k(file, teacher):
    tree = teacher.ask(AskTree)
    labels = [int(leaf == np.argmax(tree.pixels)) for leaf in range(len(tree.pixels))]
    cut = wire.Cut(tree=tree.version, labels=labels)
    teacher.name({1: "crypt"}, cut=cut)
    leaf = leaves_of(teacher.subject, tree.version) == np.argmax(tree.pixels)
    np.testing.assert_array_equal(trained_on(file) == "crypt", leaf)
    assert [each.name for each in teacher.ask(cut=cut).clusters] == ["", "crypt"]
    for own, shown in enumerate(teacher.ask().clusters):
        assert bool(shown.name) == (leaf[teacher.live.labels == own].mean() > 0.5)
    with pytest.raises(KayserError):
        teacher.name({1: "crypt"}, cut=wire.Cut(tree="outdated", labels=labels))


def test_a_new_analysis_keeps_the_pixels_and_another_image_does_not_get_them(file, tmp_path):
    analyze(kayser.open(file), clusters=3).save(results := tmp_path / "results")
    (before := Teacher(shown_map(results))).name({1: "muscle"})
    analyze(kayser.open(file), clusters=7).save(results)
    assert Teacher(shown_map(results)).ask().data == str(results)
    np.testing.assert_array_equal(trained_on(results) == "muscle", before.live.labels == 1)
    for other in (section(seed=0)[0][::-1], section(seed=1)[0]):
        write_files(file.parent, envi_files(other, AXIS, "section"))
        analyze(kayser.open(file), clusters=3).save(results)
        assert not Teacher(shown_map(results)).ask().classes
        with pytest.raises(KayserError, match="Nothing was taught on the images"):
            read_labelled([results])


def test_a_file_that_is_viewed_turned_is_trained_on_turned(file):
    (turned := Teacher(shown_map(file, transpose=True))).name({1: "muscle"})
    found = trained_on(Path(turned.ask().data))
    np.testing.assert_array_equal(found == "muscle", turned.live.labels == 1)
    with pytest.raises(KayserError, match="has no labels"):
        trained_on(file)


def test_a_slide_that_overwrites_a_watched_file_does_not_get_its_names(file, tmp_path):
    def watched():
        with Pipeline(load_recipe()) as pipeline:
            watch = Watch(file.parent, tmp_path / "runs", pipeline, WatchSettings(0.05))
            watch.run(until_idle_s=0)
        watch.release()
        (run,) = tmp_path.glob("runs/*/run.json")
        return run.parent

    Teacher(shown_map(run := watched())).name({1: "muscle"})
    section_file(file.parent, seed=1)
    assert not Teacher(shown_map(watched())).ask().classes
    assert (run / "teaching-earlier/steps.jsonl").exists()


def test_undo_and_redo_only_add_to_the_ledger(file, teacher, home):
    teacher.name({0: "a"})
    region = teacher.do(wire.LabelRegion, name="b", polygon=box(0, 0, 30, 30))
    history = [None, None, trained_on(file)]
    for kind, fields in [
        (wire.RelabelRegion, {"region": region, "name": "c"}),
        (wire.RenameClass, {"old": "a", "name": "C"}),
        (wire.Remove, {"number": region}),
    ]:
        teacher.do(kind, **fields)
        history.append(trained_on(file))
    assert set(history[4].ravel()) == {"", "c"}
    written = (ledger := next(home.rglob("steps.jsonl"))).read_bytes()
    for earlier in history[-2:1:-1]:
        teacher.undo()
        np.testing.assert_array_equal(trained_on(file), earlier)
    teacher.undo(redo=True)
    np.testing.assert_array_equal(trained_on(file), history[3])
    assert (teacher.ask().undo, teacher.ask().redo) == ("labelling a region c", "renaming a")
    assert ledger.read_bytes().startswith(written)
    with pytest.raises(KayserError, match="another viewer"):
        teacher.do(wire.Undo, revision=2)
    teacher.do(wire.RenameClass, old="c", name="")
    assert not teacher.ask().regions
    with pytest.raises(KayserError, match="nothing to redo"):
        teacher.undo(redo=True)


def test_a_repeat_and_a_question_that_has_no_news(teacher):
    stamp = teacher.ask().stamp
    assert teacher.ask(unless=stamp) == wire.Unchanged()
    for _ in range(2):
        teacher.do(wire.LabelRegion, id="once", name="a", polygon=box(0, 0, 9, 9))
    assert len(teacher.ask(unless=stamp).regions) == 1


def test_regions_that_could_label_nothing(teacher):
    for name, polygon, cause in [
        (" \u200b", box(0, 0, 9, 9), "needs a class"),
        ("a", box(-9, -9, 0, 0), "holds no pixel"),
        ("a", box(0, 0, 9, np.nan), "must be rows and columns"),
    ]:
        with pytest.raises(KayserError, match=cause):
            teacher.do(wire.LabelRegion, name=name, polygon=polygon)


def test_damage_is_told_and_a_torn_line_is_not(file, teacher, home):
    teacher.name({0: "a"})
    written = (ledger := next(home.rglob("steps.jsonl"))).read_bytes()
    ledger.write_bytes(written + b'{"entry":"reg')
    assert teacher.ask().revision == 1
    ledger.write_bytes(written + b'{"entry":"new","version":2}\n')
    with pytest.raises(KayserError, match=r"version 2, .* Upgrade"):
        trained_on(file)
    ledger.write_bytes(written)
    next(ledger.parent.glob("*.npz")).write_bytes(b"PK")
    with pytest.raises(KayserError, match="missing, or does not match"):
        trained_on(file)


def test_annotations_of_a_larger_picture_come_through_a_mirrored_photograph(file, teacher, home):
    teacher.annotate(crop={"width": FULL_WIDTH})
    fit = teacher.ask().photograph.fit
    assert (fit.mirrored, round(fit.turn_degrees), round(fit.residual)) == (True, 90, 0)
    np.testing.assert_array_equal(trained_on(file), annotated())
    assert [each.name for each in teacher.ask(wire.AskOutlines).outlines] == list(AREAS)
    assert PIL.Image.open(io.BytesIO(teacher.ask(wire.AskPhotograph).jpeg)).size == (480, 640)
    assert not any(b"Patient Q" in path.read_bytes() for path in home.rglob("*.json*"))

    teacher.do(wire.RenameClass, old="Tumor", name="tumour")
    teacher.do(wire.LabelRegion, name="stroma", polygon=box(20, 40, 22, 60))
    expected = np.where(annotated() == "Tumor", "tumour", annotated())
    expected[20:22, 40:60] = "Stroma"
    np.testing.assert_array_equal(trained_on(file), expected)


def test_a_photograph_that_was_cut_from_the_annotated_picture(file, teacher):
    crop = {"width": FULL_WIDTH, "left": 9000, "top": 500}
    teacher.annotate(crop=crop, geojson=qupath(shift=(9000, 500), **AREAS))
    np.testing.assert_array_equal(trained_on(file), annotated())


@pytest.mark.parametrize(
    ("places", "width", "cause"),
    [
        ([], FULL_WIDTH, "not registered. It takes 4 landmarks"),
        (PLACES[:3], FULL_WIDTH, "not registered. It takes 4 landmarks"),
        (PLACES, None, "scale is not known"),
        (PLACES, ROWS * ZOOM, "beyond a picture of 480 × 640"),
        (box(2, 2, 5, 5), FULL_WIDTH, "so far from the landmarks"),
    ],
)
def test_train_refuses_annotations_that_are_not_placed(file, teacher, places, width, cause):
    teacher.name({0: "a", 1: "b"})
    teacher.annotate(places, width and {"width": width})
    assert cause in teacher.ask().problem
    assert cause in " ".join(train(file, status=2).output.split())
    assert not file.parent.with_name("m.kayser").exists()
    teacher.do(wire.Remove, number=teacher.ask().annotations.number)
    assert set(trained_on(file).ravel()) == {"", "a", "b"}


def test_geojson_on_the_command_line_is_never_taken_for_the_images_own(file, teacher, tmp_path):
    """It was drawn on a thumbnail, so that it would fit on the image, and mislabel it."""
    (drawn := tmp_path / "he.geojson").write_bytes(qupath(zoom=0.05, **AREAS))
    teacher.do(wire.AddPhotograph, file=photograph())
    with pytest.raises(KayserError, match="is not registered with it"):
        trained_on(file, annotations=drawn)
    teacher.annotate(PLACES[:2], {"width": 24}, drawn.read_bytes())
    with pytest.raises(KayserError, match="photograph is not registered"):
        trained_on(file, annotations=drawn)
    teacher.annotate(PLACES, {"width": 24}, drawn.read_bytes())
    teacher.name({0: "left out"})
    np.testing.assert_array_equal(trained_on(file, annotations=drawn), annotated())


def test_a_cohort_sheet_of_taught_files_that_have_moved(file, teacher, tmp_path):
    second = Teacher(shown_map(section_file(tmp_path / "second", seed=1)))
    teacher.name({0: "stroma", 1: "tumour"})
    (sheet := tmp_path / "cohort.csv").write_text(
        "file,patient\nmoved/section.hdr,P1\nsecond/section.hdr,P2"
    )
    shutil.move(file.parent, tmp_path / "moved")
    with pytest.raises(KayserError, match=r"Line 3 .* teach it in `kayser view`"):
        read_labelled([sheet])
    second.name({2: "Tumour"})
    found = {each.patient: each.annotations(each.image) for each in read_labelled([sheet])}
    assert (found["P1"].names, found["P2"].names) == (("stroma", "tumour"), ("tumour",))
    np.testing.assert_array_equal(found["P2"].labels == 0, second.live.labels == 2)
