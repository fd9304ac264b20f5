"""Writes small files of values, for the ports of tensor_files_fuzzer.cc."""

import json
import sys
from pathlib import Path

import numpy as np

CODES = {"bool": "?", "f16": "f2", "f32": "f4", "f64": "f8"} | {
    f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)
}


def main(folder: Path) -> None:
    table = np.arange(6).reshape(2, 3)
    for name, code in CODES.items():
        array = table.astype(code)
        np.save(folder / f"{name}.npy", array)
        np.save(folder / f"{name}_turned.npy", table.astype(">" + code).T)
        (folder / f"{name}.json").write_text(json.dumps({name: array.tolist()}))
        (folder / f"{name}.input").write_text(f"{name}=[1, 0.0]")
    np.save(folder / "scalar.npy", 1.5)
    np.save(folder / "empty.npy", np.zeros((3, 0)))
    np.save(folder / "pickled.npy", np.array([{}]))
    np.savez(folder / "stored.npz", **{"list/0": table, "list/1": 2, "f32": 1})
    np.savez(folder / "rows.npz", list=table)
    np.savez_compressed(folder / "deflated.npz", rows=table)
    kinds = {"rows": [], "list": [[np.nan], -np.inf], "may=be": None, "bf16": 1e-3}
    (folder / "kinds.json").write_text(json.dumps(kinds))
    (folder / "optional.input").write_text('may=be="Infinity"')


if __name__ == "__main__":
    main(Path(sys.argv[1]))
