"""Deadlines, disconnects, overload, bad clients and shutting down."""

import asyncio
import contextlib
import json
import queue
import select
import signal
import subprocess
import unittest

import grpc
import numpy as np
from tritonclient.grpc import service_pb2_grpc
from tritonclient.utils import InferenceServerException

from tests.server.harness import (
    BINARY,
    FOREVER,
    PROTOCOLS,
    WAIT,
    Client,
    ServerTest,
    Stream,
    i64,
    identity,
    in_parallel,
    read_response,
)
from tests.server.server import SPIN, http_post, json_input, wait_until

ENDLESS = {"n": i64(-1)}
FILL = """
    func @main(%shape: i64[1]) -> (ones: f32[?]) {
      %ones = expand 1.0, %shape
      return %ones
    }"""


def scalar_post(model, name, value):
    return http_post(
        model,
        json.dumps({"inputs": [json_input(name, "INT64", [], [int(value)])]}).encode(),
    )


class LimitsTest(ServerTest):
    def test_every_kind_of_deadline_stops_an_endless_loop(self):
        self.add("spin", SPIN)
        self.add("brief", SPIN, timeout="50ms")
        self.serve("--timeout=1h")
        http, grpc_client = self.clients()
        for client in (http, grpc_client):
            self.assert_refused(
                client,
                "DEADLINE_EXCEEDED",
                "deadline of 50ms",
                "spin",
                ENDLESS,
                timeout=50_000,
            )
            # A request can shorten the model's limit, but not lengthen it.
            self.assert_refused(
                client,
                "DEADLINE_EXCEEDED",
                "deadline",
                "brief",
                ENDLESS,
                timeout=10**12,
            )
        self.assertEqual(
            self.server.metric("mlrt_cancellations_total", reason="deadline"), 4
        )
        self.assertEqual(
            grpc_client.outcome("spin", ENDLESS, client_timeout=0.3),
            "DEADLINE_EXCEEDED",
        )
        self.assert_idle()

    def test_an_expired_request_does_not_run(self):
        self.add("spin", SPIN)
        self.serve("--timeout=1ns")
        for client in self.clients():
            outcomes = {client.outcome("spin", {"n": i64(3)}) for _ in range(200)}
            self.assertEqual(outcomes, {"DEADLINE_EXCEEDED"})
        self.assertEqual(self.server.metric("mlrt_iterations_total"), 0)

    def test_a_disconnect_stops_an_endless_loop(self):
        self.add("spin", SPIN)
        self.serve("--timeout=1h")
        connection = self.connect(scalar_post("spin", "n", -1))
        client = self.client()
        call = client.triton.async_infer(
            "spin", client.inputs(ENDLESS), lambda result, error: None
        )
        with Stream(self.server) as stream:
            stream.send("spin", ENDLESS)
            self.wait_for_active(3)
            before = self.server.cpu_seconds()
            wait_until(lambda: self.server.cpu_seconds() > before + 0.1)
            # More endless loops than threads keep no short request from running.
            self.assertEqual(
                self.client("http").infer("spin", {"n": i64(5)}).as_numpy("count"), 5
            )
        self.wait_for_active(2)
        call.cancel()
        self.wait_for_active(1)
        connection.close()
        self.assert_idle()
        self.assertEqual(
            self.server.metric("mlrt_cancellations_total", reason="client"), 3
        )

    def test_overload_is_refused_while_the_queue_is_blocked(self):
        self.add("wait", WAIT, max_queue=8)
        self.add("spin", SPIN)
        self.serve("--timeout=1h")
        blocked = [
            self.connect(scalar_post("wait", "micros", FOREVER)) for _ in range(8)
        ]
        self.wait_for_active(8)

        def flood(index):
            with Client(self.server, PROTOCOLS[index % 2]) as client:
                return {
                    client.outcome("wait", {"micros": np.zeros(4000, i64)})
                    for _ in range(25)
                }

        memory = []
        for _ in range(4):
            self.assertEqual(set().union(*in_parallel(32, flood)), {"UNAVAILABLE"})
            memory.append(self.server.memory_mib())
        # Each round sends 24 MiB.
        self.assert_little_memory(memory[-1] - memory[0], 20)
        for client in self.clients():
            self.assertTrue(client.triton.is_server_ready())
            self.assert_refused(
                client, "UNAVAILABLE", "queue of 8 is full", "wait", {"micros": i64(0)}
            )
            self.assertEqual(client.outcome("spin", {"n": i64(3)}), "OK")
        blocked[0].close()
        self.wait_for_active(7)
        # A place is free again by the time its client hears the answer.
        for client in self.clients():
            self.assertEqual(
                {client.outcome("wait", {"micros": i64(0)}) for _ in range(100)}, {"OK"}
            )

    def test_the_memory_limit(self):
        self.add("fill", FILL, max_memory=8 << 20)
        self.serve()
        for client in self.clients():
            self.assert_refused(
                client,
                "RESOURCE_EXHAUSTED",
                "memory limit",
                "fill",
                {"shape": [i64(10**7)]},
            )
            self.assertEqual(
                client.infer("fill", {"shape": [i64(10**6)]}).as_numpy("ones").sum(),
                10**6,
            )

    def test_a_huge_output_must_be_binary(self):
        self.add("fill", FILL)
        self.serve()
        body = {"inputs": [json_input("shape", "INT64", [1], [2**25 + 1])]}
        status, answer = self.server.request("/v2/models/fill/infer", body)
        self.assertEqual(status, 422)
        self.assertIn(b"binary_data_output", answer)
        self.assertEqual(self.server.metric("mlrt_requests_total", status="OK"), 0)
        self.assertEqual(
            self.server.metric("mlrt_requests_total", status="RESOURCE_EXHAUSTED"), 1
        )

    def test_a_list_that_repeats_a_tensor_is_not_stacked(self):
        self.add(
            "repeat",
            """
            func @main(%x: u8[?]) -> (all: list<u8[?]>) {
              %empty = list_new {dtype = u8}
              %first = list_push %empty, u8[1] 0
              %all = while true, %first (%i, %list: list<u8[?]>) {
                %longer = list_insert %list, 0, %x
                %more = less %i, 300
                yield %more, %longer
              }
              return %all
            }""",
        )
        self.serve()
        self.assert_refused(
            self.client(),
            "RESOURCE_EXHAUSTED",
            "list of more than",
            "repeat",
            {"x": np.zeros(1 << 20, np.uint8)},
        )

    def test_an_upload_that_trickles_has_a_limit(self):
        self.serve("--stall-timeout=100ms")

        def answered_connection():
            """A new one is dropped if this process stalls, but an idle one is not."""
            with contextlib.suppress(ConnectionError):
                connection = self.connect(b"GET /v2 HTTP/1.1\r\n\r\n")
                return read_response(connection)[0] == 200 and connection

        connection = wait_until(answered_connection)
        connection.sendall(b"POST /v2 HTTP/1.1\r\nContent-Length: 60000000\r\n\r\n")
        with contextlib.suppress(ConnectionError):  # It has answered and closed.
            while not select.select([connection], [], [], 0.01)[0]:
                connection.sendall(bytes(16 << 10))
        self.assertEqual(read_response(connection)[0], 408)

    def test_oversized_and_malformed_requests(self):
        self.add("echo", identity(x="u8[?]"))
        self.serve("--max-request-size=1MiB")
        before = self.server.memory_mib("VmHWM")
        start = b"POST /v2/models/echo/infer HTTP/1.1\r\n"
        chunk = b"80000\r\n" + bytes(0x80000) + b"\r\n"
        for expected, words, data in (
            (413, "1048576 bytes", start + b"Content-Length: 99999999999\r\n\r\n"),
            (413, "1048576 bytes", http_post("echo", bytes(30 << 20))),
            (
                413,
                "1048576 bytes",
                start + b"Transfer-Encoding: chunked\r\n\r\n" + chunk * 3,
            ),
            (431, "header", start + b"A: " + b"a" * 10**5),
            (
                431,
                "header",
                start + b"Transfer-Encoding: chunked\r\n\r\n1;" + b"a" * 10**6,
            ),
            (400, "malformed", start + b"Content-Length: -1\r\n\r\n"),
            (
                400,
                "malformed",
                start + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
            ),
            (400, "malformed", b"GET /%zz HTTP/1.1\r\n\r\n"),
            (400, "malformed", b"\x16\x03\x01\x02\x00\r\n\r\n"),
        ):
            status, body = read_response(self.connect(data))
            self.assertEqual(status, expected, data[:80])
            self.assertIn(words, json.loads(body)["error"])
        self.assert_little_memory(self.server.memory_mib("VmHWM") - before, 20)
        http, grpc_client = self.clients()
        large = {"x": np.zeros(2 << 20, np.uint8)}
        self.assertEqual(http.outcome("echo", large), "413")
        self.assert_refused(
            grpc_client, "RESOURCE_EXHAUSTED", "larger than max", "echo", large
        )
        for client in (http, grpc_client):
            self.assertEqual(
                client.outcome("echo", {"x": np.zeros(10**6, np.uint8)}), "OK"
            )

    def test_stalled_clients_hold_no_place_and_are_dropped(self):
        self.add("fill", FILL, max_queue=1)
        self.serve("--stall-timeout=2s", "--max-request-size=100kB")
        body = json.dumps(
            {
                "inputs": [json_input("shape", "INT64", [1], [10**7])],
                "parameters": {"binary_data_output": True},
            }
        )
        request = http_post("fill", body.encode())
        deaf = self.connect(request)
        deaf.recv(1)
        silent = self.connect()
        # Each is logged, and past 100 lines in a second the log leaves some out.
        stalled = [self.connect(request[:length]) for length in [20, -5] * 40]
        channel = self.enterContext(grpc.insecure_channel(self.server.grpc_url))
        never = queue.Queue()
        self.addCleanup(never.put, None)
        call = channel.stream_unary(
            "/inference.GRPCInferenceService/ModelInfer"
        ).future(iter(never.get, None))
        for client in self.clients():
            self.assertEqual(client.outcome("fill", {"shape": [i64(1)]}), "OK")
        for connection in stalled:
            status, answer = read_response(connection)
            self.assertEqual(
                (status, json.loads(answer)["error"]),
                (408, "the request stalled for 2s"),
            )
        self.assertEqual(call.exception(60).details(), "the request stalled")
        self.assertEqual(silent.recv(1), b"")
        self.server.wait_for_log("the response stalled")
        self.assertLess(len(deaf.makefile("rb").read()), 4 * 10**7)

    def test_too_many_connections(self):
        wrapper = self.folder / "few-files"
        wrapper.write_text(f'#!/bin/sh\nulimit -n 200\nexec "{BINARY}" "$@"\n')
        wrapper.chmod(0o755)
        self.binary = wrapper
        self.serve("--stall-timeout=1h")
        connections = [self.connect() for _ in range(100)]
        status, body = read_response(connections[-1])
        self.assertEqual(status, 503)
        self.assertIn(b"too many connections", body)
        connections[0].sendall(b"GET /v2 HTTP/1.1\r\n\r\n")
        self.assertEqual(read_response(connections[0])[0], 200)

    def test_too_many_grpc_calls(self):
        async def open_streams():
            async with grpc.aio.insecure_channel(self.server.grpc_url) as channel:
                stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
                calls = [stub.ModelStreamInfer() for _ in range(10_001)]
                ends = [asyncio.create_task(call.details()) for call in calls]
                return await next(asyncio.as_completed(ends, timeout=600))

        self.add("wait", WAIT)
        self.serve()
        self.assertEqual(asyncio.run(open_streams()), "the server has too many calls")
        client = self.client()
        wait_until(lambda: client.outcome("wait", {"micros": i64(0)}) == "OK")

    def test_large_messages_share_a_budget(self):
        self.add("fill", FILL)
        self.serve("--stall-timeout=1h")
        body = json.dumps(
            {
                "inputs": [json_input("shape", "INT64", [1], [50 << 20])],
                "parameters": {"binary_data_output": True},
            }
        )
        deaf, statuses = [], []
        for _ in range(3):  # 200 MiB each, against 512.
            deaf.append(self.connect(http_post("fill", body.encode())))
            statuses.append(deaf[-1].makefile("rb").read(12)[-3:])
        self.assertEqual(statuses, [b"200", b"200", b"503"])
        self.assertEqual(self.server.metric("mlrt_requests_total", status="OK"), 2)
        large = {"shape": np.zeros(5 << 20, i64)}  # Three copies of it do not fit.
        self.assert_refused(
            self.client(), "UNAVAILABLE", "large messages", "fill", large
        )
        # A sequence has moved on by then, so its step must not seem to have failed.
        step = {"sequence_id": 1, "sequence_start": True}
        for client in self.clients():
            self.assertEqual(
                client.outcome("fill", {"shape": [i64(29 << 20)]}, **step), "OK"
            )
        self.assertEqual(
            self.client("http").outcome("fill", {"shape": [i64(10)]}), "OK"
        )

    def test_sigterm_drains(self):
        self.add("wait", WAIT)
        self.serve("--drain-timeout=1h", "--timeout=1h")
        idle = self.connect(b"GET /v2 HTTP/1.1\r\n\r\n")
        read_response(idle)
        blocker = self.connect(scalar_post("wait", "micros", FOREVER))
        self.wait_for_active(1)
        client, results = self.client(), queue.Queue()
        stream = self.enterContext(Stream(self.server))
        two_seconds = {"micros": i64(2 * 10**6)}
        connection = self.connect(scalar_post("wait", "micros", 2 * 10**6))
        client.triton.async_infer(
            "wait", client.inputs(two_seconds), lambda result, error: results.put(error)
        )
        stream.send("wait", two_seconds)
        wait_until(
            lambda: self.server.metric("mlrt_(active_requests|requests_total)") == 4
        )

        self.server.process.send_signal(signal.SIGTERM)
        self.assertEqual(idle.recv(1), b"")
        self.assertRaises(ConnectionRefusedError, self.connect)
        self.assertEqual(read_response(connection)[0], 200)
        self.assertIsNone(results.get(timeout=60))
        self.assertEqual(stream.receive().as_numpy("waited"), 2 * 10**6)
        self.assertRaisesRegex(
            InferenceServerException, "shutting down", stream.receive
        )
        self.assertIsNone(self.server.process.poll())
        blocker.close()
        self.assertEqual(self.server.process.wait(60), 0)

    def test_draining_has_a_limit(self):
        self.add("spin", SPIN)
        self.serve("--drain-timeout=100ms", "--timeout=1h")
        self.connect(scalar_post("spin", "n", -1))
        self.enterContext(Stream(self.server)).send("spin", ENDLESS)
        self.wait_for_active(2)
        self.server.process.terminate()
        self.assertEqual(self.server.process.wait(60), 3)

    def test_it_binds_to_loopback_and_notices_a_port_in_use(self):
        self.serve()
        self.assertIn("host=127.0.0.1", self.server.log())
        self.assertNotIn("TLS", self.server.log())
        http_port, grpc_port = (
            url.split(":")[1] for url in (self.server.http_url, self.server.grpc_url)
        )
        for words, host, ports in (
            ("HTTP.*in use", "127.0.0.1", (http_port, 0)),
            ("gRPC.*in use", "127.0.0.1", (0, grpc_port)),
            # The port in use keeps this one from ever listening.
            ("event=warning .*TLS.*authentication.*proxy", "0.0.0.0", (http_port, 0)),
        ):
            command = [BINARY, "--model-repository", self.models, "--host", host]
            command += [f"--http-port={ports[0]}", f"--grpc-port={ports[1]}"]
            result = subprocess.run(
                command, capture_output=True, text=True, check=False, timeout=60
            )
            self.assertEqual(result.returncode, 2)
            self.assertRegex(result.stderr, words)


if __name__ == "__main__":
    unittest.main()
