import errno
import json
import os

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kayser
from kayser.analysis import absorbance
from kayser.errors import DamageError, FormatError, NewerVersionError, RunFolderError
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import Event, journal_of
from kayser.files.runs.records import Closed, TileSetAside, now
from kayser.files.runs.tile_file import Frames, Role, TileHeader
from kayser.files.runs.verify import verify
from kayser.files.runs.writer import RunWriter
from kayser.image import Region
from kayser.tile import Signal, Window

DESCENDING = np.array([1020.0, 1010.0, 1000.0])
FRAMES = np.random.default_rng(0).random((3, 2, 4), np.float32)


def header(left):
    window = Window(0, left, 2, 4)
    return TileHeader(
        role=Role.SAMPLE, signal=Signal.ABSORBANCE, region="r", window=window, started=now()
    )


@pytest.fixture
def run(tmp_path):
    with RunWriter(tmp_path / "run", "a test") as writer:
        writer.declare(Region("r", 2, 12, Signal.ABSORBANCE, (1000, 1010, 1020)))
        for left in (0, 4):
            writer.commit(header(left), Frames(FRAMES + left, np.float32, DESCENDING))
        yield writer


def test_a_tile_is_plain_hdf5_holding_the_signal_as_measured(run):
    with h5py.File(run.path / "tiles/000001.h5") as file:
        np.testing.assert_array_equal(file["signal"], FRAMES)
        np.testing.assert_array_equal(file["wavenumber"], DESCENDING)
        assert json.loads(file.attrs["header"])["role"] == "sample"


def test_a_run_opens_as_an_image_with_its_gaps(run):
    cube, tile = absorbance(kayser.open(run.path)), FRAMES[::-1].transpose(1, 2, 0)
    np.testing.assert_array_equal(cube, np.hstack([tile, tile + 4, tile * np.nan]))


def test_a_later_attempt_supersedes_and_deletes_nothing(run):
    number = run.commit(header(0), Frames(FRAMES + 9, np.float32, DESCENDING))
    again = RunFolder(run.path)
    assert (again.usable_tiles(), again.headers[number].attempt) == ([2, 3], 2)
    assert absorbance(again.image())[0, 0, 0] == FRAMES[-1, 0, 0] + 9
    assert verify(run.path).tiles == 3


def failing_camera():
    yield FRAMES[0]
    raise TimeoutError


@pytest.mark.parametrize(
    "frames",
    [lambda: FRAMES[:2], lambda: [*FRAMES, FRAMES[0]], lambda: FRAMES[:, :1], failing_camera],
    ids=["too few", "too many", "wrong shape", "camera fails"],
)
def test_a_tile_without_all_its_frames_leaves_no_file(run, frames):
    with pytest.raises((RunFolderError, TimeoutError)):
        run.commit(header(8), Frames(frames(), np.float32, DESCENDING))
    assert sorted(os.listdir(run.path / "tiles")) == ["000001.h5", "000002.h5"]  # noqa: PTH208


def test_a_full_disk_names_the_tile_and_leaves_no_file(run, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"000003\.h5"):
        run.commit(header(8), Frames(FRAMES, np.float32, DESCENDING))
    assert len(list((run.path / "tiles").iterdir())) == 2


@given(place=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7))
def test_any_flipped_bit_is_found_and_never_analysed(run, place, bit):
    path = run.path / "tiles/000002.h5"
    image, intact = kayser.open(run.path), path.read_bytes()
    damaged = bytearray(intact)
    damaged[int(place * len(intact))] ^= 1 << bit
    path.write_bytes(damaged)
    try:
        (problem,) = verify(run.path).problems
        assert "000002.h5" in problem
        with pytest.raises(FormatError, match="checksum"):
            absorbance(image)
    finally:
        path.write_bytes(intact)


@pytest.mark.parametrize("lost", ["000001.h5", "000002.h5"])
def test_a_lost_tile_is_found(run, lost):
    run.record(Closed("complete", run.last_tile))
    (run.path / "tiles" / lost).unlink()
    (problem,) = verify(run.path).problems
    assert f"{lost} is missing" in problem


def test_the_last_tile_of_an_unfinished_run_is_missed_and_its_number_stays_taken(run):
    run.release()
    run.store.path(2).unlink()
    (problem,) = verify(run.path).problems
    assert "000002.h5 is missing" in problem
    with RunWriter(run.path, "a test") as resumed:
        assert resumed.commit(header(4), Frames(FRAMES, np.float32, DESCENDING)) == 3


def test_a_lost_tile_is_noted_in_the_map(run):
    run.record(Closed("complete", run.last_tile))
    (run.path / "tiles/000002.h5").unlink()
    assert "000002.h5 is missing" in kayser.open(run.path).region.notes[-1]


def test_a_damaged_header_displaces_no_other_tile(run):
    run.commit(header(0), Frames(FRAMES, np.float32, DESCENDING))
    path = run.path / "tiles/000003.h5"
    path.write_bytes(path.read_bytes().replace(b'"supersedes":[1]', b'"supersedes":[2]'))
    assert (RunFolder(run.path).usable_tiles(), [*RunFolder(run.path).damaged]) == ([1, 2], [3])


def test_a_tile_under_another_name_or_from_another_run_is_not_used(run, tmp_path):
    with RunWriter(tmp_path / "other", "a test") as other:
        other.commit(header(0), Frames(FRAMES, np.float32, DESCENDING))
    run.store.path(1).replace(run.store.path(2))
    other.store.path(1).replace(run.store.path(1))
    foreign, renamed = verify(run.path).problems
    assert ("of another run" in foreign, "stored as 000001.h5" in renamed) == (True, True)
    assert RunFolder(run.path).usable_tiles() == []


def test_a_run_is_not_read_without_one_of_its_decisions(run):
    run.record(TileSetAside(1, "was spoiled"))
    run.record(Closed("complete", run.last_tile))
    (run.path / "records/000002.json").unlink()
    with pytest.raises(DamageError, match=r"000002\.json is missing"):
        kayser.open(run.path)


@pytest.mark.parametrize(
    ("spoil", "kept"),
    [
        (lambda line: line[:-9], ["first"]),
        (lambda line: bytes(9) + line[9:], ["first"]),
        (lambda line: line[:-1], ["first", "second"]),
        (lambda line: line[:-1] + b"\x0b", ["first", "second"]),
    ],
    ids=["cut short", "zeroed", "no newline", "flipped newline"],
)
def test_a_ledger_drops_only_a_line_that_was_never_finished(tmp_path, spoil, kept):
    journal = journal_of(tmp_path)
    journal.add(Event("first"))
    journal.add(Event("second"))
    first, second = journal.path.read_bytes().splitlines(keepends=True)
    journal.path.write_bytes(first + spoil(second))
    assert [event.text for event in journal.entries()] == kept
    journal.add(Event("third"))
    assert [event.text for event in journal.entries()] == [*kept, "third"]


def test_a_new_tile_opens_a_closed_run_again(run):
    run.record(Closed("idle", run.last_tile))
    assert RunFolder(run.path).closed.ending == "idle"
    run.commit(header(8), Frames(FRAMES, np.float32, DESCENDING))
    assert RunFolder(run.path).closed is None


def test_a_run_has_one_writer_and_one_source(run):
    with pytest.raises(RunFolderError, match="being written"):
        RunWriter(run.path, "a test")
    run.release()
    with pytest.raises(RunFolderError, match="another run"):
        RunWriter(run.path, "something else")
    with RunWriter(run.path, "a test") as resumed:
        assert resumed.usable_tiles() == [1, 2]


def test_a_folder_of_other_files_is_not_taken_over(tmp_path):
    (tmp_path / "thesis.doc").touch()
    with pytest.raises(RunFolderError, match="not empty"):
        RunWriter(tmp_path, "a test")
    assert len(list(tmp_path.iterdir())) == 1


def test_a_newer_format_is_refused_by_name(run):
    (run.path / "run.json").write_text('{"format": "kayser-run", "version": 2}')
    with pytest.raises(NewerVersionError, match="version 2"):
        kayser.open(run.path)
