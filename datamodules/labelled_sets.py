"""Loads a data set by its name or folder, checks it, and splits it into training, validation and test samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from crackgauge.datamodules.rendered import RENDERS, BeamSettings, Rendering, rendered_beams, rendered_photos
from crackgauge.detection.probability_map import window_starts
from crackgauge.detection.spec import DataCredit
from crackgauge.errors import DataError
from crackgauge.labels.beams import Beams, is_beam_test, read_beams
from crackgauge.labels.duplicates import without_duplicates
from crackgauge.labels.public_sets import PUBLIC_SETS, data_root
from crackgauge.labels.reading import check_set
from crackgauge.labels.report import Findings
from crackgauge.labels.sample import SPLITS, Sample, subset
from crackgauge.labels.settings import LabelSettings, SplitSettings
from crackgauge.labels.splits import Splits, SplitStore, find_structures, split_checked, split_samples
from crackgauge.photos.exif import read_camera
from crackgauge.photos.pixels import open_photo
from crackgauge.workspace import Workspace

RENDERED, MERGED = "rendered", "merged"
PATCH_PX = 256
_PATCH_SETS = ("deepcrack", "cfd", "sdnet-decks")  # those whose labels follow a crack closely


@dataclass(frozen=True)
class LabelledSet:
    """A data set that is ready to train on.

    Attributes:
        name: What tables and messages call it.
        splits: Its training, validation and test samples.
        credits: The licence and authors of each source.
        beams: The frames and measured widths, if the set is a load test of beams.
        tile_cache: The folder in which large photos are stored as tiles. It is None if the set skips the data check.
        val_megapixels: The most megapixels to validate on in each epoch, if there is a limit.
        structures: The structure (such as a bridge) in each photo, by photo name, if subfolders or a table give it.
    """

    name: str
    splits: Splits
    credits: tuple[DataCredit, ...] = ()
    beams: Beams | None = None
    tile_cache: Path | None = None
    val_megapixels: float | None = None
    structures: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of every photo and label, and of the split that each is in."""
        return self.splits.fingerprint()

    def are_one_structure(self, samples: Sequence[Sample]) -> bool:
        """Return whether all these samples are known to show the same structure, such as one bridge."""
        found = {self.structures.get(sample.name) for sample in samples}
        return len(found) == 1 and None not in found

    def groups(self, samples: Sequence[Sample]) -> list[str]:
        """Return each sample's group name, such that samples in different groups are statistically independent.

        The group is the structure (such as a bridge) that the sample shows. If that is unknown, or all samples show the
        same structure, it is the photo that the sample was cut from.
        """
        structures = {} if self.are_one_structure(samples) else self.structures
        return [structures.get(sample.name, sample.parent) for sample in samples]

    @property
    def description(self) -> str:
        """The set's name and the size of each split, for messages."""
        train, val, test = (len(self.splits[split]) for split in SPLITS)
        return f"{self.name}: {train} to train, {val} to validate, {test} to test"


def public_credits(names: Sequence[str]) -> tuple[DataCredit, ...]:
    """Return the licence and authors of each of these public sets."""
    return tuple(
        DataCredit(name=name, licence=PUBLIC_SETS[name].licence, credit=PUBLIC_SETS[name].credit) for name in names
    )


def prefixed(name: str, samples: Sequence[Sample]) -> list[Sample]:
    """Put a set's name before its samples' names, so that they stay unique when sets are merged."""
    return [replace(sample, name=f"{name}/{sample.name}", parent=f"{name}/{sample.parent}") for sample in samples]


def _present(names: Sequence[str]) -> list[str]:
    """Return the names of those public data sets that are on this machine."""
    return [name for name in names if PUBLIC_SETS[name].path.exists()]


def _pooled(names: Sequence[str]) -> list[Sample]:
    """Return the samples of several public data sets in one list, without the splits that their authors gave them."""
    return [replace(sample, split=None) for name in names for sample in prefixed(name, PUBLIC_SETS[name].read())]


def sets_to_merge() -> list[str]:
    """Return the names of the public data sets that `--data merged` joins.

    These are CrackSeg9k and CFD if CrackSeg9k is on this machine, and otherwise the other labelled sets that are.
    """
    return _present(("cfd", "crackseg9k") if _present(["crackseg9k"]) else (*_PATCH_SETS, "crack-seg"))


def cut_patches(sample: Sample) -> list[Sample]:
    """Return a sample for each 256 px square of a photo. The last row and column are shifted to end at its edge."""
    with open_photo(sample.photo.read_bytes(), sample.name) as image:
        camera = read_camera(image)
    tops, lefts = (window_starts(size, PATCH_PX, PATCH_PX) for size in (camera.height_px, camera.width_px))
    return [
        replace(sample, name=f"{sample.name}@{left},{top}", box=(top, left, PATCH_PX), split=None)
        for top in tops
        for left in lefts
    ]


def beam_splits(beams: Beams, rule: SplitSettings, held_out: str | None = None) -> Splits:
    """Split the frames of a beam load test into patches to train and validate on, and whole frames to test on.

    This follows paper 1 in docs/reproducing.md. If `held_out` names a beam, none of its frames is trained on, and only
    its frames are tested.
    """
    if held_out and held_out not in beams.names:
        raise DataError(f"There is no beam {held_out!r} to hold out: the beams are {', '.join(beams.names)}.")
    learnt = [frame.sample for frame in beams.frames if not frame.is_test and frame.beam != held_out]
    patches = [*beams.patches, *(patch for sample in learnt for patch in cut_patches(sample))]
    tested = [held_out] if held_out else beams.names
    limit = rule.max_test and max(rule.max_test // len(tested), 1)
    test = [
        sample
        for beam in tested
        for sample in subset(
            [frame.sample for frame in beams.frames if frame.is_test and frame.beam == beam], limit, rule.seed
        )
    ]
    return split_samples([*patches, *test], rule.model_copy(update={"max_test": None, "max_photos": None}))


def stand_in_beams(plan: BeamSettings, split: SplitSettings, rendering: Rendering, workspace: Workspace) -> LabelledSet:
    """Build a synthetic stand-in for the unpublished beam data of paper 1 in docs/reproducing.md.

    It has frames of three rendered beams, and extra training patches. These come from the public data sets on this
    machine, and are rendered if those give too few.
    """
    seed = split.seed
    folder, surfaces = rendered_beams(plan, rendering, seed, workspace)
    beams, names = read_beams(folder), _present(_PATCH_SETS)
    patches = subset([patch for sample in _pooled(names) for patch in cut_patches(sample)], plan.extra_patches, seed)
    if missing := plan.extra_patches - len(patches):
        rendering = rendering.model_copy(update={"photos": missing, "side_px": min(PATCH_PX, plan.frame_px)})
        rendered, backgrounds = rendered_photos(rendering, seed, workspace)
        patches, names = (*patches, *prefixed(RENDERED, rendered)), names + backgrounds
    beams = replace(beams, patches=patches)
    names = list(dict.fromkeys(names + surfaces))
    name = f"stand-in (rendered beams{', with patches of ' + ', '.join(names) if names else ''})"
    return LabelledSet(name, beam_splits(beams, split, plan.held_out), (RENDERS, *public_credits(names)), beams)


def _checked(
    data: str, labels: LabelSettings, split: SplitSettings, workspace: Workspace, held_out: str | None
) -> LabelledSet:
    """Check a set as `crackgauge data check` does, split it, and remember the splits."""
    cache, findings = workspace.folder / "cache", Findings()
    checked = check_set(data, labels, split, cache, findings)
    findings.settle()
    own = DataCredit(name=checked.name, licence="not stated", credit="the user's own folder")
    credits = public_credits([data]) if data in PUBLIC_SETS else (own,)
    if is_beam_test(data):
        beams = read_beams(Path(data), checked.samples)
        return LabelledSet(checked.name, beam_splits(beams, split, held_out), credits, beams)
    samples = split_checked(checked, split, SplitStore(workspace.folder / "splits"), findings)
    findings.settle()
    structures = find_structures(checked.samples, checked.groups, split.group_by)
    names = structures.names if structures else {}
    return LabelledSet(checked.name, Splits.of(samples, split), credits, None, cache, split.val_megapixels, names)


def require_plain_split(name: str, split: SplitSettings) -> None:
    """Raise `DataError` if `split.table` or `split.group_by` is set. Built-in data like `rendered` takes neither."""
    if not split.is_plain:
        raise DataError(f"split.table and split.group_by are for a folder or a public set, not for the data {name}.")


def load_set(
    data: str,
    labels: LabelSettings,
    split: SplitSettings,
    rendering: Rendering,
    workspace: Workspace,
    held_out: str | None = None,
) -> LabelledSet:
    """Read and split a data set.

    Args:
        data: `rendered`, `merged`, a public set's name, or a folder. `./name` means the folder even if a set has
            that name.
        labels: How to read a folder's labels.
        split: How to split the photos.
        rendering: The size of the `rendered` set.
        workspace: Where renders, checks and splits are kept.
        held_out: If the folder is a load test of beams, the name of a beam to test on and never train on.
    """
    if data in (RENDERED, MERGED):
        require_plain_split(data, split)
    if data == RENDERED:
        samples, backgrounds = rendered_photos(rendering, split.seed, workspace)
        credits = (RENDERS, *public_credits(backgrounds))
    elif data == MERGED:
        if not (names := sets_to_merge()):
            raise DataError(
                f"There is no labelled set under {data_root()} to merge. Set CRACKGAUGE_DATA to their folder."
            )
        data, samples, credits = " + ".join(names), without_duplicates(_pooled(names)), public_credits(names)
    elif data in PUBLIC_SETS and split.is_plain:
        samples, credits = PUBLIC_SETS[data].read(), public_credits([data])
    elif data in PUBLIC_SETS or Path(data).is_dir():
        return _checked(data, labels, split, workspace, held_out)
    else:
        raise DataError(
            f"The data {data} is neither a folder nor one of {', '.join([RENDERED, MERGED, *PUBLIC_SETS])}."
        )
    return LabelledSet(data, split_samples(samples, split), credits)
