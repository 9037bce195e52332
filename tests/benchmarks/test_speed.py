import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.usefixtures("browser")  # it skips where Chromium is missing
def test_the_speed_benchmark_drives_commands_api_browser_and_python(tmp_path):
    parts = [
        "start",
        "cold",
        "api-small",
        "browser-small",
        "python-small",
        "conditions",
        "import",
        "scale",
        "pages",
    ]
    command = [sys.executable, "-m", "benchmarks.speed", "--smoke", "--inputs", tmp_path, *parts]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    rows = [line.split(" | ") for line in done.stdout.splitlines() if line.startswith("| ")][1:]
    assert list(dict.fromkeys(row[0].removeprefix("| ") for row in rows)) == parts
    assert sum(row[1] == "Verdict" for row in rows) == 4
