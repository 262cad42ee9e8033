"""The night in a browser: steering a scan, saying whose core is whose, and adding jobs."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from queue import SimpleQueue

import pytest
from inquiry_support import shown_map
from msgspec.structs import replace
from playwright.sync_api import expect
from report_support import EVENING, Night
from support import before_sweeps, running, small_scan
from viewer_maps import MARKUP
from viewer_support import PATIENCE_S, drag_map, viewing

from kayser.analysis.arrays.corrections import correct
from kayser.analysis.arrays.identities import identities_of
from kayser.analysis.arrays.matching import Orientation
from kayser.daemon.bus.desk import steer_scan
from kayser.daemon.bus.hub import Hub
from kayser.files.runs.journal import Event
from kayser.protocol.messages import Activity, Layout, MapUpdate
from kayser.protocol.night import RedoCores, ScanRegion
from kayser.protocol.service import Alert, Answer, JobStatus, ServiceStatus, Steer


def test_a_scan_is_paused_in_the_dark_and_resumed(page, tmp_path):
    reached, released = threading.Event(), threading.Event()
    with (
        small_scan(1, 3) as (engine, virtual),
        running(engine, tmp_path) as live,
        ThreadPoolExecutor(1) as thread,
        viewing(live.pipeline.hub.address.daemon) as url,
    ):
        live.pipeline.hub.on_command(Steer, partial(steer_scan, engine.control))
        before_sweeps(engine, s2=lambda: (reached.set(), released.wait()))
        scan = thread.submit(live.scan)
        try:
            page.goto(url)
            assert reached.wait(PATIENCE_S)
            expect(page.locator("#finish")).to_contain_text("Ends about")
            page.click("#pause")
            expect(page.locator("#phase")).to_have_text("Pausing after this tile")
            released.set()
            expect(page.locator("#phase")).to_have_text("Paused")
            expect(page.locator("#laser")).to_have_text("Laser armed")
            expect(page.locator("#tiles")).to_have_text("2 of 3 tiles mapped")
            assert not virtual.stand_ins["laser"].emitting

            page.click("#cancel")
            page.get_by_role("button", name="Go back").click()
            page.click("#resume")
            assert scan.result(PATIENCE_S) == "complete"
        finally:
            released.set()
            engine.control.end()
        expect(page.locator("#laser")).to_have_text("Laser off")
        expect(page.locator("#pause")).to_be_hidden()
        expect(page.locator("#tab-cores")).to_be_hidden()


@pytest.fixture
def served(tmp_path):
    """A finished job that lacks a core and whose A1 nobody has confirmed, under a played queue."""
    night = Night(tmp_path / "run", patients={"A1": MARKUP}, confirmed=False)
    night.measure_rest("r3c4").journal.add(Event(MARKUP, "purge", time=EVENING))
    live = shown_map(night.finish().folder)
    job = JobStatus(
        number=1, slide=MARKUP, loading=1, state="incomplete", ended=True, text="", priority=0,
        arm=True, cron="", start=EVENING, finish=EVENING, tiles_done=22, tiles_planned=24,
        disk_bytes=0, run=live.run, report="",
    )  # fmt: skip
    night.commands = SimpleQueue()
    with Hub(service="night") as hub:
        for kind in (RedoCores, ScanRegion, Steer):
            hub.on_command(kind, lambda c: night.commands.put(c) or Answer(job=job))
        held = replace(job, number=2, state="paused", ended=False, run="", text="It is open.")
        hub.status = ServiceStatus(instrument="QCL", jobs=(job, held), watches=())
        hub.publish(live.as_update())
        layout = Layout(planned=(), origin_um=(0, 0), per_row_um=(0, 1), per_column_um=(1, 0))
        hub.publish(
            MapUpdate(live.run, layout=layout, activity=Activity(phase="ended", laser="off"))
        )
        hub.alert(Alert(time=EVENING, subject="purge", text=MARKUP, job="1", run=live.run))
        night.hub, night.daemon = hub, hub.address.daemon
        yield night


def test_identities_are_filed_only_as_they_were_shown_and_a_watcher_sees_no_patient(page, served):
    with viewing(served.daemon) as url:
        page.goto(url)
        page.click("#tab-cores")
        expect(page.locator("#naming")).to_contain_text("No core is filed under a patient.")
        page.get_by_role("button", name="Confirm or correct").click()
        expect(page.locator("#outcome")).to_contain_text("12 cores will get an identity.")
        page.check("#vouched")
        page.select_option("#a1", "top-right")
        expect(page.locator("#outcome tr", has_text="r1c4")).to_contain_text(f"A1 · {MARKUP}")
        expect(page.locator(".night-slide .first")).to_have_attribute("data-place", "r1c4")
        expect(page.locator("#file")).to_be_disabled()  # the tick was for another outcome

        page.check("#vouched")
        correct(served.folder, orientation=Orientation("top-left", "across", confirmed=True))
        page.click("#file")
        expect(page.locator("#outcome")).to_contain_text("Nothing was changed")
        expect(page.locator("#outcome")).to_contain_text("12 cores will be filed under another")
        assert identities_of(served.folder).entries["r1c1"].name == "A1"

        page.check("#vouched")
        page.click("#file")
        expect(page.locator("[data-core=r1c4]")).to_contain_text("A1")
        assert identities_of(served.folder).entries["r1c4"].patient == MARKUP
        page.click("[data-core=r1c4]")
        page.get_by_label("Show patients").check()
        expect(page.locator("#core-detail")).to_contain_text(MARKUP)
    with viewing(served.daemon, watch_only=True) as url:
        page.goto(url)
        page.click("#tab-cores")
        page.click("[data-core=r3c4]")
        expect(page.locator("#core-detail")).to_contain_text("Not measured")
        expect(page.locator("#pane-cores button:not(.core):visible")).to_have_text(["Zoom to it"])
        expect(page.get_by_label("Show patients")).to_be_hidden()
        expect(page.locator("[data-tool=scan]")).to_have_count(0)


def test_a_new_job_arms_the_laser_only_with_a_persons_permission(page, served):
    def next_command():
        return served.commands.get(timeout=PATIENCE_S)

    def permit_and_add():
        expect(add := page.get_by_role("button", name="Add to the queue")).to_be_disabled()
        page.get_by_label("The beam is enclosed").check()
        add.click()
        rehearsal, real = next_command(), next_command()
        assert (rehearsal.dry_run, real.dry_run, real.arm) == (True, False, True)
        return real

    with viewing(served.daemon) as url:
        page.goto(url)
        page.click("#tab-cores")
        page.get_by_role("button", name="Redo 1 core").click()
        assert permit_and_add().places == ["r3c4"]
        page.click("[data-tool=scan]")
        drag_map(page, (10, 20), (30, 50))
        corners = permit_and_add().polygon
        assert [*corners[0], *corners[2]] == pytest.approx([10.5, 20.5, 30.5, 50.5], abs=0.2)

        page.click("#tab-night")
        expect(page.locator("#alerts")).to_contain_text(MARKUP)
        expect(page.locator("[data-gauge=sharpness] figcaption")).to_contain_text("0.3")
        page.get_by_label("With this run's other events").dispatch_event("click")
        # The journal's and the hub's are one.
        expect(page.locator("#pane-night details li", has_text=MARKUP)).to_have_count(1)
        page.get_by_role("button", name="Resume job 2").click()
        expect(page.locator("dialog")).to_contain_text("It is open.")
        page.get_by_role("button", name="Arm and resume").click()
        assert ((steer := next_command()).action, steer.job) == ("resume", 2)
        expect(page.locator("#panel img")).to_have_count(0)

        # This run's word on the laser does not outlast a later job's start.
        expect(laser := page.locator("#laser")).to_have_text("Laser off")
        first, second = (status := served.hub.status).jobs
        second = replace(second, run="later", start=EVENING + timedelta(hours=9))
        served.hub.status = replace(status, jobs=(first, second))
        expect(laser).to_have_text("Laser in use")
        served.hub.status = replace(status, jobs=(first, replace(second, ended=True)))
        expect(laser).to_be_hidden()
