"""The queue's rules, a step at a time, with no thread or socket."""

import os
import sqlite3
import stat
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from service_support import EVENING, SetClock

from kayser.daemon.night.host import Progress
from kayser.daemon.scan.control import Phase
from kayser.daemon.service import store
from kayser.daemon.service.commands import Commands
from kayser.daemon.service.jobs import Job, statuses
from kayser.daemon.service.schedule import Schedule
from kayser.daemon.service.store import Store
from kayser.daemon.service.timing import next_start
from kayser.errors import KayserError
from kayser.files.runs.journal import Ended, journal_of
from kayser.protocol.service import Steer, Submit, new_id

BERLIN, HOUR = ZoneInfo("Europe/Berlin"), timedelta(hours=1)


class Queue:
    def __init__(self, folder):
        self.folder, self.clock, self.alerts, self.store = folder, SetClock(), [], None
        self.restart()

    def restart(self):
        """As after a power cut: nothing is told of the end."""
        if self.store:
            self.store.close()
        self.store = Store(self.folder / "queue.sqlite")
        self.schedule = Schedule(self.store, self.clock, BERLIN, self.folder, self._hear)
        self.commands = Commands(self.schedule)
        self.schedule.recover()

    def _hear(self, event, job):
        self.alerts += [(event.alert, job.number)] * bool(event.alert)

    def submit(self, plan="plan", id=None, new_slide=False, in_h=0, cron="", **fields):
        command, now = Submit(id=id or new_id(), parcel=b"", new_slide=new_slide), self.clock.time
        usual = {"slide": "TMA 1", "priority": 0, "arm": False, "latest_s": 3600}
        due = next_start(cron, now, BERLIN) if cron else now + in_h * HOUR
        job = Job(
            digest=plan, cron=cron, duration_s=7200, disk_bytes=1000, tiles_planned=10, due=due,
            state="scheduled" if due > now else "due", **usual | fields,
        )  # fmt: skip
        repeated = self.commands.repeated(command, plan)
        return repeated or self.commands.submit(command, job, f"patients of {plan}".encode())

    def steer(self, action, job=None, id=None):
        return self.commands.steer(Steer(id=id or new_id(), action=action, job=job))

    def starts(self, **later):
        """The number of the job that starts, once the clock has moved on."""
        self.clock.move(**later)
        attempt = self.schedule.advance()
        return attempt and attempt.job.number

    def finish(self, outcome="complete"):
        self.schedule.attempt.ended, self.schedule.attempt.over = Ended(outcome), True
        self.schedule.follow()

    @contextmanager
    def unwritable(self):
        self.store._db.execute("PRAGMA query_only = ON")
        yield
        self.store._db.execute("PRAGMA query_only = OFF")

    def __getitem__(self, number):
        return statuses(self.store.jobs(), self.schedule.attempt, self.clock.time)[number]

    @property
    def states(self):
        return [self[job.number].state for job in self.store.jobs()]


@pytest.fixture
def queue(tmp_path):
    made = Queue(tmp_path)
    yield made
    made.store.close()


def test_due_jobs_go_by_priority_and_then_by_age_as_forecast(queue):
    for plan, priority, in_h in [("a", 0, 0), ("b", 0, 0), ("c", 5, 0), ("d", 9, 3), ("e", 0, 12)]:
        queue.submit(plan, priority=priority, in_h=in_h)
    forecast = {number: (queue[number].start - EVENING) / HOUR for number in range(1, 6)}
    started = {}
    for hour in range(14):
        if queue.schedule.attempt and hour % 2 == 0:
            queue.finish()
        started[queue.starts()] = hour
        queue.clock.move(hours=1)
    del started[None]
    assert started == forecast == {3: 0, 1: 2, 4: 4, 2: 6, 5: 12}


def test_a_run_folder_is_named_by_job_local_time_and_slide(queue):
    queue.submit(slide="../TMA 1: <b>")
    queue.starts()
    assert Path(queue[1].run) == queue.folder / "0001-20310517-180000-TMA_1_b"


@pytest.mark.parametrize(("late_s", "state"), [(3600, "running"), (3601, "missed")])
def test_a_start_is_made_up_only_while_it_is_recent(queue, late_s, state):
    queue.submit(in_h=4)
    assert not queue.starts(hours=4, seconds=-1)
    queue.restart()
    queue.starts(seconds=late_s + 1)
    assert queue.states == [state]
    assert queue.alerts == [("schedule", 1)] * (state == "missed")


def test_waiting_for_a_busy_instrument_is_not_missing(queue):
    queue.submit("long")
    queue.submit("timed", in_h=1)
    assert (queue.starts(), queue.starts(hours=1)) == (1, None)
    queue.restart()
    assert queue.starts(hours=9) == 1
    queue.finish()
    assert queue.starts() == 2
    assert not queue.alerts


def test_of_many_missed_starts_one_is_made_up(queue):
    queue.submit(cron="*/10 * * * *")
    assert queue.starts(days=3, minutes=1) == 2
    queue.finish()
    assert not queue.starts()
    assert queue.states == ["missed", "complete", "scheduled"]
    assert queue[3].start == EVENING + timedelta(days=3, minutes=10)
    assert queue.alerts == [("schedule", 1)]


def test_a_clock_set_back_starts_nothing_twice(queue):
    queue.submit("nightly", cron="0 22 * * *")
    queue.submit("once", in_h=4)
    assert queue.starts(hours=4) == 1
    queue.clock.move(days=-2)  # even during the job
    queue.finish()
    assert queue.starts() == 2
    queue.finish()
    queue.restart()
    assert [queue.starts(hours=1) for _ in range(72)] == [None] * 71 + [3]


def test_a_schedule_recovers_from_a_clock_that_ran_ahead(queue):
    queue.submit(cron="0 22 * * *")
    assert not queue.starts(days=365)
    assert not queue.starts(days=-365)
    assert queue.starts(hours=4) == 2


def test_a_schedule_that_ran_years_ahead_does_not_wait_for_those_years(queue):
    queue.submit(cron="0 22 * * *")
    assert queue.starts(days=3 * 365, hours=4) == 2
    queue.finish()
    assert not queue.starts(days=-3 * 365, hours=1)
    assert queue.starts(hours=23) == 3


def test_a_clock_that_was_behind_for_a_while_costs_no_start(queue):
    queue.submit(cron="0 22 * * *", arm=True)
    assert not queue.starts(days=-400)
    assert not queue.starts(days=400)
    assert (queue.starts(hours=4), queue.alerts) == (1, [])


def test_jobs_keep_their_order_when_the_clock_is_set_back(queue):
    queue.submit("first")
    queue.clock.move(hours=-1)
    queue.submit("second")
    assert queue.starts() == 1


def test_a_schedule_skips_what_falls_in_its_own_run_and_ends_when_cancelled(queue):
    queue.submit(cron="0 * * * *")
    assert (queue.starts(hours=1), queue.starts(hours=2.5)) == (1, None)
    queue.finish()
    assert (queue.starts(), queue.starts(hours=0.5)) == (None, 2)
    queue.steer("cancel")
    queue.finish("complete")  # it had just got there
    assert queue.states == ["complete", "complete"]


@pytest.mark.parametrize(("arm", "outcome"), [(True, "complete"), (False, "failed")])
def test_after_a_laser_or_a_failure_the_next_start_waits_for_a_person(queue, arm, outcome):
    queue.submit(cron="0 22 * * *", arm=arm)
    assert queue.starts(hours=4) == 1
    queue.finish(outcome)
    assert not queue.starts(days=1)
    assert not queue.starts(hours=5)
    assert (queue[2].state, queue.alerts) == ("paused", [("schedule", 2)])
    queue.steer("resume")
    assert queue.starts() == 2


def test_after_a_restart_every_job_with_the_laser_waits_for_its_own_resume(queue):
    queue.submit("a", arm=True)
    queue.submit("b", arm=True)
    queue.starts()
    run = queue[1].run
    queue.restart()
    assert not queue.starts()
    assert (queue.states, queue.alerts) == (["paused"] * 2, [("laser", 1), ("laser", 2)])
    assert queue.steer("resume").notes == ("Job 2 is paused.",)
    queue.steer("resume")
    assert (queue.starts(), queue[1].run) == (1, run)
    queue.finish()
    assert not queue.starts()


def test_a_pause_counts_once_survives_a_restart_and_keeps_the_instrument(queue):
    queue.submit("a")
    queue.starts()
    queue.submit("b", priority=9)
    assert [queue.steer("pause").job.state for _ in range(2)] == ["pausing"] * 2
    for _ in range(5):
        queue.restart()
        assert not queue.starts()
    assert queue.states == ["paused", "due"]
    assert queue[2].start is None
    queue.steer("resume")
    assert queue.starts() == 1


def test_a_job_that_pauses_itself_just_before_a_stop_keeps_its_reason(queue):
    queue.submit()
    queue.starts()
    attempt = queue.schedule.attempt
    attempt.progress = Progress("The slide is in doubt.")
    attempt.control.pause()
    queue.schedule.interrupt()
    assert attempt.control.phase is Phase.ENDED
    queue.restart()
    assert not queue.starts()
    assert (queue[1].state, queue[1].text) == ("paused", "The slide is in doubt.")


def test_a_job_that_keeps_killing_the_daemon_is_failed_unless_it_gains_tiles(queue):
    queue.submit()
    for tiles, stopped in [(0, 0), (0, 0), (1, 0), (1, 0), (1, 0), (1, 1), (1, 0), (1, 0), (1, 0)]:
        assert queue.starts() == 1
        Path(queue[1].run).mkdir(exist_ok=True)
        queue.schedule.attempt.progress = Progress("Measuring", tiles_done=tiles)
        queue.schedule.attempt.over = bool(stopped)
        queue.schedule.follow()
        queue.restart()
    assert (queue.states, queue.alerts) == (["failed"], [("job", 1)])
    assert journal_of(Path(queue[1].run)).last(Ended).outcome == "failed"


def test_a_command_sent_again_is_answered_again_and_not_carried_out(queue):
    first = queue.submit("a", id="x", new_slide=True)
    queue.submit("b")
    queue.starts()
    cancelled = queue.steer("cancel", id="y")
    queue.restart()
    assert queue.submit("a", id="x", new_slide=True) == first
    assert queue.steer("cancel", id="y") == cancelled
    assert queue.states == ["cancelled", "due"]


def test_the_same_plan_is_one_job_until_that_has_ended(queue):
    assert [queue.submit().job.number for _ in range(2)] == [1, 1]
    queue.starts()
    assert "already" in queue.submit().notes[0]
    queue.finish()
    again = queue.submit().job
    assert (again.number, again.loading) == (2, 1)


@pytest.mark.parametrize("slide", ["TMA 1", "TMA 2"])
def test_only_a_new_loading_takes_the_stage_from_unfinished_jobs(queue, slide):
    queue.submit("a")
    queue.submit("b", cron="0 22 * * *")
    queue.starts()
    with pytest.raises(KayserError, match=r"stage is TMA 1.*jobs: 1, 2.*--new-slide"):
        queue.submit("c", slide="TMA 2")
    answer = queue.submit("a", slide=slide, new_slide=True)
    assert answer.job.loading == 2
    assert answer.notes == (
        "Job 1, for TMA 1, is cancelled.",
        "Job 2, for TMA 1, is cancelled, and so is its schedule.",
    )
    assert queue.schedule.attempt.control.phase is Phase.CANCELLING
    assert not queue.starts()
    queue.restart()
    assert queue.starts() == 3
    assert queue.states == ["cancelled", "cancelled", "running"]


def test_a_command_that_could_mean_several_jobs_or_none_is_refused(queue):
    with pytest.raises(KayserError, match="no job to pause"):
        queue.steer("pause")
    queue.submit("a", in_h=1)
    queue.submit("b", in_h=1)
    with pytest.raises(KayserError, match="which to cancel: 1, 2"):
        queue.steer("cancel")
    with pytest.raises(KayserError, match="no job 7"):
        queue.steer("cancel", 7)
    assert [queue.steer("cancel", 1).job.state for _ in range(2)] == ["cancelled"] * 2
    with pytest.raises(KayserError, match="cannot resume"):
        queue.steer("resume", 1)


@pytest.mark.parametrize(("limit", "value"), [("MAX_UNFINISHED", 2), ("MAX_QUEUED_BYTES", 30)])
def test_a_full_queue_refuses_and_changes_nothing(queue, monkeypatch, limit, value):
    monkeypatch.setattr(store, limit, value)
    queue.submit("a")
    queue.submit("b")
    with pytest.raises(KayserError, match="queue is full"):
        queue.submit("c", new_slide=True)
    assert queue.states == ["due", "due"]


@pytest.mark.parametrize(
    ("actions", "state", "text", "after_restart"),
    [
        (["pause"], "pausing", "A person asked for a pause.", "paused"),
        (["pause", "resume"], "running", "Measuring", "running"),
        (["cancel"], "cancelling", "A person asked for that.", "cancelled"),
    ],
)
def test_the_running_job_is_steered_while_the_queue_cannot_be_written(
    queue, actions, state, text, after_restart
):
    queue.submit()
    queue.starts()
    queue.schedule.attempt.progress = Progress("Measuring")
    with queue.unwritable():
        for action in actions:
            answer = queue.steer(action)
            assert "a restart would undo" in answer.notes[0]
        assert (answer.job.state, queue[1].state, queue[1].text) == (state, state, text)
        assert queue.schedule.attempt.control.phase == state
    queue.schedule.follow()
    queue.restart()
    assert queue.states == [after_restart]


def test_an_end_that_the_queue_cannot_record_leaves_no_trace_until_it_can(queue):
    queue.submit(arm=True)
    queue.starts()
    (run := Path(queue[1].run)).mkdir()
    queue.restart()
    with queue.unwritable(), pytest.raises(KayserError, match="jobs are kept"):
        queue.steer("cancel")
    queue.steer("resume")
    queue.starts()
    queue.schedule.attempt.raised = True
    for _ in range(3):
        with queue.unwritable(), pytest.raises(KayserError, match="jobs are kept"):
            queue.finish("failed")
    queue.schedule.follow()
    assert [ended.outcome for ended in journal_of(run).all(Ended)] == ["failed"]
    assert len(queue.schedule.unreported) == 1


def test_a_sheet_is_private_and_erased_with_its_job(queue):
    queue.submit()
    files = list(queue.folder.glob("queue.sqlite*"))
    assert any(b"patients" in file.read_bytes() for file in files)
    if os.name == "posix":
        assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    queue.steer("cancel")
    assert not any(b"patients" in file.read_bytes() for file in files)


def test_a_newer_or_damaged_queue_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "newer")) as newer:
        newer.execute("PRAGMA user_version = 7")
    (tmp_path / "damaged").write_bytes(b"not a database" * 100)
    for name, cause in [("newer", "a queue of version 7"), ("damaged", "Move the queue")]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(KayserError, match=cause):
            Store(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(("by_hand", "starts"), [(False, None), (True, 2)])
@pytest.mark.parametrize("recorded", [True, False])
def test_cancelling_a_job_that_waits_for_a_person_lets_no_other_start(
    queue, by_hand, starts, recorded
):
    queue.submit("a", arm=True)
    queue.submit("b", arm=True)
    queue.starts()
    if by_hand:
        queue.steer("pause")
    else:
        queue.schedule.attempt.progress = Progress("The interlock is open.")
        queue.schedule.attempt.control.pause()
    if recorded:
        queue.starts()
    queue.steer("cancel")
    queue.finish("cancelled")
    assert queue.starts() == starts


def test_a_report_that_a_crash_prevented_is_written_after_the_restart(queue):
    queue.submit()
    queue.starts()
    (run := Path(queue[1].run)).mkdir()
    (run / "run.json").touch()
    queue.restart()
    queue.steer("cancel")
    queue.restart()
    assert [(job.number, end.outcome) for job, end in queue.schedule.unreported] == [
        (1, "cancelled")
    ]
    queue.schedule.note_report(queue.schedule.unreported[0][0], run / "report.html")
    queue.restart()
    assert queue.schedule.unreported == []


def test_a_job_that_a_person_resumes_after_each_crash_is_not_given_up(queue):
    queue.submit(arm=True)
    for _ in range(4):
        assert queue.starts() == 1
        queue.restart()
        queue.steer("resume")
