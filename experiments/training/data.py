"""From `--data` to split samples that know what they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from crackgauge.datamodules.beams import PATCH_PX, beam_splits, cut_patches
from crackgauge.datamodules.field_mix import SHIP_SETS, read_ship_sets
from crackgauge.datamodules.segmentation import LargePhotos
from crackgauge.detection.spec import DataCredit
from crackgauge.errors import DataError
from crackgauge.experiments.rendered_sets import RENDERS, rendered_beams, rendered_photos
from crackgauge.experiments.settings import RunSettings
from crackgauge.labels.beams import Beams, is_beam_test, read_beams
from crackgauge.labels.duplicates import without_duplicates
from crackgauge.labels.public_sets import PUBLIC_SETS, data_root
from crackgauge.labels.reading import check_set
from crackgauge.labels.report import Findings
from crackgauge.labels.sample import SPLITS, Sample, subset
from crackgauge.labels.settings import SplitSettings
from crackgauge.labels.splits import Splits, SplitStore, find_structures, split_checked, split_samples
from crackgauge.workspace import Workspace

RENDERED, MERGED, SHIP = "rendered", "merged", "ship"
_PATCH_SETS = ("deepcrack", "cfd", "sdnet-decks")  # those whose labels follow a crack closely


@dataclass(frozen=True)
class LabelledSet:
    name: str
    splits: Splits
    credits: tuple[DataCredit, ...]
    beams: Beams | None = None
    large: LargePhotos | None = None
    structures: Mapping[str, str] = field(default_factory=dict)  # by photo, where subfolders or a table tell

    @cached_property
    def fingerprint(self) -> str:
        return self.splits.fingerprint()

    def are_one_structure(self, samples: Sequence[Sample]) -> bool:
        found = {self.structures.get(sample.name) for sample in samples}
        return len(found) == 1 and None not in found

    def groups(self, samples: Sequence[Sample]) -> list[str]:
        """What each photo is not independent of: its structure or, within a single one, the photo it was cut from."""
        structures = {} if self.are_one_structure(samples) else self.structures
        return [structures.get(sample.name, sample.parent) for sample in samples]

    @property
    def description(self) -> str:
        train, val, test = (len(self.splits[split]) for split in SPLITS)
        return f"{self.name}: {train} to train, {val} to validate, {test} to test"


def _credits(names: Sequence[str]) -> tuple[DataCredit, ...]:
    return tuple(
        DataCredit(name=name, licence=PUBLIC_SETS[name].licence, credit=PUBLIC_SETS[name].credit) for name in names
    )


def prefixed(name: str, samples: Sequence[Sample]) -> list[Sample]:
    return [replace(sample, name=f"{name}/{sample.name}", parent=f"{name}/{sample.parent}") for sample in samples]


def ship_splits(rule: SplitSettings) -> Splits:
    """Each set is split on its own, so that every split holds some of each."""
    whole = rule.model_copy(update={"max_val": None, "max_test": None})
    parts = [split_samples(prefixed(name, samples), whole) for name, samples in read_ship_sets().items()]
    train, val, test = ([sample for part in parts for sample in part[split]] for split in SPLITS)
    return Splits(tuple(train), subset(val, rule.max_val, rule.seed), subset(test, rule.max_test, rule.seed))


def _present(names: Sequence[str]) -> list[str]:
    return [name for name in names if PUBLIC_SETS[name].path.exists()]


def _pooled(names: Sequence[str]) -> list[Sample]:
    """Public sets as one, without their own splits."""
    return [replace(sample, split=None) for name in names for sample in prefixed(name, PUBLIC_SETS[name].read())]


def sets_to_merge() -> list[str]:
    """Paper 3's CrackSeg9k and CFD, or else the labelled sets at hand."""
    return _present(("cfd", "crackseg9k") if _present(["crackseg9k"]) else (*_PATCH_SETS, "crack-seg"))


def _stand_in(settings: RunSettings, workspace: Workspace) -> LabelledSet:
    """Paper 1's shape: rendered beams, and patches cut from the real sets at hand, topped up with rendered ones."""
    plan, seed = settings.beams, settings.split.seed
    beams, names = read_beams(rendered_beams(plan, seed, workspace)), _present(_PATCH_SETS)
    patches = subset([patch for sample in _pooled(names) for patch in cut_patches(sample)], plan.extra_patches, seed)
    if missing := plan.extra_patches - len(patches):
        rendering = settings.rendered.model_copy(update={"photos": missing, "side_px": min(PATCH_PX, plan.frame_px)})
        rendered, backgrounds = rendered_photos(rendering, seed, workspace)
        patches, names = (*patches, *prefixed(RENDERED, rendered)), names + backgrounds
    beams = replace(beams, patches=patches)
    name = f"stand-in (rendered beams{', with patches of ' + ', '.join(names) if names else ''})"
    return LabelledSet(name, beam_splits(beams, settings.split, plan.held_out), (RENDERS, *_credits(names)), beams)


def _checked(settings: RunSettings, workspace: Workspace, credits: tuple[DataCredit, ...] = ()) -> LabelledSet:
    """What `crackgauge data check` does, and the splits are remembered."""
    rule, cache, findings = settings.split, workspace.folder / "cache", Findings()
    checked = check_set(settings.data, settings.labels, rule, cache, findings)
    findings.settle()
    credits = credits or (DataCredit(name=checked.name, licence="not stated", credit="the user's own folder"),)
    if is_beam_test(settings.data):
        beams = read_beams(Path(settings.data), checked.samples)
        return LabelledSet(checked.name, beam_splits(beams, rule, settings.beams.held_out), credits, beams)
    samples = split_checked(checked, rule, SplitStore(workspace.folder / "splits"), findings)
    findings.settle()
    splits, large = Splits.of(samples, rule), LargePhotos(cache, rule.val_megapixels)
    structures = find_structures(checked.samples, checked.groups, rule.group_by)
    return LabelledSet(checked.name, splits, credits, large=large, structures=structures.names if structures else {})


def load_data(settings: RunSettings, workspace: Workspace) -> LabelledSet:
    """A known name wins over a folder of that name; `./name` means the folder."""
    name = settings.data
    if name in (SHIP, RENDERED, MERGED) and not settings.split.is_plain:
        raise DataError(f"split.table and split.group_by are for a folder or a public set, not for --data {name}.")
    if name == SHIP:
        return LabelledSet(SHIP, ship_splits(settings.split), (*_credits(SHIP_SETS), RENDERS))
    if name == RENDERED and settings.preset == "paper1":
        return _stand_in(settings, workspace)
    if name == RENDERED:
        samples, backgrounds = rendered_photos(settings.rendered, settings.split.seed, workspace)
        credits = (RENDERS, *_credits(backgrounds))
    elif name == MERGED:
        if not (names := sets_to_merge()):
            raise DataError(
                f"There is no labelled set under {data_root()} to merge. Set CRACKGAUGE_DATA to their folder."
            )
        name, samples, credits = " + ".join(names), without_duplicates(_pooled(names)), _credits(names)
    elif name in PUBLIC_SETS and not settings.split.is_plain:
        return _checked(settings, workspace, _credits([name]))
    elif name in PUBLIC_SETS:
        samples, credits = PUBLIC_SETS[name].read(), _credits([name])
    elif Path(name).is_dir():
        return _checked(settings, workspace)
    else:
        raise DataError(
            f"--data {name} is neither a folder nor one of {', '.join([RENDERED, MERGED, SHIP, *PUBLIC_SETS])}."
        )
    return LabelledSet(name, split_samples(samples, settings.split), credits)


_CHOOSE_DATA = {"data", "labels", "preset", "split", "rendered", "beams"}


class LoadedSets:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._sets: dict[str, LabelledSet] = {}

    def load(self, settings: RunSettings) -> LabelledSet:
        key = settings.model_dump_json(include=_CHOOSE_DATA)
        if key not in self._sets:
            self._sets[key] = load_data(settings, self.workspace)
        return self._sets[key]
