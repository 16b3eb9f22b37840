"""A pytest plugin. With MUSTER_STRICT_SKIPS set, as in CI, a skip that is not listed here fails."""

import os

import pytest

# The reasons for which a test may skip on a machine that has all that the tests need.
ALLOWED = ["this machine has no docker-compose of its own"]


def refuse_skip(report):
    if report.skipped and os.environ.get("MUSTER_STRICT_SKIPS"):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "an expected failure"
        if reason.removeprefix("Skipped: ") not in ALLOWED:
            report.outcome = "failed"
            report.longrepr = f"MUSTER_STRICT_SKIPS is set, and this skip is not allowed: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return refuse_skip((yield))
