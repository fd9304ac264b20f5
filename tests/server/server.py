"""Starts mlrt-serve and watches it, for the tests and the benchmark."""

import http.client
import json
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

# Counts up to n, so it is endless for -1. The xor keeps the compiler from solving it.
SPIN = """
    func @main(%n: i64) -> (count: i64) {
      %go = not_equal %n, 0
      %count = while %go, 0 (%i, %previous) {
        %next = add %previous, 1
        %difference = xor %next, %n
        %more = not_equal %difference, 0
        yield %more, %next
      }
      return %count
    }"""


def constant(value: int, elements: int = 1) -> str:
    """A model that gives `value`, out of weights that have this many elements."""
    return f"""
        const @weights = i64[{elements}] {value}
        func @main(%i: i64) -> (y: i64) {{
          %y = gather @weights, %i
          return %y
        }}"""


def wait_until(condition: Callable[[], T], seconds: float = 60) -> T:
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s")
        time.sleep(0.01)
    return value


def publish(folder: Path, files: dict[str, Any]) -> None:
    """Makes `folder` appear whole. A file that is neither text nor bytes is JSON."""
    staging = folder.with_name(".staging")
    staging.mkdir(parents=True)
    for name, contents in files.items():
        if isinstance(contents, dict):
            contents = json.dumps(contents)
        (staging / name).write_bytes(
            contents.encode() if isinstance(contents, str) else contents
        )
    shutil.rmtree(folder, ignore_errors=True)
    staging.rename(folder)


def json_input(name: str, datatype: str, shape: list[int], data: Any) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": shape, "data": data}


def http_post(model: str, body: bytes) -> bytes:
    """A whole request, for a raw socket."""
    header = f"POST /v2/models/{model}/infer HTTP/1.1\r\nHost: test\r\nContent-Length: {len(body)}"
    return header.encode() + b"\r\n\r\n" + body


class Server:
    """One process, on ports of its own choosing."""

    def __init__(
        self, binary: Path, log: Path, *arguments: str | Path, **options: Any
    ) -> None:
        self.log_path = log
        with log.open("w") as file:
            command = [binary, "--http-port=0", "--grpc-port=0", *arguments]
            self.process = subprocess.Popen(command, stderr=file, **options)
        ports = self.wait_for_log(r"event=listening .*http_port=(\d+) grpc_port=(\d+)")
        self.http_address = ("127.0.0.1", int(ports[1]))
        self.http_url = f"127.0.0.1:{ports[1]}"
        self.grpc_url = f"127.0.0.1:{ports[2]}"

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def log(self) -> str:
        return self.log_path.read_text()

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        def find() -> re.Match[str] | bool:
            has_ended = self.process.poll() is not None
            return re.search(pattern, self.log()) or has_ended

        try:
            found = wait_until(find)
        except TimeoutError:
            found = False
        if isinstance(found, bool):
            raise AssertionError(f"no {pattern!r} in the log:\n{self.log()}")  # noqa: TRY004
        return found

    def request(self, path: str, body: Any = None, **headers: str) -> tuple[int, bytes]:
        """A GET, or with a body a POST."""
        connection = http.client.HTTPConnection(*self.http_address, timeout=60)
        try:
            connection.request(
                "GET" if body is None else "POST",
                path,
                json.dumps(body) if isinstance(body, dict) else body,
                {name.replace("_", "-"): value for name, value in headers.items()},
            )
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series that have these labels."""
        lines = self.request("/metrics")[1].decode().splitlines()
        return sum(
            float(line.rsplit(" ", 1)[1])
            for line in lines
            if re.match(name + "[{ ]", line)
            and all(f'{key}="{value}"' in line for key, value in labels.items())
        )

    def cpu_seconds(self) -> float:
        """Of all its threads, to the nanosecond. The clock's id is Linux's for a process."""
        return time.clock_gettime((~self.process.pid << 3) | 2)

    def memory_mib(self, kind: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(kind + ":")[1].split()[0]) / 1024
