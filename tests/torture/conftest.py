"""Faults at full scale, which `make torture` runs and `make test` leaves out."""

import random
import re

import pytest


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="of every random moment and message")
    parser.addoption("--short", action="store_true", help="a few rounds of each fault, as in CI")


@pytest.fixture(scope="session")
def quick_helpers():
    """Here, every process starts as it does in a lab."""


@pytest.fixture
def rng(request):
    return random.Random(f"{request.config.getoption('seed')} {request.node.name}")


@pytest.fixture
def scale(request):
    """`scale(200, short=4)` is the one that was asked for."""
    return lambda full, short: short if request.config.getoption("short") else full


@pytest.fixture
def says(record_property):
    """Checks a failure's message against three patterns, and lists it at the end."""

    def check(message, *, happened, kept, to_do):
        assert "Traceback" not in message
        for pattern in (happened, kept, to_do):
            assert re.search(pattern, message), f"{pattern!r} is not in: {message}"
        record_property("says", " ".join(message.split()))

    return check


def pytest_terminal_summary(terminalreporter):
    """The figures and messages that each test gave to `record_property`."""
    for report in terminalreporter.getreports("passed"):
        if report.user_properties:
            terminalreporter.section(report.head_line, "-")
            for name, value in dict.fromkeys(map(tuple, report.user_properties)):
                terminalreporter.line(f"{name}: {value}")
