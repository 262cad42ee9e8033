"""An agenda keeps its counts up tile by tile. They must be what a count from scratch gives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from kayser.daemon.live.agenda import Agenda
from kayser.daemon.live.tasks import Done
from kayser.files.runs.records import now
from kayser.files.runs.tile_file import Role, TileHeader
from kayser.files.runs.writer import RunWriter
from kayser.image import Region
from kayser.protocol.messages import State
from kayser.tile import Signal, Window

REGION = Region("section", 1, 4, Signal.ABSORBANCE, (1000.0, 1002.0))
STEPS = ["tile"] * 3 + ["take", "done"] * 3 + ["fail", "kill", "resize", "axis", "retry", "finish"]


@pytest.fixture
def new_agenda(tmp_path, monkeypatch):
    """Only a run's index is needed, so its tiles and records are not written."""

    def new():
        with RunWriter(tmp_path, "test") as run:
            run.declare(REGION)
        (agenda := Agenda(run, REGION)).refresh()
        return agenda

    RunWriter(tmp_path, "test").release()
    for name in ("write_tile", "note_last_tile", "write_atomically", "sync_folder"):
        monkeypatch.setattr(f"kayser.files.runs.writer.{name}", lambda *arguments: None)
    return new


def commit(agenda, left):
    window = Window(0, left, 1, 1)
    agenda.run.commit(
        TileHeader(role=Role.SAMPLE, signal=REGION.signal, region="", window=window, started=now())
    )
    agenda.refresh()


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 3)), min_size=10, max_size=40))
def test_whatever_happens_the_counts_hold_and_the_map_ends_whole(new_agenda, steps):
    agenda, task = new_agenda(), None
    run = agenda.run
    for step, number in steps:
        if step == "tile":
            commit(agenda, number)
        elif step in ("resize", "axis"):
            change = (
                {"columns": number + 1} if step == "resize" else {"wavenumber": (1.0, 2.0 + number)}
            )
            run.declare(replace(run.region, **change))
            agenda.refresh()
        elif step == "take":
            task = task or agenda.next_task()
        elif step in ("done", "fail") and task:
            agenda.done(task, Done(error="It is damaged." if step == "fail" else None))
            task = None
        elif step == "kill":
            agenda.lost(task)
            task = None
        elif step == "retry":
            agenda.retry_unread()
        elif step == "finish":
            agenda.finish("idle")
        if agenda.state in (State.FINISHED, State.FAILED):
            return
        usable = run.usable_tiles()
        waiting = {t for t in usable if t not in agenda._known and t not in agenda._failed}
        assert list(agenda._usable) == usable
        assert set(agenda._waiting) == waiting
        assert agenda._replaying == waiting & agenda._shown
        assert agenda._gone == agenda._shown - set(usable)

    for _ in range(20):
        agenda.finish("complete")
        if not agenda.closed:
            agenda.done(task or agenda.next_task(), Done())
            task = None
    status, tiles = agenda.status(), len(run.usable_tiles())
    assert (status.state, status.tiles_stored, status.tiles_mapped) == ("finished", tiles, tiles)


def test_a_tile_that_killed_the_analysis_is_no_hole_once_it_has_been_written_again(new_agenda):
    commit(agenda := new_agenda(), 0)
    for _ in range(2):
        agenda.lost(agenda.next_task())
    assert agenda.status().failed == (Window(0, 0, 1, 1),)
    commit(agenda, 0)
    assert (agenda.status().failed, agenda.status().notes) == ((), ())
