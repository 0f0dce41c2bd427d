"""Several methods on the same spectra."""

import math
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparsebeam_cli.config.loading import LoadedConfig, load_config
from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.io.results import Result
from sparsebeam_cli.io.truth import Truth
from sparsebeam_cli.limits import MAX_SPECTRA_BYTES, refuse_above
from sparsebeam_cli.pipeline.compare_truth import Referee
from sparsebeam_cli.pipeline.gathering import InputRef
from sparsebeam_cli.pipeline.job import open_job
from sparsebeam_cli.pipeline.localize import Progress, no_progress, result_in_memory
from sparsebeam_cli.pipeline.moving.staging import obstacle
from sparsebeam_cli.pipeline.workers import Workers
from sparsebeam_cli.settings import as_listed
from sparsebeam_cli.sources.scoring import median_size


class Entry(NamedTuple):
    result: Result
    summary: dict[str, Any]  # its row of the table


def load_configs(source: Path | None, overrides: Sequence[str], methods: str) -> list[LoadedConfig]:
    """A config for each of the comma-separated methods.

    The config's own method keeps its keys, and an override METHOD.KEY=VALUE goes to that method.
    """
    names = list(dict.fromkeys(as_listed(name.strip(), METHODS) for name in methods.split(",")))
    for name in filter(None, names):
        if name not in METHODS:
            raise InputError(
                f"--methods names {name!r}, which is no method; choose from {', '.join(METHODS)}."
            )
    own: dict[str, list[str]] = {name: [] for name in names if name}
    if not own:
        raise InputError("--methods is empty; name some, as in --methods cbf,clean-sc,ibf.")
    shared = ["holography=null"]
    for text in overrides:
        section, _, rest = text.partition(".")
        if (name := as_listed(section.strip(), own)) in own:
            own[name].append(f"method.{rest}")
        else:
            shared.insert(-1, text)
    configured = load_config(source, shared).config.method.name
    configs = []
    for name, keys in own.items():
        switch = [] if name == configured else [f"method={{name: {name}}}"]
        without_levels = ["regions={}"] if METHODS[name].kind == "pseudo" else []
        configs.append(load_config(source, [*shared, *switch, *keys, *without_levels]))
    return configs


def compare_methods(
    given: InputRef,
    configs: Sequence[Config],
    truth: Truth | None,
    workers: Workers,
    progress: Progress = no_progress,
) -> Iterator[Entry]:
    # If one method needs the virtual rotating array, all get it.
    hardest = next((each for each in configs if each.motion and obstacle(each)), configs[0])
    with open_job(given, hardest, workers.jobs) as job:
        referee = truth and Referee(truth, job)
        plan = job.measurement.plan
        size = 16 * len(plan.time_s) * len(plan.frequency_hz) * len(job.model.mics_m) ** 2
        refuse_above(MAX_SPECTRA_BYTES, size, "bytes of spectra", "set input.duration_s")
        phases = any(config.method.wants_phases for config in configs)
        onsets = any(config.method.wants_onsets for config in configs)
        report = partial(progress, "spectra")
        frames = list(job.measurement.frames(workers.jobs, report, phases, onsets))
        for index, config in enumerate(configs):
            progress("methods", index / len(configs))
            own = {"method": config.method, "regions": config.regions}
            start_s = time.perf_counter()
            result = result_in_memory(
                job, workers, job.measurement.config.model_copy(update=own), frames
            )
            summary = _summary(result, time.perf_counter() - start_s)
            if referee:
                score = referee.score(result)
                summary |= {
                    f"position_error_{'deg' if referee.by_direction else 'm'}": median_size(
                        score.position_errors
                    ),
                    "level_error_db": median_size(score.level_errors_db),
                    "misses": score.misses,
                    "false_sources": score.false_sources,
                }
            yield Entry(result, summary)


def _summary(result: Result, seconds: float) -> dict[str, Any]:
    has_levels = METHODS[result.method].kind != "pseudo" and len(result.sources)
    return {
        "method": result.method,
        "run_time_s": seconds,
        "explained": round(float(np.mean(result.diagnostics["explained"])), 3),
        "n_sources": len(result.sources),
        "strongest_db": float(result.sources["level_db"].max()) if has_levels else math.nan,
    }
