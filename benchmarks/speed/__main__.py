"""Time every step through the command line, the API, the browser and Python, with peak memory.

Needs Linux. Prints a Markdown table, row by row. Inputs are generated, and kept for the next run.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil
from platformdirs import user_cache_path

from benchmarks.speed import browser, loop, mark, pages, python, targets
from benchmarks.speed.bench import Bench
from benchmarks.speed.inputs import LARGE, SMALL

PARTS: dict[str, Callable[[Bench], None]] = {
    "start": targets.start,
    "cold": targets.cold,
    "demo": targets.demo,
    **{
        f"{name}-{size}": partial(way, case=case)
        for size, case in (("small", SMALL), ("large", LARGE))
        for name, way in (
            ("commands", loop.by_commands),
            ("api", loop.by_api),
            ("browser", browser.by_browser),
            ("python", python.by_python),
        )
    },
    "conditions": loop.conditions,
    "mark": mark.mark,
    "import": targets.importing,
    "memory": targets.memory,
    "time-left": targets.time_left,
    "scale": targets.scale,
    "pages": pages.under_load,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(PARTS)}")
    parser.add_argument("--inputs", type=Path, default=user_cache_path("conceptloop") / "speed")
    parser.add_argument("--smoke", action="store_true", help="tiny inputs: shows only that the parts run")
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"no part is called {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    print(f"{len(os.sched_getaffinity(0))} cores, {psutil.virtual_memory().total / 1e9:.0f} GB of memory\n")
    print("| Part | Step | Result | Peak memory, all processes | Largest process |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="conceptloop-speed-") as folder:
        bench = Bench(Path(folder), options.inputs.absolute(), smoke=options.smoke)
        for part in options.parts or PARTS:
            bench.part = part
            PARTS[part](bench)


if __name__ == "__main__":
    main()
