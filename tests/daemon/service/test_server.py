"""The daemon in this process, on a simulated instrument, with a played job."""

import dataclasses
import json
import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from types import SimpleNamespace

import msgspec
import pytest
import zmq
from click.testing import CliRunner
from msgspec.structs import replace
from notify_support import linux, listening
from PIL import Image
from service_support import EVENING, PlayedJob, SetClock, until
from support import SMALL_QCL, mosaic_files, simulated_section, write_files

from kayser.cli.main import commands
from kayser.daemon.bus.hub import Hub
from kayser.daemon.night.host import Progress
from kayser.daemon.night.parcel import read_plan
from kayser.daemon.service import owner, running, server, store, submission, warming, watches
from kayser.daemon.service.client import Client
from kayser.daemon.service.server import Server
from kayser.daemon.service.settings import settings_of
from kayser.drivers import safe
from kayser.drivers.config import FpaSettings
from kayser.drivers.instrument import open_claimed
from kayser.drivers.planning.facts import facts_of
from kayser.errors import ConfigError, DaemonError, DeviceError, KayserError
from kayser.files.runs.journal import Ended, Event, journal_of
from kayser.files.toml import toml_text
from kayser.protocol import line
from kayser.protocol.keys import connect, stored_keys
from kayser.protocol.service import Refusal, Submit
from kayser.protocol.service_client import ServiceClient
from kayser.simulators import stages
from kayser.simulators.instruments import virtual_instrument
from kayser.simulators.slides import BowelWall

PLAN = """
[slide]
name = "TMA 1"
area_um = [0, 0, 4000, 3000]
background_um = [-2000, -2000]
[array]
core_um = 800
sheet = "cores.csv"
a1 = "top-left"
rows_run = "across"
[supervision]
reserve_gb = 0
"""
SHEET = "position,patient\nA1,Lovelace\nA2,Noether\nA3,Meitner\nB1,Franklin\nB2,Curie\n"


@pytest.fixture(scope="module")
def connected():
    settings = FpaSettings(pixel_size_um=25, points=512, zero_path=64, range_cm1=(900, 1900))
    with virtual_instrument(settings, BowelWall(1000, 1000), (16, 16)) as virtual:
        with open_claimed(virtual.config) as instrument:
            facts = facts_of(instrument, virtual.config)
        yield replace(virtual.config, serve={"timezone": "Europe/Berlin"}), facts


@pytest.fixture
def ftir(connected, monkeypatch):
    """Its devices are not opened again, since closing a simulated port takes a while."""
    monkeypatch.setattr(
        owner.Owner, "take_over", lambda self, _: setattr(self, "_facts", connected[1])
    )
    return connected[0]


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "_TICK_S", 0.01)
    monkeypatch.setattr("kayser.daemon.bus.hub._TICK_S", 0.01)
    monkeypatch.setattr("kayser.drivers.folder_changes._RESCAN_S", 0.01)
    monkeypatch.delenv("NOTIFY_SOCKET", raising=False)
    return write_files(tmp_path, {"cores.csv": SHEET.encode(), "a.toml": PLAN.encode()}) / "a.toml"


@pytest.fixture
def job():
    return PlayedJob()


@contextmanager
def serving(config, job=None, clock=None, warm=False):
    with Server(config, clock=clock, run_job=job) as daemon, ThreadPoolExecutor(1) as thread:
        ran = thread.submit(daemon.run, warm)
        try:
            with Client(daemon.hub.address.daemon, timeout_s=60) as client:
                yield client
        finally:
            daemon.stop()
        ran.result()


def in_state(client, number, state):
    return until(lambda: [j for j in client.status(number).jobs if j.state == state])[0]


def kayser(*words, code=0):
    result = CliRunner().invoke(commands, list(map(str, words)))
    assert result.exit_code == code, result.output
    return result.output


def test_a_job_starts_on_time_and_goes_on_in_its_folder_after_a_stop(ftir, plan, job, home):
    clock = SetClock()
    with serving(ftir, job, clock) as client:
        queued = client.submit(plan, at="22:30", arm=True).job
        assert (queued.state, queued.start) == ("scheduled", EVENING + timedelta(hours=4.5))
        assert queued.finish > queued.start
        assert queued.disk_bytes >= queued.tiles_planned * 16 * 16 * 512
        (plan.parent / "cores.csv").write_text("changed afterwards")
        clock.move(hours=4.5)
        parcel, folder, host, arm = job.started()
        assert (list(parcel.files.values()), arm, host.clock) == ([SHEET.encode()], False, clock)
        assert folder == home / "runs/0001-20310517-223000-TMA_1"
        host.on_progress(Progress("The detector is warm.", True, 3, 40, EVENING + timedelta(1)))
        shown = in_state(client, 1, "suspended")
        assert (shown.tiles_done, shown.finish) == (3, EVENING + timedelta(1))
    with serving(ftir, job, clock) as client:
        assert job.started()[:2] == (parcel, folder)
        write_files(folder / "report", {"report.html": b""})
        job.finish()
        assert in_state(client, 1, "complete").report == str(folder / "report/report.html")


def test_the_commands_steer_a_job(ftir, plan, job):
    with serving(ftir, job) as client, Hub():  # the newer daemon has no queue
        assert "no jobs" in kayser("status")
        assert "Job 1, TMA 1" in kayser("submit", plan)
        assert "already in the queue, as job 1" in kayser("submit", plan)
        host = job.started()[2]
        kayser("pause")
        in_state(client, 1, "paused")
        assert json.loads(kayser("resume", 1, "--json"))["job"]["state"] == "running"
        host.on_progress(Progress("The interlock\x1b[2J is open."))
        host.control.pause()
        in_state(client, 1, "paused")
        assert "paused. The interlock [2J is open." in kayser("status", 1)
        kayser("cancel")
        in_state(client, 1, "cancelled")
        assert json.loads(kayser("status", "--json"))["jobs"][0]["ended"]
        assert "no job 2" in kayser("status", 2, code=2)
        script = "from kayser.cli.main import *; commands(['status'], standalone_mode=False)"
        ran = subprocess.run(
            [sys.executable, "-c", f"{script}; print(*sys.modules)"], capture_output=True, text=True
        )
        assert "Job 1, TMA 1: cancelled." in ran.stdout
        assert not {"numpy", "scipy", "h5py", "numba"} & set(ran.stdout.split())


def test_a_laser_needs_permission_and_a_person_after_a_restart(plan, job):
    with virtual_instrument(SMALL_QCL, BowelWall(1000, 1000), (32, 40)) as virtual:
        with serving(virtual.config, job) as client:
            assert "with --arm" in client.submit(plan, dry_run=True).notes[-1]
            with pytest.raises(KayserError, match="--arm"):
                client.submit(plan)
            client.submit(plan, arm=True)
            assert job.started()[3]
        with serving(virtual.config, job) as client:
            assert "laser" in in_state(client, 1, "paused").text
            assert [alert.subject for alert in client.alerts()] == ["laser"]
            assert job.starts.empty()
            client.resume()
            assert job.started()[3]


def test_after_safe_has_ended_a_daemon_the_next_moves_nothing_unasked(ftir, plan, job, monkeypatch):
    with serving(ftir, job) as client:
        client.submit(plan)
        job.started()
    with monkeypatch.context() as patch:
        patch.setattr(safe, "_holding", lambda kind, link: [SimpleNamespace(process=None)])
        assert safe.make_safe(stage_table=ftir.stage).safe
    with serving(ftir, job) as client:
        assert "Either `kayser safe`" in in_state(client, 1, "paused").text
        assert job.starts.empty()
        client.resume()
        job.started()
    assert safe.make_safe(stage_table=ftir.stage).safe  # as after any stop, with no owner left
    with serving(ftir, job):
        job.started()


def test_a_plans_time_of_day_is_the_daemons_and_makes_one_job(ftir, plan, job):
    clock = SetClock()
    plan.write_text(PLAN + '[schedule]\nat = "22:30"\n')
    with serving(ftir, job, clock) as client:
        assert client.submit(plan).job.start == EVENING + timedelta(hours=4.5)
        clock.move(hours=5)
        assert client.submit(plan).job.number == 1


def test_a_fault_in_a_job_fails_it_alone_and_alerts_without_its_words(ftir, plan, job, caplog):
    caplog.set_level(logging.INFO)
    told = plan.with_name("told")
    command = [sys.executable, "-c", f"open({str(told)!r}, 'a').write(input())"]
    with serving(replace(ftir, serve={"alert_command": command}), job) as client:
        client.submit(plan)
        folder = job.started()[1]
        job.finish(KeyError("Lovelace"))
        assert "unexpected KeyError" in in_state(client, 1, "failed").text
        assert journal_of(folder).last(Ended).outcome == "failed"
        client.submit(plan)
        job.started()
    with serving(ftir, job) as client:
        (alert,) = (status := client.status()).alerts
    assert (alert.subject, alert.job, alert.run) == ("job", "1", str(folder))
    assert json.loads(told.read_text())["text"] == alert.text
    assert "service_support.py" in caplog.text
    assert "Lovelace" not in caplog.text + repr(status)


def test_a_job_that_cannot_write_its_own_report_gets_one(ftir, plan, job, monkeypatch):
    monkeypatch.setattr(running, "write_report", lambda run: SimpleNamespace(page=run / "page"))
    with serving(ftir, job) as client:
        client.submit(plan)
        folder = job.started()[1]
        client.pause()
    with serving(ftir, job) as client:
        client.cancel()
        assert until(lambda: client.status(1).jobs[0].report) == str(folder / "page")
        assert job.starts.empty()


def test_the_computer_is_asked_to_stay_awake_and_a_refusal_told_once(
    ftir, plan, monkeypatch, caplog
):
    @contextmanager
    def kept_awake(reason):
        holds.append(reason)
        yield False
        holds.pop()

    holds = []
    monkeypatch.setattr("kayser.daemon.awake.kept_awake", kept_awake)
    with serving(ftir, clock=SetClock()) as client:
        assert not holds
        for _ in range(2):
            client.submit(plan, at="22:00")
            until(lambda: holds)
            client.cancel()
            until(lambda: not holds)
    assert caplog.text.count("not agreed to stay awake") == 1


def test_subscribers_hear_once_of_earlier_and_later_alerts(ftir, plan, job):
    heard = []
    with ThreadPoolExecutor(1) as thread, serving(ftir, job) as client:
        client.submit(plan)
        host = job.started()[2]
        host.on_event(Event("The purge is lost.", "purge"))
        host.on_event(Event("Nothing to worry about."))

        def follow():
            with Client(timeout_s=60) as subscriber:
                list(subscriber.subscribe(heard.append))

        following = thread.submit(follow)
        until(lambda: heard)
        host.on_event(Event("The disk is filling.", "disk"))
    following.result()
    assert [alert.subject for alert in heard] == ["purge", "disk"]


def test_a_dry_run_queues_nothing_and_draws_over_no_foreign_file(ftir, plan):
    config, picture = plan.with_name("kayser.toml"), plan.with_name("plan.png")
    config.write_text(toml_text(ftir), "utf-8")
    alone = json.loads(kayser("submit", plan, "--dry-run", "--config", config, "--json"))
    with serving(config) as client:
        assert "5 core(s)" in kayser("submit", plan, "--dry-run", "--picture", picture)
        assert client.submit(plan, dry_run=True).job.disk_bytes == alone["job"]["disk_bytes"]
        assert not client.status().jobs
    submission.check_picture_path(picture)
    with Image.open(picture) as drawn:
        drawn.resize((9, 9)).save(picture)
    assert "left as it is" in kayser("submit", plan, "--dry-run", "--picture", picture, code=2)


def test_an_instrument_that_is_off_is_tried_again_for_a_plan(connected, plan, job, monkeypatch):
    def switched_off(config):
        raise DeviceError("The camera does not answer.")

    ftir, real = connected[0], owner.open_claimed
    monkeypatch.setattr(owner, "open_claimed", switched_off)
    with serving(ftir, job) as client:
        assert [alert.subject for alert in client.alerts()] == ["device"]
        with pytest.raises(KayserError, match="does not answer"):
            client.submit(plan)
        monkeypatch.setattr(owner, "open_claimed", real)
        assert client.submit(plan).job.number == 1
        with pytest.raises(DeviceError, match="owns the instrument"), Server(ftir):
            pass


def test_a_stage_that_a_dead_daemon_left_moving_is_stopped(connected):
    script = (
        "import json, sys; from kayser.drivers.registry import driver_settings; "
        "driver_settings('stage', json.loads(sys.argv[1])).open().move_to((20_000, 0))"
    )
    with stages.stand_in("prior", time_scale=1000) as stage:
        table = connected[0].stage | {"port": stage.port}
        with subprocess.Popen([sys.executable, "-c", script, json.dumps(table)]) as dead:
            assert stage.wait_until_moving()
            dead.kill()
        assert stage.moving
        with Server(replace(connected[0], stage=table)):
            assert not stage.moving


def test_a_slow_check_keeps_no_pause_waiting_and_is_made_once(ftir, plan, job, monkeypatch):
    def slow(*arguments, **options):
        checks.append(None)
        done.wait(60)
        return real(*arguments, **options)

    real, checks, done = submission.check, [], threading.Event()
    monkeypatch.setattr(line, "_RESEND_S", 0.01)
    with serving(ftir, job) as client, Client(timeout_s=60) as other, ThreadPoolExecutor(1) as pool:
        client.submit(plan)
        job.started()
        monkeypatch.setattr(submission, "check", slow)
        second = pool.submit(other.submit, plan, cron="0 22 * * *", new_slide=True)
        until(lambda: checks)
        client.pause()
        in_state(client, 1, "paused")
        done.set()
        assert second.result().job.number == 2
        assert len(client.status().jobs) == 2
    assert len(checks) == 1


def test_a_command_that_a_daemon_never_answered_reaches_the_next(ftir, plan, monkeypatch):
    monkeypatch.setattr(line, "_RESEND_S", 0.01)
    with ThreadPoolExecutor(1) as pool, ServiceClient(timeout_s=60) as client:
        with Server(ftir) as hung:
            dropped = threading.Event()
            monkeypatch.setattr(hung.hub, "_command", lambda sender, command: dropped.set())
            sent = pool.submit(client.submit_parcel, read_plan(plan), at="22:00")
            assert dropped.wait(60)
        with serving(ftir, clock=SetClock()):
            assert sent.result().job.number == 1


def test_a_queue_that_cannot_be_written_alerts_once_and_catches_up(ftir, plan, job, monkeypatch):
    def full(self, job):
        failures.append(None)
        error = store.sqlite3.OperationalError("database or disk is full")
        error.sqlite_errorname = "SQLITE_FULL"
        raise error

    real, failures = store.Store.save, []
    with serving(ftir, job) as client:
        client.submit(plan)
        job.started()
        monkeypatch.setattr(store.Store, "save", full)
        job.finish()
        until(lambda: len(failures) > 3)
        monkeypatch.setattr(store.Store, "save", real)
        in_state(client, 1, "complete")
        assert [alert.subject for alert in client.alerts()] == ["disk"]
        assert job.starts.empty()


def test_the_control_socket_wants_its_own_key_and_answers_nonsense(ftir, plan):
    with serving(ftir) as client, zmq.Context() as context, context.socket(zmq.DEALER) as watcher:
        address, local = client.address, stored_keys("local")
        assert address.control.startswith("tcp://127.0.0.1:")
        watcher.curve_serverkey, watcher.linger = address.server_key.encode(), 0
        watcher.curve_publickey = local.public.encode()
        watcher.curve_secretkey = local.secret.encode()
        outcomes = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_SUCCEEDED
        with watcher.get_monitor_socket(outcomes) as events:
            watcher.connect(address.control)
            outcome = int.from_bytes(events.recv_multipart()[0][:2], "little")
            watcher.disable_monitor()
        assert outcome == zmq.EVENT_HANDSHAKE_FAILED_AUTH
        keys = stored_keys("control")
        with connect(context, zmq.DEALER, address.control, address.server_key, keys) as socket:
            wrong = [
                {"request": "steer", "id": "a", "action": "arm"},
                {"request": "steer", "id": "a", "action": "pause", "job": 1 << 63},
                Submit(id="a", parcel=b"\x01"),
            ]
            for message in (b"", b"\xc1", b"\x91" * 3000, *map(msgspec.msgpack.encode, wrong)):
                socket.send(message)
                assert "That is not a" in msgspec.msgpack.decode(socket.recv(), type=Refusal).cause
            late = msgspec.msgpack.encode({"request": "steer", "id": "b", "action": "cancel"})
            socket.send(late)
            refusal = socket.recv()
            assert client.submit(plan, cron="0 0 29 2 *").job.number == 1
            socket.send(late)
            assert socket.recv() == refusal
        parcel = msgspec.msgpack.encode({"plan": [0] * (1 << 20)})
        with pytest.raises(KayserError, match="plan is over the limit"):
            client.command(Submit(id="c", parcel=parcel))


@linux
def test_systemd_hears_of_readiness_and_the_queue(ftir, plan, job, monkeypatch):
    with listening() as manager:
        monkeypatch.setenv("NOTIFY_SOCKET", manager.address)
        with serving(ftir, job) as client:
            assert manager.until("READY=1") == ["STATUS=no job"]
            client.submit(plan)
            manager.until("STATUS=job 1 running")
        manager.until("STOPPING=1")


@linux
@pytest.mark.parametrize("broken", [False, True])
def test_readiness_follows_the_warm_up_even_if_that_fails(
    ftir, plan, job, monkeypatch, caplog, broken
):
    def link(method, stopping):
        assert released.wait(60)
        if broken:
            raise warming.WorkerLostError
        return SimpleNamespace(close=lambda: closed.append(None))

    released, closed = threading.Event(), []
    monkeypatch.setattr(warming, "WorkerLink", link)
    with listening() as manager:
        monkeypatch.setenv("NOTIFY_SOCKET", manager.address)
        with serving(ftir, job, warm=True) as client:
            client.submit(plan)
            released.set()
            assert manager.until("READY=1") == ["STATUS=no job", "STATUS=job 1 due"]
            assert ("could not be warmed up" in caplog.text, not closed) == (broken, broken)


def test_a_real_plan_never_lands_in_a_demonstrations_queue(ftir, plan, job, tmp_path):
    with serving(dataclasses.replace(settings_of(ftir), demo=tmp_path), job) as demo:
        assert "simulated. It takes plans only for" in kayser("submit", plan, code=2)
        with Hub(service="real", instrument="FTIR"), ServiceClient() as client:
            assert client.steered().service == "real"
        assert not demo.status().jobs


def test_a_demonstration_takes_plans_for_its_own_slide_to_start_at_once(ftir, plan, job, tmp_path):
    slide = read_plan(plan).plan.slide.name
    settings = dataclasses.replace(settings_of(ftir), demo=tmp_path, demo_slide=slide)
    with serving(settings, job) as demo:
        assert "to start at once" in kayser("submit", plan, "--at", "22:30", code=2)
        assert demo.submit(plan).job.number == 1


@linux
def test_the_command_serves_until_sigterm(tmp_path):
    (tmp_path / "kayser.toml").write_text('[[watch]]\nfolder = "share"\n')
    command = [sys.executable, "-m", "kayser.cli", "serve"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            assert "Serving kayser.toml" in daemon.stderr.readline()
            assert "Watching" in kayser("status")
        finally:
            daemon.terminate()
        assert (daemon.stderr.read().endswith("Stopped.\n"), daemon.wait()) == (True, 0)


def test_clients_say_when_no_daemon_or_several_serve():
    assert "kayser serve" in kayser("status", code=2)
    with ExitStack() as stack:
        stack.enter_context(Hub())
        assert "has no queue" in kayser("pause", code=2)
        for name in ("a", "b"):
            stack.enter_context(Hub(service=name, instrument=name.upper()))
        assert "--daemon: a (A), b (B)" in kayser("cancel", code=2)


def test_a_watch_outlasts_its_folder_and_needs_no_instrument(plan, monkeypatch):
    monkeypatch.setattr(watches, "_RETRY_S", 0.01)
    config = plan.with_name("kayser.toml")
    config.write_text('[[watch]]\nfolder = "share"\nout = "runs"\nsettle_s = 0.05\n')
    with serving(config) as client:
        assert "not a folder" in until(lambda: client.status().watches[0].problems)[0]
        with pytest.raises(KayserError, match="only watches"):
            client.submit(plan)
        with pytest.raises(DaemonError, match="Another daemon"), Server(config):
            pass
        files = mosaic_files(simulated_section(16, 32)[0], 16)
        write_files(plan.with_name("new"), files).rename(plan.with_name("share"))
        run = next(live.run for live in client.subscribe() if live.status.tiles_stored)
        assert run.startswith(str(plan.with_name("runs")))
        assert [alert.subject for alert in client.alerts()].count("watch") == 1
        plan.with_name("share").rename(plan.with_name("away"))
        until(lambda: "is gone" in str(client.status().watches[0].problems))
        write_files(plan.with_name("away") / "later", files).parent.rename(plan.with_name("share"))
        until(lambda: len(client.maps()) == 2)


def test_a_set_of_core_files_is_not_filed_under_a_sheet_that_came_later(plan):
    config = plan.with_name("kayser.toml")
    config.write_text('[[watch]]\nfolder = "share"\nout = "runs"\nsheet = "cores.csv"\n')
    plan.with_name("share").mkdir()
    with serving(config) as client:
        until(plan.with_name("runs").joinpath("array").exists)
        plan.with_name("next").write_text(SHEET.replace("Curie", "Hodgkin"))
        plan.with_name("next").replace(plan.with_name("cores.csv"))
        (alert,) = until(client.alerts)
        assert (alert.subject, "No more cores are filed" in alert.text) == ("identity", True)
    assert [path.name for path in plan.with_name("runs").iterdir()] == ["array"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[watch]\nfolder = "a"', "double brackets"),
        ('[[watch]]\nfolder = "a"\nstall = 3', "keys there are folder"),
        ('[[watch]]\nfolder = "a"\nout = "a/runs"', "inside the watched folder"),
        ('[[watch]]\nfolder = "a"\na1 = "top-left"', "takes `sheet`"),
        ('[[watch]]\nfolder = "a"\n[serve]\nalert_command = "mail lab"', "List the program"),
        ('[[watch]]\nfolder = "a"\n[serve]\ntimezone = "Berlin"', "'Berlin' is not known"),
        ("[serve]", "microscope"),
    ],
)
def test_a_mistake_in_the_tables_is_named(tmp_path, text, cause):
    (tmp_path / "kayser.toml").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        Server(tmp_path / "kayser.toml")
