"""Caps on a tool's memory and CPU time, to show that a refusal is cheap."""

import functools
import os
import resource
import subprocess
from unittest import mock


def capped(mebibytes, cpu_seconds):
    """A context or a decorator, in which subprocess.run caps what it starts."""

    def cap():
        # A sanitizer's shadow memory would pass any cap.
        if "MLRT_SANITIZER" not in os.environ:
            resource.setrlimit(resource.RLIMIT_DATA, (mebibytes << 20,) * 2)
            resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds,) * 2)

    return mock.patch(
        "subprocess.run", functools.partial(subprocess.run, preexec_fn=cap)
    )
