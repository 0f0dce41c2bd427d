"""Follow docs/walkthroughs.md: run its commands, and check each table against the last output."""

import csv
import re
import shlex
from pathlib import Path

import pytest

from tests.commands import ROOT, succeed

SECTIONS = (ROOT / "docs/walkthroughs.md").read_text(encoding="utf-8").split("\n## ")[1:]
BLOCK = re.compile(r"^```sh\n(?P<commands>(?s:.*?))^```|(?P<table>(?:^\|.*\n)+)", re.MULTILINE)
TOLERANCES = {"m": 0.002, "deg": 0.2, "db": 0.3}


def run(command):
    writer, _, command = command.rpartition(" | ")
    stdin = Path(writer.removeprefix("cat ")).read_bytes() if writer else None
    program, name, *arguments = shlex.split(command)
    assert program == "sparsebeam"
    arguments = [ROOT / each if each.startswith("configs/") else each for each in arguments]
    outcome = succeed(name, *arguments, *["--jobs", 1] * (name == "localize"), stdin=stdin)
    assert "Warning" not in outcome.stderr
    if name in ("plot", "report"):
        assert Path(outcome.stderr.removeprefix("Wrote ").strip()).stat().st_size > 10_000
    return outcome.stdout


def check(table, printed):
    header, _, *stated = (re.findall(r" `?([^|`]+?)`? \|", line) for line in table.splitlines())
    for cells, row in zip(stated, csv.DictReader(printed.splitlines()), strict=True):
        for column, cell in zip(header, cells, strict=True):
            if tolerance := TOLERANCES.get(column.rpartition("_")[2]):
                for number in re.findall(r"-?[\d.]+", cell):  # as found, and as in the scene
                    assert float(row[column]) == pytest.approx(float(number), abs=tolerance), cells
            else:
                assert row[column] == cell


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.partition("\n")[0])
def test_the_page_states_what_its_commands_print(section, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = list(BLOCK.finditer(section))
    assert any(block["table"] for block in blocks)
    for block in blocks:
        if block["commands"]:
            *_, printed = map(run, block["commands"].splitlines())
        else:
            check(block["table"], printed)
