"""The changes between two results, as text and as JSON."""

import json
import math
from collections.abc import Iterator
from typing import Any

from sparsebeam_cli.views.changes import Change, Changes
from sparsebeam_cli.views.tables import region_level_text, text_table, without_nan

_LEVELS = ["before_db", "after_db", "change_db", "change_error_db"]


def change_text(change: Change) -> str:
    """The change, or the bound that the floor sets it."""
    for key, sign in (("change_db", ""), ("change_at_most_db", "< "), ("change_at_least_db", "> ")):
        if not math.isnan(change[key]):
            return f"{sign}{change[key]:+z.2f}"
    return "-"


def changes_text(changes: Changes, level_units: str) -> Iterator[str]:
    yield f"# levels in {level_units}; change is after less before, with its standard error"
    by_band = [
        {"region": region["region"]} | band
        for region in changes.regions
        for band in region["bands"]
        if len(region["bands"]) > 1 and not math.isnan(_louder(band))
    ]
    tables = {
        "regions": changes.regions,
        "regions by band, but for those below the floor in both": by_band,
        "all listed sources, by band": changes.bands,
        "sources": changes.sources,
    }
    for title, rows in tables.items():
        if rows:
            names = list(rows[0])[: list(rows[0]).index("before_db")]
            yield from ("", f"# {title}")
            yield from text_table([*names, *_LEVELS], [_cells(each, names) for each in rows])


def changes_json(changes: Changes, head: dict[str, Any]) -> str:
    def plain(change: Change) -> Change:
        bands = {"bands": [*map(plain, change["bands"])]} if "bands" in change else {}
        return without_nan(item for item in change.items() if item[0] != "bands") | bands

    parts = {
        name: [*map(plain, getattr(changes, name))] for name in ("regions", "bands", "sources")
    }
    return json.dumps(head | parts | {"warnings": changes.warnings})


def _louder(change: Change) -> float:
    return change["after_db"] if math.isnan(change["before_db"]) else change["before_db"]


def _cells(change: Change, names: list[str]) -> list[Any]:
    levels = [region_level_text(change[key]) for key in _LEVELS[:2]]
    return [*map(change.get, names), *levels, change_text(change), change["change_error_db"]]
