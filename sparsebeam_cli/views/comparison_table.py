"""Several methods' results as tables, and as JSON."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from sparsebeam_cli.io.results import Result
from sparsebeam_cli.views.tables import region_level_text, region_total, text_table, without_nan

Entries = Sequence[tuple[Result, dict[str, Any]]]  # each result with its summary

_MOST_SOURCES = 10  # of each method in the text; the JSON has them all


def comparison_text(entries: Entries) -> Iterator[str]:
    """The summaries, each method's strongest sources, and the regions' levels."""
    results = [result for result, _ in entries]
    labels = dict.fromkeys(result.scale.label for result in results)
    yield f"# levels in {'; '.join(labels)}"
    yield from text_table(list(entries[0][1]), [list(row.values()) for _, row in entries])

    names = results[0].sources.dtype.names or ()
    columns = [*names[len(results[0].time_s) == 1 : names.index("power")], "level_db"]
    rows = [
        [result.method, *row]
        for result in results
        for row in result.sources[(-result.sources["power"]).argsort()[:_MOST_SOURCES]][
            columns
        ].tolist()
    ]
    if rows:
        yield ""
        yield from text_table(["method", *columns], rows)

    levels = {result.method: _region_levels(result) for result in results if result.regions}
    if levels:
        regions = next(iter(levels.values()))
        rows = [
            [name, *(region_level_text(each[name]) for each in levels.values())] for name in regions
        ]
        yield ""
        yield from text_table(["region", *(f"{method}_db" for method in levels)], rows)


def comparison_json(entries: Entries, head: dict[str, Any]) -> Iterator[str]:
    """A line for each method, which starts with the keys of `head`."""
    for result, summary in entries:
        names = result.sources.dtype.names or ()
        rest = {
            "level_units": result.scale.label,
            "warnings": result.warnings,
            "regions": without_nan(_region_levels(result).items()),
            "sources": [
                without_nan(zip(names, row, strict=True)) for row in result.sources.tolist()
            ],
        }
        yield json.dumps(head | without_nan(summary.items()) | rest)


def _region_levels(result: Result) -> dict[str, float]:
    return {
        name: float(result.scale.level_db(region_total(power)))
        for name, power in result.regions.items()
    }
