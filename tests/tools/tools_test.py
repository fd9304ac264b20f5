"""Runs the tools as a user does, on files that NumPy and Python wrote."""

import io
import json
import os
import pickle
import re
import resource
import signal
import subprocess
import time
import unittest
import zipfile
from pathlib import Path

import numpy as np
from harness import ENDLESS, ROOT, ToolTest

DTYPES = {"bool": "?", "f16": "f2", "f32": "f4", "f64": "f8"} | {
    f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)
}


def npy_bytes(array, **options):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, **options)
    return buffer.getvalue()


class NumpyFilesTest(ToolTest):
    def test_every_dtype_and_layout(self):
        self.identity(**{name: name + "[*]" for name in DTYPES})
        cube = np.arange(24).reshape(2, 3, 4) % 7
        for base in (cube, np.asfortranarray(cube), np.array(3), np.zeros((2, 0))):
            for order, save in (("<", np.savez), (">", np.savez_compressed)):
                arrays = {
                    name: base.astype(order + code) for name, code in DTYPES.items()
                }
                save("in.npz", **arrays)
                self.run_model("--inputs in.npz --save out.npz")
                self.assert_saved(arrays)

    def test_npy_versions(self):
        self.identity(x="f32[?,3]")
        x = np.arange(6, dtype="f4").reshape(2, 3)
        for major in (1, 2, 3):
            Path("x.npy").write_bytes(npy_bytes(x, version=(major, 0)))
            self.run_model("--input x=x.npy --save out.npz")
            self.assert_saved({"x": x})

    def test_names_are_kept(self):
        arrays = {name: np.array(1) for name in ("a/b:0", "größe", "k=v", "x.npy")}
        self.identity(**dict.fromkeys(arrays, "i64"))
        np.savez("in.npz", **arrays)
        self.run_model("--inputs in.npz --input k=v=1 --save out.npz")
        with zipfile.ZipFile("out.npz") as saved:
            self.assertEqual(saved.namelist(), [name + ".npy" for name in arrays])

    def test_lists_and_optionals(self):
        self.identity(
            a="list<i64[*]>", b="list<i64[2]>", c="list<f32>", d="optional<i64>"
        )
        ragged = {"a/0": np.arange(3), "a/1": np.array(7)}
        np.savez("in.npz", **ragged, b=[[1, 2], [3, 4]], c=[])
        self.run_model("--inputs in.npz --save out.npz")
        rows = {"b/0": np.array([1, 2]), "b/1": np.array([3, 4])}
        self.assert_saved(ragged | rows | {"c": np.array([])})
        self.assertEqual(
            json.loads(self.run_model("--inputs out.npz --expect in.npz --json")),
            {"a": [[0, 1, 2], 7], "b": [[1, 2], [3, 4]], "c": [], "d": None},
        )

    def test_no_outputs_make_an_empty_archive(self):
        self.model("func @main() {}")
        self.run_model("--save out.npz")
        self.assert_saved({})
        self.run_model("--inputs out.npz")

    def test_unusable_arrays_are_named(self):
        self.identity(x="f32[*]")
        for array, words in [
            (np.array([{}]), "'x': pickled Python objects"),
            (np.array(["a"]), "'x': strings"),
            (np.array([1j]), "'x': complex numbers"),
            (np.zeros(1, [("a", "f4")]), "'x': structured arrays"),
            (np.zeros(1, "f8"), "f64"),
            (np.zeros([1] * 9, "f4"), "rank 9"),
        ]:
            np.savez("in.npz", x=array)
            self.run_model("--inputs in.npz", 2, words)

    def test_damaged_files_are_refused(self):
        self.identity(x="f32[*]")
        x = np.full(100, 1.5, "f4")
        good = npy_bytes(x)
        for data, words in [
            (b"", "it is empty"),
            (b"1,2,3", "not a .npy file"),
            (good[:20], "truncated"),
            (good[:-1], "truncated"),
            (good + b"x", "too long"),
            (good.replace(b"(100,)", b"(-10,)"), "malformed"),
            (
                good.replace(b"(100,), }" + b" " * 16, b"(9" + b"0" * 18 + b",), }"),
                "too large",
            ),
        ]:
            Path("x.npy").write_bytes(data)
            self.run_model("--input x=x.npy", 2, words)
        np.savez("in.npz", x=x)
        archive = Path("in.npz").read_bytes()
        flipped = archive.replace(x[:1].tobytes(), b"\0\0\0\0", 1)
        cuts = [(archive[:size], "truncated") for size in (2, 100, -30, -3, -1)]
        for data, words in [(flipped, "CRC"), *cuts]:
            Path("in.npz").write_bytes(data)
            self.run_model("--inputs in.npz", 2, words)

    def test_another_file_in_place_of_one_is_named(self):
        self.identity(x="f32[*]")
        np.savez("in.npz", x=1)
        kinds = {
            "a .npy file": npy_bytes(np.array(1)),
            "a .npz file": Path("in.npz").read_bytes(),
            "JSON": b'{"x": 1}',
            "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
            "a Python pickle": pickle.dumps(np.array(1)),
            "a web page": b"\r\n\r\n<!DOCTYPE html>",
            "empty": b"",
        }
        for flag, name, expected in [
            ("--input x=", "x.npy", "a .npy file"),
            ("--inputs ", "in.npz", "a .npz file"),
            ("--inputs ", "in.json", "JSON"),
        ]:
            for kind in kinds.keys() - {expected}:
                Path(name).write_bytes(kinds[kind])
                self.run_model(flag + name, 2, f" is {kind}")
        np.save("x.npy", np.array([{}]))
        self.run_model("--input x=x.npy", 2, "pickled Python objects")
        self.run_model("--input x=in.npz", 2, "must end in .npy")
        self.run_model("--inputs x.npy", 2, "must end in .npz or .json")

    def test_a_zip_bomb(self):
        self.identity(x="u8[*]")
        data = npy_bytes(np.zeros(80 << 20, "u1"))
        for method, contents, sizes, words in [
            (zipfile.ZIP_DEFLATED, data[:200], [2**64 - 1], "past the limit"),
            (zipfile.ZIP_DEFLATED, data[:200], [3 << 30] * 2, "past the limit"),
            (zipfile.ZIP_DEFLATED, data, [200], "'0': "),  # It lies about its size.
            (zipfile.ZIP_BZIP2, data[:200], [200], "another method"),
        ]:
            with zipfile.ZipFile("in.npz", "w", method, compresslevel=1) as archive:
                for index, size in enumerate(sizes):
                    archive.writestr(f"{index}.npy", contents)
                    archive.infolist()[-1].file_size = size
            self.assert_refused_cheaply("--inputs in.npz", words)

    def test_a_long_header(self):
        self.identity(x="u8[*]")
        # Putting these elements in order would take minutes.
        for ones, words in [(30_000, "rank 30001"), (40_000, "over 65536 bytes")]:
            shape = "1," * ones + "4000000"
            header = f"{{'descr': 'u1', 'fortran_order': True, 'shape': ({shape})}}"
            start = b"\x93NUMPY\2\0" + len(header).to_bytes(4, "little")
            Path("x.npy").write_bytes(start + header.encode() + bytes(4_000_000))
            self.assert_refused_cheaply("--input x=x.npy", words)


class JsonTest(ToolTest):
    def test_numbers_are_exact(self):
        self.identity(i="i64[?]", u="u64", f="f32[?]", d="f64[?]", h="f16", b="bool[?]")
        floats = [0.1, -0.0, 1e-45, 3.4028235e38, np.nan, np.inf, -np.inf]
        values = {
            "i": [-(2**63), 2**63 - 1],
            "u": 2**64 - 1,
            "f": floats,
            "d": floats,
            "h": 0.1,
            "b": [True, False],
        }
        Path("in.json").write_text(json.dumps(values))
        self.run_model("--inputs in.json --save out.json")
        json.loads(Path("out.json").read_text(), parse_constant=self.fail)
        self.run_model("--inputs out.json --save out.npz")
        codes = ["i8", "u8", "f4", "f8", "f2", "?"]
        self.assert_saved(
            {k: np.array(values[k], code) for k, code in zip(values, codes)}
        )
        self.assertTrue(np.signbit(np.load("out.npz")["f"][1]))

    def test_bf16_survives_both_formats(self):
        self.identity(x="bf16[?]")
        self.run_model("--input x=[1.5,-3] --save out.npz")
        self.assertEqual(np.load("out.npz")["x"].tobytes(), b"\xc0\x3f\x40\xc0")
        self.assertEqual(
            self.run_model("--inputs out.npz"), "x: bf16[2] = [1.5, -3.0]\n"
        )

    def test_an_empty_array_takes_its_shape_from_the_port(self):
        self.identity(x="f32[?,16]", n="i64")
        printed = self.run_model("--input x=[] --input n=1e6")
        self.assertEqual(printed, "x: f32[0,16] = []\nn: i64 = 1000000\n")

    def test_bad_values_name_the_input_and_its_type(self):
        for kind, text, words in [
            ("i8", "128", "128 is not a valid i8"),
            ("u8", "-1", "-1 is not a valid u8"),
            ("i64", "1.5", "1.5 is not a valid i64"),
            ("i64", "9007199254740993.0", "9007199254740993.0 is not"),
            ("i64", "NaN", "NaN is not a valid i64"),
            ("f32", "1e39", "1e39 is not a valid f32"),
            ("f32", "null", "null is not a valid f32"),
            ("bool", "2", "2 is not a valid bool"),
            ("f32[*]", "[[1],[2,3]]", "its rows differ in shape"),
            ("f32[*]", "[1,[2]]", "its rows differ in shape"),
            ("f32[*]", "[[],1]", "its rows differ in shape"),
            ("f32[*]", "[1,", "invalid JSON"),
            ("f32[*]", "[1", "invalid JSON"),
            ("f32[*]", "1,2", "invalid JSON"),
            ("f32[*]", "1],[2", "invalid JSON"),
            ("f32[*]", "[" * 50000 + "]" * 50000, "the JSON nests more than 32 deep"),
            ("list<i64>", "[1,{}]", "element 1: an object is not a valid i64"),
        ]:
            self.identity(x=kind)
            self.run_model(f"--input x={text}", 2, f"'x' must be {kind}: {words}")

    def test_bad_files(self):
        self.identity(x="i64")
        for text, words in [
            ("[1]", "expected a JSON object"),
            ('{"x": 1, "x": 2}', '"x" is given twice'),
            ('{"x": 1,\n"NaN": 2}', "unknown name 'NaN': expected 'x' (i64)"),
            ('{"x": 1\n"y"', "line 2"),
            ('{"x": 1', "unexpected end of input"),
        ]:
            Path("in.json").write_text(text)
            self.run_model("--inputs in.json", 2, words)

    def test_a_file_saved_on_windows(self):
        self.identity(x="f32[2]")
        text = json.dumps({"x": [np.nan, 1.5]}, indent=2) + "\n"
        Path("in.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
        self.assertEqual(self.run_model("--inputs in.json"), "x: f32[2] = [NaN, 1.5]\n")
        Path("in.json").write_text(text, encoding="utf-16")
        self.run_model("--inputs in.json", 2, "it is UTF-16; save it as UTF-8")

    def test_limits(self):
        self.identity(x="f32[*]")
        Path("in.json").write_text('{"x":' + "[" * 2_000_000)
        self.assert_refused_cheaply("--inputs in.json", "nests more than 32 deep")
        os.truncate("in.json", (256 << 20) + 1)
        self.assert_refused_cheaply("--inputs in.json", "at most 256 MiB")
        # A parser that took quadratic time would need many minutes.
        Path("in.json").write_text(json.dumps({"x": [{}] * 500_000}))
        self.run_model("--inputs in.json", 2, "an object is not a valid f32")
        np.save("x.npy", np.zeros((2**40, 0), "f4"))
        for flag in ("--json", "--save out.json"):
            self.run_model(f"--input x=x.npy {flag}", 2, "empty rows")


class RunTest(ToolTest):
    def test_the_programs_in_the_language_guide(self):
        guide = (ROOT / "docs/language.md").read_text()
        programs = [
            code
            for code in re.findall("```\n(.*?)```", guide, re.DOTALL)
            if "@main" in code
        ]
        runs = [
            ("", "sum: i64 = 14"),
            ("", "count: i64 = 4"),
            ("--input scale=0.5", "ys: list of 4 = [0.0, 0.5, 1.0, 1.5]"),
        ]
        for program, (arguments, printed) in zip(programs, runs, strict=True):
            self.model(program)
            self.assertEqual(
                self.run_model(f"--input n=4 --threads 4 {arguments}"), printed + "\n"
            )

    def test_limits_of_the_text_language(self):
        attributes = ", ".join(f"a{index} = 1" for index in range(200_000))
        for body, words in [
            ("if true {" * 200_000 + "}" * 200_000, "deeper than the limit of 64"),
            ("%x = neg f32[99999,99999] 1", "more than 256 MiB in all"),
            (f"%x = neg 1 {{{attributes}}}", "attributes than the limit of 256"),
        ]:
            self.model(f"func @main() {{ {body} }}")
            self.assert_refused_cheaply("", words)

    def test_wrong_and_missing_inputs(self):
        self.identity(speech="f32[?,2]")
        for arguments in ("", "--input speech=[1]", "--input speach=[[1,2]]"):
            self.run_model(arguments, 2, "'speech'")
            self.run_model(arguments, 2, "f32[?,2]")
        self.run_model("--input speech=[] --input speech=[]", 2, "given twice")

    def test_bad_usage(self):
        self.model("func @main() {}")
        for arguments in (
            "--nonsense", "--threads 0", "--timeout 5", "--timeout -1s", "--max-memory lots",
            "--max-memory -1", "--parallel-iterations 0", "--clients 2", "--bench soon",
            "--save out.txt", "--save absent/out.npz", "--save absent/out.json",
            "--inputs absent.npz", "--input x",
        ):  # fmt: skip
            self.assertEqual(self.run_model(arguments, 2, "mlrt-run: "), "")
        self.tool("run", "absent.onnx", 2, "absent.onnx")
        self.assertIn("--max-memory", self.tool("run", "--help"))
        self.assertRegex(self.tool("run", "--version"), r"^mlrt \d+\.\d+\.\d+\n$")

    def test_expect(self):
        self.identity(x="f32[?]", n="i64")
        given = "--input x=[1,NaN,Infinity] --input n=100000 --expect e.npz"
        x = np.array([1.0005, np.nan, np.inf], "f4")
        np.savez("e.npz", x=x, n=100000)
        self.run_model(given)
        self.run_model(given + " --rtol 0 --atol 0", 1, "[0] is 1.0, expected 1.0005")
        for expected, status, words in [
            ({"n": 100001}, 1, "'n' is 100000, expected 100001"),
            ({"x": -x}, 1, "differs in 2 of 3 elements"),
            ({"x": np.ones(3, "f4")}, 1, "[1] is NaN"),
            ({"x": x[:2]}, 1, "is f32[3], expected f32[2]"),
            ({"y": x}, 2, "unknown name 'y'"),
            ({}, 2, "no values"),
        ]:
            np.savez("e.npz", **expected)
            self.run_model(given, status, words)

    def test_failures_and_limits(self):
        self.model("func @main(%n: i64) -> (q: i64) {\n%q = div 1, %n\nreturn %q }")
        self.run_model("--input n=0 --save out.npz", 1, "division by zero")
        self.assertEqual(os.listdir(), ["m.mlasm"])
        self.model(ENDLESS)
        self.run_model("--timeout 10ms", 3, "deadline")
        self.model(
            "func @main(%n: i64[1]) -> (y: i64[?]) {\n%y = tile [1, 2], %n\nreturn %y }"
        )
        self.run_model("--input n=[1000000] --max-memory 8MiB", 3, "memory")
        self.run_model("--input n=[1000000] --max-memory 64MiB")

    def test_ctrl_c(self):
        self.model(ENDLESS)
        for wait in (0, 0.2):
            with subprocess.Popen([ROOT / "tools/mlrt-run", "m.mlasm"]) as process:
                # Its second thread is the one that takes the signal.
                while len(os.listdir(f"/proc/{process.pid}/task")) < 2:
                    time.sleep(0.001)
                time.sleep(wait)
                process.send_signal(signal.SIGINT)
                self.assertEqual(process.wait(), 130)

    def test_a_failed_write_keeps_the_old_file(self):
        def limit_file_size():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        self.model("func @main() -> (y: f32[?]) { return f32[10000] 1 }")
        for tool, flag, name in [
            ("run", "--save", "out.npz"),
            ("run", "--save", "out.json"),
            ("compile", "-o", "out.mlrt"),
        ]:
            Path(name).write_text("old")
            self.tool(
                tool, f"m.mlasm {flag} {name}", 2, name, preexec_fn=limit_file_size
            )
            self.assertEqual(Path(name).read_text(), "old")
            os.remove(name)
            self.assertEqual(os.listdir(), ["m.mlasm"])

    def test_no_tool_overwrites_what_it_reads(self):
        self.model("func @main() {}")
        Path("in.json").write_text("{}")
        self.tool("compile", "m.mlasm -o ./m.mlasm", 2, "it is an input")
        self.tool("compile", "m.mlasm -o in.json", 2, "is not a compiled program")
        for _ in range(2):
            self.tool("compile", "m.mlasm -o any.name")
        self.run_model("--trace m.mlasm", 2, "it is an input")
        self.run_model("--inputs in.json --trace in.json", 2, "it is an input")
        self.run_model("--save out.json --trace out.json", 2, "the same file")

    def test_bench_prints_one_object(self):
        self.identity(x="i64")
        timing = json.loads(
            self.run_model("--input x=1 --bench 20ms --clients 3 --json")
        )
        self.assertGreaterEqual(timing["runs"], 3)
        self.assertTrue(0 < timing["median_ms"] <= timing["p99_ms"])
        self.assertGreater(timing["runs_per_second"], 0)

    def test_printing_is_abridged_and_safe_for_terminals(self):
        self.model('func @main() -> ("\\033[2J\\n": i8[?]) { return i8[999] 1 }')
        self.assertEqual(
            self.run_model(), "\\x1b[2J\\x0a: i8[999] = [1, 1, 1, ..., 1, 1, 1]\n"
        )
        self.model('func @main(%"\\033[2J": i8) {}')
        self.run_model("", 2, "[2J")
        self.run_model("", 2, "\\x1b")


class CompileTest(ToolTest):
    def test_a_dump_compiles_back_to_the_same_bytes(self):
        self.model("""
            func @main(%x: f32[?,9]) -> (y: f32[?,9]) {
              %y = add %x, f32[9] [1, 2, 3, 4, 5, 6, 7, 8, 0.1]
              return %y
            }""")
        self.tool("compile", "m.mlasm -o a.mlrt")
        Path("dump.mlasm").write_text(self.tool("dump", "a.mlrt"))
        self.tool("compile", "-O0 dump.mlasm -o b.mlrt")
        self.assertEqual(Path("a.mlrt").read_bytes(), Path("b.mlrt").read_bytes())
        printed = self.tool("run", "b.mlrt --input x=[[1,1,1,1,1,1,1,1,0]]")
        self.assertIn("[[2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 0.1]]", printed)

    def test_input_shapes_are_narrowed(self):
        self.identity(x="f32[*]", y="i64[*]")
        self.tool(
            "compile", "--input-shape x=1,?,16 --input-shape y= m.mlasm -o a.mlrt"
        )
        self.assertIn("(%x: f32[1,?,16], %y: i64)", self.tool("dump", "a.mlrt"))
        for arguments in (
            "",
            "-o a.mlrt --input-shape x=a",
            "-o a.mlrt --input-shape z=1",
            "-o a.mlrt -O9",
            "-o a.mlrt --disable absent",
        ):
            self.tool("compile", "m.mlasm " + arguments, 2)

    def test_explain(self):
        self.model("""
            func @main(%go: bool) -> (y: i64) {
              %y = while %go, 1 {name = "doubling"} (%i, %x) {
                %next = add %x, %x
                %more = less %next, 100
                yield %more, %next
              }
              return %y
            }""")
        (loop,) = json.loads(self.tool("compile", "m.mlasm --explain --json"))["loops"]
        self.assertEqual(loop["name"], "doubling")
        printed = self.tool("compile", "m.mlasm --explain -o a.mlrt")
        self.assertIn(f"doubling: {loop['form']}, window {loop['window']}", printed)
        self.assertEqual(loop["native"], "\n  native: yes\n" in printed)
        self.assertIn(loop["native_obstacle"], printed)
        self.assertEqual(
            self.tool("run", "a.mlrt --input go=true --no-native-code"),
            self.tool("run", "a.mlrt --input go=true"),
        )

    def test_explain_of_a_map(self):
        def native(body):
            self.model(f"""
                func @main(%xs: f32[?,2]) -> (ys: f32[?,2]) {{
                  %n = dim %xs {{axis = 0}}
                  %go = less 0, %n
                  %none = list_new {{dtype = f32}}
                  %all = while %go, %none (%i, %list: list<f32[2]>) {{
                    %x = gather %xs, %i
                    {body}
                    %y = mul %a, %x
                    %longer = list_push %list, %y
                    %j = add %i, 1
                    %more = less %j, %n
                    yield %more, %longer
                  }}
                  %ys = list_stack %all {{empty_shape = [2]}}
                  return %ys
                }}""")
            printed = self.tool("compile", "m.mlasm --explain --json")
            (loop,) = json.loads(printed)["loops"]
            return loop["native_obstacle"]

        if "AVX2" in native("%a = exp %x"):
            self.skipTest("this processor gets no native code")
        self.assertEqual(native("%a = exp %x"), "")
        self.assertEqual(native("%a = softmax %x"), "")
        self.assertIn("call kernels", native("%a = sin %x"))
        self.assertRegex(native("%a = cum_sum %x, [0]"), "^cum_sum at .*its kernel")

    def test_bad_models(self):
        self.model("func @main() {\n  %a = nope 1\n}")
        self.tool(
            "compile",
            "m.mlasm -o a.mlrt",
            2,
            "m.mlasm:2:8: unknown op 'nope'\n  %a = nope 1\n       ^",
        )
        self.assertEqual(os.listdir(), ["m.mlasm"])
        Path("a.mlrt").write_text("hello")
        for tool in ("run", "dump"):
            self.tool(tool, "a.mlrt", 2, "not a .mlrt file")
        self.tool("dump", "m.mlasm", 2, "mlrt-compile makes one")


if __name__ == "__main__":
    unittest.main()
