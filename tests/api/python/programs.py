"""Small programs for the tests, which run from the repository's root."""

import tempfile
from pathlib import Path

import mlrt

ENDLESS = {"n": 2**62}

# Collects i * i for each i below n, and fails at i = bad.
SQUARES = """
func @main(%n: i64, %bad: i64) -> (squares: i64[?], count: i64) {
  %empty = list_new {dtype = i64}
  %all, %count = while true, %empty, 0 (%i, %list: list<i64>, %done) {
    %gap = sub %bad, %i
    %one = div %gap, %gap
    %square = mul %i, %i
    %same = mul %square, %one
    %longer = list_push %list, %same
    %next = add %done, %one
    %more = less %next, %n
    yield %more, %longer, %next
  }
  %squares = list_stack %all {empty_shape = []}
  return %squares, %count
}
"""


def assemble(text, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "test.mlasm")
        path.write_text(text)
        return mlrt.load(path, **options)


def identity(type):
    return assemble(f"func @main(%x: {type}) -> (y: {type}) {{\n return %x\n}}")


def example(name, **options):
    return mlrt.load(f"examples/{name}.mlasm", **options)
