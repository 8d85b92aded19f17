"""Loads the data set that a run's settings name."""

from crackgauge.datamodules.labelled_sets import (
    RENDERED,
    LabelledSet,
    load_set,
    prefixed,
    public_credits,
    require_plain_split,
    stand_in_beams,
)
from crackgauge.datamodules.rendered import RENDERS
from crackgauge.datamodules.shipped.sets import SHIP_SETS, read_ship_sets
from crackgauge.experiments.settings import RunSettings
from crackgauge.labels.sample import SPLITS, subset
from crackgauge.labels.settings import SplitSettings
from crackgauge.labels.splits import Splits, split_samples
from crackgauge.workspace import Workspace

SHIP = "ship"
_DATA_SETTINGS = {"data", "labels", "preset", "split", "rendered", "beams"}


def ship_splits(rule: SplitSettings) -> Splits:
    """Return the splits of the shipped model's data. Each data set is split separately, so all splits draw on each."""
    whole = rule.model_copy(update={"max_val": None, "max_test": None})
    parts = [split_samples(prefixed(name, samples), whole) for name, samples in read_ship_sets().items()]
    train, val, test = ([sample for part in parts for sample in part[split]] for split in SPLITS)
    return Splits(tuple(train), subset(val, rule.max_val, rule.seed), subset(test, rule.max_test, rule.seed))


def load_data(settings: RunSettings, workspace: Workspace) -> LabelledSet:
    """Read and split a run's data. Under the `paper1` preset, `rendered` gives synthetic frames of loaded beams."""
    name, split = settings.data, settings.split
    if name in (SHIP, RENDERED):
        require_plain_split(name, split)
    if name == SHIP:
        return LabelledSet(SHIP, ship_splits(split), (*public_credits(SHIP_SETS), RENDERS))
    if name == RENDERED and settings.preset == "paper1":
        return stand_in_beams(settings.beams, split, settings.rendered, workspace)
    return load_set(name, settings.labels, split, settings.rendered, workspace, settings.beams.held_out)


class LoadedSets:
    """Remembers loaded data sets, so that many runs on one set read and split it once."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._sets: dict[str, LabelledSet] = {}

    def load(self, settings: RunSettings) -> LabelledSet:
        """Return the data set that these settings name, calling `load_data` only the first time."""
        key = settings.model_dump_json(include=_DATA_SETTINGS)
        if key not in self._sets:
            self._sets[key] = load_data(settings, self.workspace)
        return self._sets[key]
