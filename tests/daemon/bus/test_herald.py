"""What subscribers hear of a scan's layout and of its instrument."""

from types import SimpleNamespace

import numpy as np
import pytest
from night_support import night
from support import before_sweeps, running, small_scan

from kayser.daemon.bus.herald import layout_of
from kayser.drivers.planning.geometry import Mounting, Rectangle
from kayser.drivers.planning.plan import lay_out
from kayser.errors import KayserError


def test_a_turned_and_mirrored_map_lies_where_the_stage_goes():
    mounting, field = Mounting(5.0, rotation_deg=20, mirrored=True), (16, 24)
    steps = lay_out(Rectangle((1000, -300), (1500, 100)), mounting, *field).steps
    instrument = SimpleNamespace(
        settings=SimpleNamespace(mounting=mounting), microscope=SimpleNamespace(shape=field)
    )
    layout = layout_of(instrument, steps)
    middles = [(window.top + 8, window.left + 12) for window in layout.planned]
    told_um = layout.origin_um + np.dot(middles, [layout.per_row_um, layout.per_column_um])
    np.testing.assert_allclose(told_um, [step.centres_um[0] for step in steps])


def test_each_tile_and_each_change_of_the_laser_is_told(tmp_path, monkeypatch):
    told = []
    with small_scan(1, 3) as (engine, _), running(engine, tmp_path) as live:
        publish = live.pipeline.hub.publish

        def spy(update):
            told.extend(filter(None, [update.activity]))
            publish(update)

        monkeypatch.setattr(live.pipeline.hub, "publish", spy)
        before_sweeps(engine, s2=engine.control.cancel)
        live.scan()
    last = live.follower.seen[-1]
    lit = [activity for activity in told if activity.laser == "emitting"]
    assert [activity.measuring for activity in lit] == [None, *last.layout.planned[:2]]
    assert [activity.phase for activity in lit] == ["running", "running", "cancelling"]
    assert [activity.finish is None for activity in lit] == [True, True, False]
    assert [activity.laser for activity in told[:3]] == ["unknown", "off", "armed"]
    assert last.activity.laser == "off"
    assert last.activity.phase == "ended"


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_a_job_shows_before_its_first_tile_and_does_not_seem_to_scan_for_ever(tmp_path, ending):
    def interfere():
        during.append(job.host.hub.map_of(str(job.folder)))
        if ending == "failed":
            raise KayserError("It broke.")
        job.host.control.cancel()

    during = []
    with night(tmp_path) as job:
        job.on("Surveying", interfere)
        assert job.run().outcome == ending
        after = job.host.hub.map_of(str(job.folder))
    assert (during[0].status.state, during[0].activity.laser) == ("scanning", "armed")
    shown = after and (after.status.state, after.status.message, after.activity.laser)
    assert shown == {"cancelled": None, "failed": ("failed", "It broke.", "off")}[ending]
