"""From a plan as it arrives to a job: its start, its check and its forecast."""

import io
import shutil
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import xxhash
from msgspec.structs import replace
from PIL import Image, PngImagePlugin

from kayser.daemon.night import precedent
from kayser.daemon.night.checking import check
from kayser.daemon.night.forecast import Forecast
from kayser.daemon.night.plan import Parcel
from kayser.daemon.service.commands import Commands
from kayser.daemon.service.jobs import Job, statuses
from kayser.daemon.service.settings import Settings, settings_of
from kayser.daemon.service.timing import first_start
from kayser.drivers.config import load_config
from kayser.drivers.instrument import open_instrument
from kayser.drivers.planning.facts import Facts, facts_of
from kayser.errors import ConfigError, KayserError
from kayser.files.own_picture import require_own_png
from kayser.files.runs.records import now
from kayser.files.toml import MAX_TOML_BYTES, cause_of
from kayser.protocol.service import Answer, Submit, new_id

_MARK = "Kayser: a dry run"


class _Sealed(msgspec.Struct):
    """A parcel whose plan is measured before it is read."""

    plan: msgspec.Raw


def submit(
    command: Submit,
    commands: Commands,
    facts: Callable[[], Facts],
    settings: Settings,
    clock: Callable[[], datetime],
    into: Path | None = None,
    sequel: bool = False,
) -> Answer:
    """`into` is the job's run folder, if that is not to be a new one. A `sequel` is our own."""
    if not command.dry_run and (answer := commands.repeated(command, _digest(command))):
        return answer
    promised_bytes = 0 if command.new_slide else commands.promised_bytes()
    job, parcel, notes = _checked(command, known := facts(), settings, clock(), promised_bytes)
    if precedent.FILE_NAME in parcel.files and not sequel:
        raise ConfigError("A plan cannot name an earlier run. Submit it from its file.")
    if command.dry_run:
        return _drawn(command, commands.rehearse(command, job, *notes), parcel, known)
    job.run = str(into or "")
    return commands.submit(command, job, msgspec.msgpack.encode(parcel), *notes)


def rehearse_alone(parcel: Parcel, config: Path, **options: Any) -> Answer:
    """A dry run without a daemon. The devices are opened for a moment, and nothing moves."""
    command = Submit(id=new_id(), parcel=msgspec.msgpack.encode(parcel), **options)
    loaded, settings = load_config(config), settings_of(config)
    with open_instrument(loaded) as instrument:
        facts = facts_of(instrument, loaded)
    job, parcel, notes = _checked(command, facts, settings, now(), 0)
    answer = Answer(job=statuses([job], None, now())[job.number], notes=notes)
    return _drawn(command, answer, parcel, facts)


def check_picture_path(path: Path) -> None:
    require_own_png(path, _MARK)


def _digest(command: Submit) -> str:
    """Of the start as it was typed, since a time of day means another moment tomorrow."""
    return xxhash.xxh3_128_hexdigest(command.parcel + f"{command.at}\0{command.cron}".encode())


def _checked(
    command: Submit, facts: Facts, settings: Settings, now: datetime, promised_bytes: int
) -> tuple[Job, Parcel, tuple[str, ...]]:
    try:
        if len(msgspec.msgpack.decode(command.parcel, type=_Sealed).plan) > MAX_TOML_BYTES:
            raise ConfigError(
                f"The plan is over the limit of {MAX_TOML_BYTES:,} bytes, besides its files. "
                "Nothing was submitted. Divide it between plans."
            )
        parcel = msgspec.msgpack.decode(command.parcel, type=Parcel)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ConfigError(f"That is not a plan: {cause_of(error)}.") from None
    plan, has_laser = parcel.plan, bool(facts.chips_cm1)
    if command.at or command.cron:
        plan = replace(plan, schedule=replace(plan.schedule, at=command.at, cron=command.cron))
        parcel = replace(parcel, plan=plan)
    timed = bool(plan.schedule.at or plan.schedule.cron)
    # A real night must not be spent on a simulator, and its clock stands still between jobs.
    if settings.demo and (plan.slide.name != settings.demo_slide or timed):
        raise KayserError(
            "The daemon that is running is `kayser demo --tma`, whose instrument is simulated. It "
            f"takes plans only for the slide {settings.demo_slide!r}, to start at once. "
            "Start your instrument's with `kayser serve CONFIG`."
        )
    due = first_start(plan.schedule, now, settings.zone)
    disk = next(path for path in (settings.runs, *settings.runs.parents) if path.exists())
    free_bytes = max(0, shutil.disk_usage(disk).free - promised_bytes)
    forecast = check(parcel, facts, arm=command.arm or command.dry_run, free_bytes=free_bytes)
    job = Job(
        slide=plan.slide.name,
        digest=_digest(command),
        priority=plan.priority,
        arm=command.arm and has_laser,
        cron=plan.schedule.cron,
        latest_s=plan.schedule.latest_s,
        duration_s=forecast.total_s,
        disk_bytes=forecast.bytes,
        tiles_planned=forecast.tiles,
        due=due,
        state="scheduled" if timed and due > now else "due",
    )
    notes = [_in_words(forecast)]
    if has_laser and not command.arm:
        notes.append("It needs the laser, so submit it with --arm.")
    elif has_laser and job.cron:
        notes.append("--arm holds for the first start. Each later one waits for `kayser resume`.")
    return job, parcel, tuple(notes)


def _in_words(forecast: Forecast) -> str:
    hours, minutes = divmod(max(1, round(forecast.total_s / 60)), 60)
    span = f"{hours} h " * bool(hours) + f"{minutes} min"
    what = f"{forecast.cores:,} core(s)" if forecast.cores else "The whole area"
    assumed = " The cores' places are assumed until the survey." * forecast.assumed
    return f"{what} should take {span}, besides the wait for the purge and the analysis.{assumed}"


def _drawn(command: Submit, answer: Answer, parcel: Parcel, facts: Facts) -> Answer:
    if not command.picture:
        return answer
    from kayser.daemon.night.drawing import draw  # matplotlib is slow to import

    text, marked = PngImagePlugin.PngInfo(), io.BytesIO()
    text.add_text("Description", _MARK)
    Image.open(io.BytesIO(draw(parcel, facts))).save(marked, "png", pnginfo=text)
    return replace(answer, picture=marked.getvalue())
