"""Compares mlrt with a peer on seeded random models. It knows no model format.

def relu(draw):
    x = draw.tensor(draw.pick(*FLOATS), draw.shape())
    return Case("model.onnx", model_of("Relu", x), {"x": x})

main(Suite({"Relu": relu}, supported_ops=["Relu"], run_peer=run_peer))
"""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tests.differential.draw import Draw
from tests.differential.outcomes import array_difference, difference, failed
from tests.differential.worker import Worker

MLRT_WORKER = "tests/differential/mlrt_worker"
VERDICTS = ("compared", "both fail", "by oracle", "excused", "WRONG")


@dataclass
class Case:
    """One model with its inputs."""

    file_name: str  # Its extension tells mlrt the format.
    model: bytes
    inputs: dict
    load_options: dict = field(default_factory=dict)  # For mlrt.load().
    compare: Callable = array_difference  # Of one array of ours and the peer's.
    details: Any = None  # For the suite's own use. A replay prints it.


@dataclass(frozen=True)
class Excuse:
    """A known way for the peer to be wrong, or to have no answer."""

    ops: Collection[str] | None  # None stands for all.
    reason: str
    applies: Callable  # Of the case, our outcome and the peer's.
    # The right outcome of a case, which ours must then match. It may give None,
    # if it cannot tell. Without an oracle, our outcome goes unchecked.
    oracle: Callable | None = None


@dataclass(frozen=True)
class Suite:
    generators: Mapping[str, Callable[[Draw], Case]]
    supported_ops: Collection[str]  # Each must have a generator.
    run_peer: Callable  # From a case to an outcome.
    excuses: Sequence[Excuse] = ()


def judge(op, case, ours, theirs, excuses):
    """One of VERDICTS, and the excuse's reason or what is wrong."""
    found = difference(ours, theirs, case.compare)
    if found is None:
        return "both fail" if failed(ours) else "compared", None
    if failed(ours) and ours.is_crash:
        return "WRONG", found
    for excuse in excuses:
        if excuse.ops is not None and op not in excuse.ops:
            continue
        if not excuse.applies(case, ours, theirs):
            continue
        if excuse.oracle is None:
            return "excused", excuse.reason
        if (right := excuse.oracle(case)) is None:
            continue
        if (other := difference(ours, right, case.compare)) is None:
            return "by oracle", excuse.reason
        found += f"; against the oracle for '{excuse.reason}': {other}"
    return "WRONG", found


def _parse_flags(default_models):
    parser = argparse.ArgumentParser(description="Compares mlrt with a peer.")
    add = parser.add_argument
    add("--models", type=int, default=default_models, help="how many for each op")
    add("--op", nargs="+", action="extend", help="only these ops")
    add("--first-seed", type=int, default=0)
    add("--replay", type=int, metavar="SEED", help="print one model and its outcomes")
    add("--save", type=Path, metavar="FOLDER", help="where a replay writes its model")
    add("--show", type=int, default=3, help="the most disagreements shown for an op")
    return parser.parse_args()


def _show(case, ours, theirs, folder):
    print(case.details, f"options: {case.load_options}", sep="\n")
    for name, value in [*case.inputs.items(), ("mlrt", ours), ("the peer", theirs)]:
        print(f"{name}: {value!r}")
    if folder:
        folder = Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / case.file_name).write_bytes(case.model)
        arrays = {k: v for k, v in case.inputs.items() if isinstance(v, np.ndarray)}
        np.savez(folder / "inputs.npz", **arrays)


def _print_row(name, cells):
    print(f"{name:36}", *(f"{cell:>10}" for cell in cells), flush=True)


def main(suite, default_models=10):
    """Runs what the command line asks for, and exits with 1 if anything is wrong."""
    flags = _parse_flags(default_models)
    ops = flags.op or sorted({*suite.supported_ops, *suite.generators})
    if missing := [op for op in ops if op not in suite.generators]:
        sys.exit(f"no generator for {', '.join(missing)}")
    seeds = range(flags.first_seed, flags.first_seed + flags.models)
    if flags.replay is not None:
        seeds = [flags.replay]

    np.seterr(all="ignore")
    run_mlrt = Worker(MLRT_WORKER)
    totals, reasons = Counter(), Counter()
    _print_row("", VERDICTS)
    for op in ops:
        counts = Counter()
        for seed in seeds:
            replay = f"--op {op} --replay {seed}"
            try:
                case = suite.generators[op](Draw(op, seed))
                ours = run_mlrt(
                    case.file_name, case.model, case.inputs, case.load_options
                )
                theirs = suite.run_peer(case)
                if flags.replay is not None:
                    _show(case, ours, theirs, flags.save)
                verdict, why = judge(op, case, ours, theirs, suite.excuses)
            except Exception as error:
                error.add_note(f"The test itself failed on {replay}")
                raise
            counts[verdict] += 1
            if verdict == "WRONG" and counts[verdict] <= flags.show:
                print(f"{replay}: {why}")
            elif verdict != "WRONG" and why:
                reasons[verdict, why] += 1
        _print_row(op, [counts[verdict] for verdict in VERDICTS])
        totals += counts
    _print_row(f"{len(ops)} ops", [totals[verdict] for verdict in VERDICTS])
    for (verdict, reason), count in reasons.most_common():
        print(f"{count:7} {verdict}: {reason}")
    sys.exit(1 if totals["WRONG"] else 0)
