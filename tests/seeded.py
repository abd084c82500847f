"""Settings for property tests. CMCORE_TEST_EFFORT=10 tries ten times as many examples."""

import os

from hypothesis import HealthCheck, settings


def examples(count):
    return settings(
        max_examples=count * int(os.environ.get("CMCORE_TEST_EFFORT", 1)),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
