"""Checks every job of a study before the first one trains."""

from collections.abc import Iterator, Mapping, Sequence

from crackgauge.errors import CrackgaugeError, SettingsError
from crackgauge.experiments.studies.definition import Variant, extremes
from crackgauge.experiments.training.building import build_module
from crackgauge.experiments.training.data import LoadedSets
from crackgauge.experiments.training.steps import check_settings, run_key
from crackgauge.progress import track


def _check_variant(variant: Variant, seeds: Sequence[int], fold: int | None, sets: LoadedSets) -> None:
    for settings in [variant.settings(seed, fold) for seed in seeds]:
        if settings.processes > 1:
            raise SettingsError("A study gives each job one GPU, and uses all of them: leave out devices and nodes.")
    for edge in extremes(variant.space):
        run_key(variant.settings(seeds[0], fold, edge), sets.load(settings), sets.workspace)
    check_settings(settings)
    if settings.starts_pretrained(settings.model):
        build_module(settings, pretrained=True)  # its weights may fail to download
    sets.load(settings)


def _check_table(variants: Sequence[Variant], fold: int | None, sets: LoadedSets) -> Iterator[str]:
    baseline = variants[0].settings(0, fold)
    seen: dict[tuple[str, str], Variant] = {}
    for variant in variants:
        settings = variant.settings(0, fold)
        data = sets.load(settings)
        if (settings.budget, data.fingerprint) != (baseline.budget, sets.load(baseline).fingerprint):
            yield (
                f"{variant.name} has other photos, splits or another budget than {variants[0].name}, so they cannot "
                "share a table. Give those under `settings`, or under `vary` for a table each."
            )
        identity = run_key(settings, data, sets.workspace), repr(variant.space)
        if seen.setdefault(identity, variant) is not variant:
            yield f"{variant.name} is the same run as {seen[identity].name}."


def check_study(
    tables: Mapping[str, Sequence[Variant]], seeds: Sequence[int], folds: Sequence[int | None], sets: LoadedSets
) -> None:
    """Raise one SettingsError that lists the faults of all jobs."""
    faults: dict[str, list[str]] = {}
    for variant in track([variant for variants in tables.values() for variant in variants], "Checking the jobs"):
        try:
            _check_variant(variant, seeds, folds[0], sets)
        except CrackgaugeError as error:
            faults.setdefault(str(error), []).append(variant.name)
    lines = [f"{'; '.join(names)}: {fault}" for fault, names in faults.items()] or [
        line for variants in tables.values() for fold in folds for line in _check_table(variants, fold, sets)
    ]
    if lines:
        raise SettingsError("\n".join(["Nothing was trained.", *dict.fromkeys(lines)]))
