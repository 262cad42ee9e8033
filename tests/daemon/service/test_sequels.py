"""A region that is drawn, or a core that is redone, on a simulated laser microscope."""

import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from night_support import (
    COARSE_QCL,
    EVENING,
    SMALL_TMA,
    Holder,
    report_rows,
    true_patients,
    without_charts,
)
from PIL import Image
from service_support import until

from kayser.cli.main import commands
from kayser.daemon.night.parcel import read_plan
from kayser.daemon.night.precedent import naming
from kayser.daemon.service.client import Client
from kayser.daemon.service.server import Server
from kayser.errors import KayserError
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import CoresLocated, journal_of
from kayser.protocol.night import AskSurvey, Identify, RedoCores, ScanRegion
from kayser.protocol.service import new_id
from kayser.simulators.instruments import virtual_instrument
from kayser.simulators.night import BenchClock, sheet_text, write_plan
from kayser.simulators.slides import ColonTma


class SisterBlock(ColonTma):
    """Other tissue, in cores that lie just the same."""

    def _tissue(self, points, place):
        return super()._tissue(points, place)[::-1]


def test_sequels_are_jobs_of_the_same_loading_under_all_of_its_checks(tmp_path):
    def reach(number, state):
        return until(lambda: [j for j in client.status(number).jobs if j.state == state])[0]

    def tell(kind, **fields):
        return client.command(kind(run=str(first), id=new_id(), **fields))

    holder = Holder(SMALL_TMA)
    array = {"a1_confirmed": True, "only": ["r1c1"]}
    plan = write_plan(tmp_path, SMALL_TMA, sheet_text(SMALL_TMA), array=array)
    with (
        without_charts(),
        virtual_instrument(COARSE_QCL, holder, (48, 48)) as virtual,
        Server(virtual.config, clock=BenchClock(virtual.exposures, EVENING)) as server,
        ThreadPoolExecutor(1) as thread,
        Client(server.hub.address.daemon, timeout_s=60) as client,
    ):
        thread.submit(server.run)
        try:
            client.submit(plan, arm=True)
            first = Path(reach(1, "complete").run)
            core = journal_of(first).last(CoresLocated).cores[-1]
            (live,) = client.maps()
            assert (live.activity.phase, live.activity.laser) == ("ended", "off")
            survey = np.array(Image.open(io.BytesIO(client.ask(AskSurvey(run=live.run)).picture)))
            assert survey.shape == live.labels.shape
            assert np.median(survey[core.window.slices]) < survey[0, 0] - 30

            # The region is where it was drawn, and the laser needs a new permission.
            polygon = np.add(core.centre, [(-9, -9), (-9, 9), (9, 9), (9, -9)]).tolist()
            with pytest.raises(KayserError, match="needs the laser"):
                tell(ScanRegion, polygon=polygon)
            with pytest.raises(KayserError, match=r"beyond the map|takes the stage"):
                tell(ScanRegion, polygon=np.multiply(polygon, 1e3).tolist(), arm=True)
            assert tell(ScanRegion, polygon=polygon, arm=True, dry_run=True).job.number == 0
            holder.shift_um = 200
            assert tell(ScanRegion, polygon=polygon, arm=True).job.loading == 1
            assert "slide is not as it was" in reach(2, "paused").text
            holder.shift_um = 0
            client.resume()
            (tile,) = RunFolder(Path(reach(2, "complete").run)).samples.values()
            assert np.abs(np.subtract(tile.stage_um, core.stage_um)).max() <= (24 - 9) * 20 + 1

            # A redo waits while the slide is not as it was, and then has the corrected identities.
            nobody = {"singles": {"r1c1": ""}}
            tell(Identify, **nobody, seen=tell(Identify, **nobody).seen)
            holder.slide = SisterBlock(SMALL_TMA.layout, seed=SMALL_TMA.seed)
            tell(RedoCores, places=[core.name], arm=True)
            assert "slide is not as it was" in reach(3, "paused").text
            holder.slide = SMALL_TMA
            client.resume()
            again = Path(reach(3, "complete").run)
            rows = {row["place"]: row for row in report_rows(again)}
            assert [place for place, row in rows.items() if row["state"] == "measured"] == [
                core.name
            ]
            assert rows[core.name]["patient"] == true_patients(again, SMALL_TMA)[core.name]
            assert rows["r1c1"]["patient"] == ""

            # A later correction of either run reaches the other, and its report.
            nobody = {"singles": {core.name: ""}}
            tell(Identify, **nobody, seen=tell(Identify, **nobody).seen)
            assert {row["place"]: row["patient"] for row in report_rows(again)}[core.name] == ""
            assert CliRunner().invoke(commands, ["identify", str(again), "--reset"]).exit_code == 0
            assert {row["place"]: row["patient"] for row in report_rows(first)}["r1c1"]

            forged = replace(parcel := read_plan(plan), files=parcel.files | naming(first))
            with pytest.raises(KayserError, match="cannot name an earlier run"):
                client.submit_parcel(forged, arm=True)
            client.submit(plan, arm=True, new_slide=True, at="2031-06-01 12:00")
            with pytest.raises(KayserError, match="Another slide has been loaded"):
                tell(RedoCores, places=[core.name], arm=True)
        finally:
            server.stop()
