"""How many cores of random tissue microarrays get their own identity, and how many another."""

from benchmarks.harness import Harness, verdict
from kayser.simulators.identity_trials import Tally, pattern_trial, surveyed_trial, tally


def identities(harness: Harness) -> None:
    surveyed = tally(map(surveyed_trial, range(200)))
    safe = not (surveyed.wrong or surveyed.misstated)
    met = (
        safe and surveyed.found >= 0.99 * surveyed.cores and surveyed.right >= 0.95 * surveyed.cores
    )
    _print(f"simulated surveys (target 99 % found, 95 % named, 0 wrong: {verdict(met)})", surveyed)
    _print("surveys of other seeds", tally(map(surveyed_trial, range(1000, 1400))))
    _print("harsh patterns", tally(map(pattern_trial, range(4000))))
    harness.all_agree &= safe


def _print(title: str, total: Tally) -> None:
    print(
        f"\nIdentities in {total.arrays} {title}\n"
        f"  Of {total.cores} cores, {100 * total.found / total.cores:.2f} % found, "
        f"{100 * total.right / total.cores:.2f} % named rightly and {total.wrong} wrongly\n"
        f"  Arrays withheld: {total.withheld}; named in a misstated orientation: {total.misstated}",
        flush=True,
    )
