"""Strike a team installation with seeded faults while people work, then audit its records."""

import argparse
import json
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks.faults import users
from benchmarks.faults.audit import audit
from benchmarks.faults.backups import Backups
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.faults import Faults
from conceptloop.app.database import transaction
from conceptloop.app.terminal import say

REVIEWERS = 5


def run(stack: ExitStack, folder: Path, *, count: int, seed: int, takeover: float) -> bool:
    cluster, tally, stop = Cluster(stack, folder, takeover), users.Tally(), threading.Event()
    pool = stack.enter_context(ThreadPoolExecutor(32))
    stack.callback(stop.set)

    engineer = users.Person(cluster.urls, tally)
    concepts = users.set_up(engineer, folder / "parts")
    list(pool.map(lambda lane: users.retrain(engineer, lane), users.SEEDS))  # unbroken, to compare with
    reviewers = [users.Person(cluster.urls, tally, f"Simulated reviewer {n}") for n in range(REVIEWERS)]
    photo = min((folder / "parts").glob("*/*")).read_bytes()
    backups = Backups(folder, tally)
    working = [
        *(pool.submit(users.keep_rating, reviewer, concepts, stop) for reviewer in reviewers),
        *(pool.submit(users.keep_retraining, engineer, lane, stop) for lane in users.SEEDS),
        pool.submit(users.keep_trying_photos, engineer, photo, stop),
        pool.submit(users.keep_running_errands, engineer, folder, stop),
        pool.submit(backups.keep_making, stop),
    ]

    started, faults = time.monotonic(), Faults(cluster, backups, pool, seed=seed, takeover=takeover)
    plan = faults.plan(count)
    for number, (kind, draw) in enumerate(plan, 1):
        faults.kinds[kind](draw)
        say(f"{time.monotonic() - started:5.0f} s  fault {number}: {kind}")
        time.sleep(1 + draw)
        faults.restart_the_exited()
        for task in working:
            if task.done():
                task.result()  # a person who has given up would leave the next fault waiting
    stop.set()
    for task in faults.recoveries + working:
        task.result()
    for job in engineer.ask("GET", "/api/jobs"):  # a request whose answer was lost may have started one
        engineer.wait(job["id"])
    backups.make()  # so that at least one is looked into

    with transaction() as db:
        figures, broken = audit(db, tally, faults.losses)
    broken += backups.flaws + [f"exited by itself: {exit}" for exit in faults.exits]
    head = {
        "faults": Counter(kind for kind, _ in plan),
        "seconds": round(time.monotonic() - started),
        "backups written": backups.whole,
        "backups that failed, and left no file": backups.failed,
    }
    print(json.dumps(head | figures | {"broken": broken}, indent=2))
    return not broken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=108)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--takeover", type=float, default=30, help="CONCEPTLOOP_TAKEOVER_SECONDS")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that Postgres and the rest are stopped
    with ExitStack() as stack:
        if options.keep:
            options.keep.mkdir()
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        passed = run(
            stack, folder.absolute(), count=options.faults, seed=options.seed, takeover=options.takeover
        )
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
