"""The plan of a night, narrowed to the cores that must be measured again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from kayser.analysis.arrays.identities import statements_in
from kayser.daemon.night.plan import ArrayPlan, Parcel, SchedulePlan
from kayser.daemon.report.evidence import Evidence
from kayser.files.toml import toml_text

_Value = TypeVar("_Value")

_HOW = "Load the slide as it was, since places such as r1c2 are counted on the map."
_CORRECTED = (
    "The identities were corrected after the night, so this plan names no sheet. Give the new "
    "run the right one with `kayser identify FOLDER --sheet FILE`."
)


@dataclass(frozen=True)
class RedoPlan:
    toml: str  # for a file in ``report/``
    advice: tuple[str, ...]


def redo_plan(evidence: Evidence, parcel: Parcel, places: Sequence[str]) -> RedoPlan | None:
    plan, wanted = parcel.plan, parcel.plan.analysis
    if not places or plan.array is None:
        return None

    def copy(value: _Value) -> _Value | str:
        return f"../plan/{value}" if isinstance(value, str) and value in parcel.files else value

    array = replace(plan.array, sheet=copy(plan.array.sheet))
    array = _as_corrected(evidence, array)
    advice: tuple[str, ...] = (_HOW,)
    if evidence.identities and not array.sheet:
        if array.cores_um and evidence.identities.sheet.skipped:
            return None  # only the sheet tells that J is the ninth row
        advice += (_CORRECTED,)
    narrowed = replace(
        plan,
        array=replace(array, only=tuple(places), first=(), a1_confirmed=False),
        analysis=replace(
            wanted,
            recipe=copy(wanted.recipe),
            model=copy(wanted.model),
            settings={key: copy(value) for key, value in wanted.settings.items()},
        ),
        schedule=SchedulePlan(),
    )
    return RedoPlan("".join(f"# {line}\n" for line in advice) + "\n" + toml_text(narrowed), advice)


def _as_corrected(evidence: Evidence, array: ArrayPlan) -> ArrayPlan:
    """A mistake that a person has put right must not come back with the plan's own sheet."""
    if not (statements := statements_in(evidence.folder)):
        return array
    last, by_name = statements[-1], evidence.located.by_name
    by_hand = last.singles or last.anchors or last.overruled or (by_name and last.restated)
    if by_hand or last.sheet != statements[0].sheet:
        return replace(array, sheet="")
    if by_name:
        return array
    return replace(array, a1=last.orientation.a1, rows_run=last.orientation.rows_run)
