"""Prints "N passed, M failed" for the build events of each `bazel test`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def passed_cases(result: dict[str, Any]) -> Iterator[bool]:
    """Whether each case in a test's XML report passed, skipped ones aside."""
    for output in result.get("testActionOutput", []):
        if output["name"] == "test.xml":
            report = ElementTree.parse(unquote(urlparse(output["uri"]).path))
            for case in report.iter("testcase"):
                tags = {child.tag for child in case}
                if "skipped" not in tags and case.get("status") != "notrun":
                    yield not tags & {"failure", "error"}


def main(event_files: list[str]) -> int:
    outcomes: list[bool] = []
    for line in "".join(Path(file).read_text() for file in event_files).splitlines():
        event = json.loads(line)
        if result := event.get("testResult"):
            cases = list(passed_cases(result))
            # A binary can fail after all its cases have passed.
            if result.get("status") != "PASSED" and all(cases):
                cases.append(False)
            outcomes += cases
        elif "targetCompleted" in event["id"]:
            # The fuzzers are skipped in a build that has no libFuzzer.
            skipped = event.get("aborted", {}).get("reason") == "SKIPPED"
            if not skipped and not event.get("completed", {}).get("success"):
                outcomes.append(False)
    print(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    return 0 if outcomes and all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
