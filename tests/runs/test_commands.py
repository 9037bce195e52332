import re
from pathlib import Path

import pytest
from typer.main import get_command

from conceptloop.app.cli import create_cli
from tests.support.runs import API


def test_retrain_prints_one_json_object_with_the_dashboards_figures(flagged, cli):
    done = cli("retrain", "parts", "--setting", "head", "--method", "core", "--budget", 5, "--json")
    assert done.status == 0
    printed, shown = done.json(), flagged.get(f"{API}/runs/1/results").json()
    for key in ("ias_before", "ias_after", "delta_ias", "verdict"):
        assert printed[key] == shown["run"][key]
    assert [(each["id"], each["status"]) for each in printed["concepts"]] == [
        (flag["id"], flag["status"]) for flag in shown["run"]["flags"]
    ]
    assert "seldom repairs" in done.err
    assert (shown["run"]["options"]["setting"], shown["budgets"]) == ("head", [0.05, 0.05])


def test_retrain_harder_reports_the_run_that_export_takes(flagged, cli, tmp_path):
    done = cli("retrain", "parts", "--harder", "--epochs", 1)
    exported = cli("export", "parts", "--report", tmp_path / "report.html", "--json").json()
    assert len(flagged.get(f"{API}/runs").json()) == 4
    assert done.out.startswith(f"Run {exported['run']}: ")
    assert "IAS" in done.out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nothing"], "no project “nothing”"),
        (["parts", "--lambda", "nan"], "--lambda"),
        (["parts", "--learning-rate", "0"], "--learning-rate"),
        (["parts", "--pretrained"], "setting “new”"),
    ],
)
def test_a_refusal_is_one_line_that_names_its_cause(flagged, cli, arguments, cause):
    refused = cli("retrain", *arguments, "--json")
    assert (refused.status, refused.out, refused.err.count("\n")) == (1, "", 1)
    assert cause in refused.err


def test_every_command_and_option_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text("utf-8")
    commands = get_command(create_cli()).commands
    flags = {
        (each.secondary_opts or each.opts)[0] for command in commands.values() for each in command.params
    }
    names = [*commands, *(flag for flag in flags if flag.startswith("--"))]
    assert [name for name in names if not re.search(f"`{name}[ `]", manual)] == []
