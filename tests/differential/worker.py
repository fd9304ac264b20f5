"""Calls a function in another process, so that a crash or a hang is only an outcome."""

import os
import pickle
import select
import subprocess
import sys

from tests.differential.outcomes import Failure

PATIENCE_SECONDS = 60


class Worker:
    """Calls what `command` passes to serve(). It starts again after a crash."""

    def __init__(self, *command):
        self._command = command
        self._process = None

    def __call__(self, *arguments):
        if self._process is None:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            pickle.load(self._process.stdout)  # One that cannot start is no outcome.
        process = self._process
        pickle.dump(arguments, process.stdin)
        process.stdin.flush()
        if not select.select([process.stdout], [], [], PATIENCE_SECONDS)[0]:
            process.kill()
        try:
            return pickle.load(process.stdout)
        except EOFError:
            self._process = None
            process.communicate()
            return Failure(f"exit status {process.returncode}", is_crash=True)


def serve(function):
    """Answers a Worker until its process ends."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not mix with the answers.
    answer = "ready"
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        try:
            arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        answer = function(*arguments)
