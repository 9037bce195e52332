"""How long the plan of a large import takes, beside only listing its files.

python -m benchmarks.planning [FILES]
"""

import sys
import tempfile
import time
from pathlib import Path

from conceptloop.images.limits import Limits
from conceptloop.images.plan import make_plan
from conceptloop.images.questions import Reading
from conceptloop.images.sources import open_path


def main(count: int = 100_000) -> None:
    limits = Limits(unpacked_bytes=10**12, files=2 * count, pixels=10**8, classes=1000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = ["image,label,site,patient,age"]
        for day in range(10):
            (folder / f"day {day}").mkdir()
        for number in range(count):
            (folder / f"day {number % 10}/IMG_{number}.jpg").touch()  # a plan reads no photo
            rows.append(f"IMG_{number}.jpg,class {number % 7},site {number % 3},{number // 4},{number % 90}")
        for layout in ("class folders", "a table of five columns"):
            start = time.process_time()
            with open_path(folder, limits) as files:
                listed = time.process_time() - start
                plan, _ = make_plan(files, Reading(), most_classes=limits.classes)
            took = time.process_time() - start
            print(
                f"{layout}: {plan.images:,} images in {took:.1f} s of CPU, {took / listed:.1f}x their listing"
            )
            (folder / "labels.csv").write_text("\n".join(rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
