"""Ours and the peer in turn, on the same cores and inputs: python -m benchmarks.speed [WORD...]

Words choose the jobs whose names hold one of them. Run it on an otherwise idle machine.
"""

import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.timing import compile_to_bytecode

# Settings that pin OpenBLAS to an older kernel would slow ours and the peers alike.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
os.environ["OPENBLAS_NUM_THREADS"] = "1"


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def main(words: list[str]) -> None:
    compile_to_bytecode()
    print("| Job | Ours | Peer | Its time | Ratio | Agreement |\n|---|---|---|---|---|---|")
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if not module.name.startswith("speed_"):
            continue
        for name, job in getattr(import_module(f"benchmarks.{module.name}"), "JOBS", {}).items():
            if words and not any(word in f"{module.name} {name}" for word in words):
                continue
            row = job()
            cells = [row.job, duration(row.ours_s), row.peer, duration(row.peer_s)]
            cells += [f"{row.peer_s / row.ours_s:.1f}", row.agreement]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
