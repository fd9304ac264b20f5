"""Starts the mlrt-serve that it is given, and prints one answer over HTTP."""

import json
import re
import subprocess
import sys
import urllib.request

command = [sys.argv[1], "examples/count.mlasm", "--http-port=0", "--grpc-port=0"]
request = {"inputs": [{"name": "n", "datatype": "INT64", "shape": [], "data": [100]}]}

with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
    try:
        log = ""
        while not re.search(r"\bready\b", log):
            log += server.stderr.readline() or sys.exit(f"the server ended:\n{log}")
        port = re.search(r"http_port\W+(\d+)", log)
        url = f"http://127.0.0.1:{port[1]}/v2/models/count/infer"
        with urllib.request.urlopen(url, json.dumps(request).encode(), 120) as answer:
            for output in json.load(answer)["outputs"]:
                print(output["name"], output["data"])
    finally:
        server.terminate()
        server.communicate()
sys.exit(server.returncode)
