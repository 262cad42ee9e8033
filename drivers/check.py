"""One line of `kayser doctor`. It is apart so that the self-test runs without numpy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    subject: str
    ok: bool
    detail: str
