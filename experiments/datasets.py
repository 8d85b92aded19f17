"""From `--data` to split samples that know what they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from crackgauge.datamodules.field_mix import SHIP_SETS, read_ship_sets
from crackgauge.datamodules.splits import Splits, split_samples, subset
from crackgauge.detection.spec import DataCredit
from crackgauge.errors import DataError
from crackgauge.experiments.rendered_sets import RENDERS, rendered_photos
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.workspace import Workspace
from crackgauge.labels.folder import read_folder
from crackgauge.labels.public_sets import PUBLIC_SETS
from crackgauge.labels.sample import SPLITS, Sample

RENDERED, SHIP = "rendered", "ship"


@dataclass(frozen=True)
class LabelledSet:
    name: str
    splits: Splits
    credits: tuple[DataCredit, ...]

    @cached_property
    def fingerprint(self) -> str:
        return self.splits.fingerprint()

    @property
    def description(self) -> str:
        train, val, test = (len(self.splits[split]) for split in SPLITS)
        return f"{self.name}: {train} to train, {val} to validate, {test} to test"


def _credits(names: Sequence[str]) -> tuple[DataCredit, ...]:
    return tuple(
        DataCredit(name=name, licence=PUBLIC_SETS[name].licence, credit=PUBLIC_SETS[name].credit) for name in names
    )


def _prefixed(name: str, samples: Sequence[Sample]) -> list[Sample]:
    return [replace(sample, name=f"{name}/{sample.name}", parent=f"{name}/{sample.parent}") for sample in samples]


def _ship(settings: RunSettings) -> LabelledSet:
    """Each set is split on its own, so that every split holds some of each."""
    rule = settings.split
    whole = rule.model_copy(update={"max_val": None, "max_test": None})
    parts = [split_samples(_prefixed(name, samples), whole) for name, samples in read_ship_sets().items()]
    train, val, test = ([sample for part in parts for sample in part[split]] for split in SPLITS)
    splits = Splits(tuple(train), subset(val, rule.max_val, rule.seed), subset(test, rule.max_test, rule.seed))
    return LabelledSet(SHIP, splits, (*_credits(SHIP_SETS), RENDERS))


def load_data(settings: RunSettings, workspace: Workspace) -> LabelledSet:
    name = settings.data
    if name == SHIP:
        return _ship(settings)
    if name == RENDERED:
        samples, backgrounds = rendered_photos(settings.rendered, settings.split.seed, workspace)
        credits = (RENDERS, *_credits(backgrounds))
    elif name in PUBLIC_SETS:
        samples, credits = PUBLIC_SETS[name].read(), _credits([name])
    elif Path(name).is_dir():
        samples, name = read_folder(Path(name).resolve()), Path(name).resolve().name
        credits = (DataCredit(name=name, licence="not stated", credit="the user's own folder"),)
    else:
        raise DataError(f"--data {name} is neither a folder nor one of {', '.join([RENDERED, SHIP, *PUBLIC_SETS])}.")
    return LabelledSet(name, split_samples(samples, settings.split), credits)
