"""schemathesis sends every operation of the OpenAPI description fitting and unfitting requests."""

import subprocess
import sys

import pytest

from conceptloop.app.accounts import service, tokens
from conceptloop.app.database import transaction
from tests.support.live import Server

# Real ids most of the time, or nearly every request would end at "no such project".
CONFIG = """
[dictionaries.ids]
values = [1]

[parameters]
"path.project_id" = { dictionary = "ids", probability = 0.9 }
"path.run_id" = { dictionary = "ids", probability = 0.7 }
"path.concept_id" = { dictionary = "ids", probability = 0.7 }
"path.image_id" = { dictionary = "ids", probability = 0.7 }
"""


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(after_run, tmp_path):
    with transaction() as db:
        secret = tokens.issue(db, service.local_user(db), "api", None)
    (tmp_path / "schemathesis.toml").write_text(CONFIG)

    with Server("serve", "--no-worker") as live:
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{live.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {secret}", "--checks", "not_a_server_error"),
            *("--phases", "coverage,fuzzing", "--max-examples", "25", "--generation-deterministic"),
        ]
        # Operations that take away what the others need come later, and deleting the project comes last.
        later, last = "^(correct|apply_fix|revoke_token|change_person)_api", "^delete_project_api"
        for verb, pattern in [("exclude", f"{later}|{last}"), ("include", later), ("include", last)]:
            selected = [*command, f"--{verb}-operation-id-regex", pattern]
            result = subprocess.run(selected, cwd=tmp_path, capture_output=True, text=True)
            assert result.returncode == 0, result.stdout + result.stderr
            print(result.stdout)
