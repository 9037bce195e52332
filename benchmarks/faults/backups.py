"""Backups, one after the other, under the same faults. Each is held against its own records."""

import sqlite3
import subprocess
import sys
import threading
import zipfile
from contextlib import closing
from pathlib import Path

from benchmarks.faults.users import Tally
from conceptloop.app.projects.pictures import originals_key, pictures_key

# For each kind of record, the files that it names.
_NAMED = (
    "SELECT weights_key FROM models",
    f"SELECT pack || '{pictures_key('')}' FROM images UNION SELECT pack || '{originals_key('')}' FROM images",
    "SELECT prefix || 'masks/' || mask_set_id || '/' || image_id || '.png' FROM masks"
    " JOIN images ON images.id = image_id JOIN projects ON projects.id = project_id",
    "SELECT 'uploads/' || id || '/0.zip' FROM uploads WHERE project_id IS NOT NULL AND zips != '[]'",
)


class Backups:
    def __init__(self, folder: Path, tally: Tally) -> None:
        self.whole = self.failed = 0
        self.flaws: list[str] = []
        self.process: subprocess.Popen[str] | None = None
        self._file, self._tally = folder / "backup.zip", tally

    def keep_making(self, stop: threading.Event) -> None:
        while not stop.wait(3):
            self.make()

    def make(self) -> None:
        acknowledged = set(self._tally.ratings)
        command = [sys.executable, "-m", "conceptloop.app", "backup", str(self._file)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        said, _ = self.process.communicate()
        if self._file.exists():  # also if it was killed at the very end
            self.whole += 1
            self.flaws += self._lacking(acknowledged)[:3]
            self._file.unlink()
        elif self.process.returncode == 0 or "Traceback" in said:
            self.flaws.append(f"a backup wrote nothing, and gave no plain reason: {said[-300:]}")
        else:
            self.failed += 1

    def _lacking(self, ratings: set[int]) -> list[str]:
        with zipfile.ZipFile(self._file) as archive:
            files = {name.removeprefix("files/") for name in archive.namelist()}
            files -= set(archive.read("deleted.txt").decode().splitlines())
            with closing(sqlite3.connect(archive.extract("records.db", self._file.parent))) as db:
                named = {key for query in _NAMED for (key,) in db.execute(query)}
                ratings -= {rating for (rating,) in db.execute("SELECT id FROM ratings")}
        return [f"a backup lacks {what}" for what in [*(named - files), *(f"rating {id}" for id in ratings)]]
