"""Decides which classes are cracks and which are ignored, and says so whenever the user did not."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from crackgauge.errors import DataError
from crackgauge.labels.layout import folded
from crackgauge.labels.report import Findings
from crackgauge.labels.settings import LabelSettings
from crackgauge.photos.folders import natural_key

BACKGROUND_NAMES = ("background", "Background", "_background_")
_IGNORED_NAMES = ("__ignore__", "ignore", "ignored", "void")
_CLASSES_SHOWN = 30


@dataclass(frozen=True)
class ClassRoles:
    crack: tuple[str, ...]
    ignore: tuple[str, ...]


def in_order(classes: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted(classes, key=lambda name: (natural_key(name), name)))


def _spelled(classes: Collection[str]) -> str:
    return ", ".join(in_order(classes)[:_CLASSES_SHOWN]) + (", ..." if len(classes) > _CLASSES_SHOWN else "")


def named(wanted: Collection[str], numbers: Mapping[str, str]) -> set[str]:
    """The classes that the user means. `numbers` has every class, and the number that it also goes by, if any."""
    found = set()
    for name in wanted:
        plain = folded(name).strip().removeprefix("#")
        by_name = {known for known in numbers if folded(known).strip().removeprefix("#") == plain}
        if not (meant := by_name or {known for known, number in numbers.items() if number == plain}):
            raise DataError(f"The labels have no class {name}. Their classes are: {_spelled(numbers) or 'none'}.")
        found |= meant
    return found


def must_name(classes: Collection[str]) -> DataError:
    return DataError(
        f"The labels hold the classes {_spelled(classes)}. Name each that is a crack with --crack-class NAME, "
        "or for training with --set labels.crack=NAME."
    )


def settled(crack: set[str], ignore: set[str], used: Collection[str], findings: Findings) -> ClassRoles:
    if both := crack & ignore:
        raise DataError(f"The class {_spelled(both)} cannot be both a crack and ignored.")
    said = {"Crack": crack, "Ignored": ignore, "Not a crack": set(used) - crack - ignore}
    if crack:
        findings.notes.append(" ".join(f"{role}: {_spelled(names)}." for role, names in said.items() if names))
    return ClassRoles(in_order(crack), in_order(ignore))


def choose_roles(
    used: set[str], declared: Mapping[str, str], labelling: LabelSettings, findings: Findings
) -> ClassRoles:
    """For classes that have names. Unasked, the only class is taken, or the only one that speaks of cracks."""
    numbers = dict.fromkeys(used, "") | dict(declared)
    crack, ignore = named(labelling.crack, numbers), named(labelling.ignore, numbers)
    ignore |= {name for name in used - crack if folded(name) in _IGNORED_NAMES}
    if not crack and (candidates := used - ignore - set(BACKGROUND_NAMES)):
        alike = {name for name in candidates if "crack" in folded(name)}
        is_alone = len(candidates) == 1 and (alike or not any("crack" in folded(name) for name in declared))
        if not is_alone and {folded(name).strip().removesuffix("s") for name in alike} != {"crack"}:
            raise must_name(candidates | set(declared) - ignore)
        crack = alike or candidates
    return settled(crack, ignore, used, findings)
