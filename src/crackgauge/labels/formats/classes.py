"""Decides which classes of a set are cracks and which are ignored."""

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
    """The classes that count as cracks, and those that are neither learnt nor scored."""

    crack: tuple[str, ...]
    ignore: tuple[str, ...]


def in_natural_order(classes: Collection[str]) -> tuple[str, ...]:
    """Sort class names so that 2 comes before 10."""
    return tuple(sorted(classes, key=lambda name: (natural_key(name), name)))


def _listed(classes: Collection[str]) -> str:
    return ", ".join(in_natural_order(classes)[:_CLASSES_SHOWN]) + (", ..." if len(classes) > _CLASSES_SHOWN else "")


def resolve_classes(wanted: Collection[str], numbers: Mapping[str, str]) -> set[str]:
    """Return the classes that `wanted` gives by name or number. `numbers` maps every class to its number, or to ""."""
    found = set()
    for name in wanted:
        plain = folded(name).strip().removeprefix("#")
        by_name = {known for known in numbers if folded(known).strip().removeprefix("#") == plain}
        if not (meant := by_name or {known for known, number in numbers.items() if number == plain}):
            raise DataError(f"The labels have no class {name}. Their classes are: {_listed(numbers) or 'none'}.")
        found |= meant
    return found


def ambiguous_class_error(classes: Collection[str]) -> DataError:
    """Build the error that asks the user which class is the crack."""
    return DataError(
        f"The labels hold the classes {_listed(classes)}. Name each that is a crack with --crack-class NAME, "
        "or for training with --set labels.crack=NAME."
    )


def report_roles(crack: set[str], ignore: set[str], used: Collection[str], findings: Findings) -> ClassRoles:
    """Note in `findings` which classes are cracks, ignored or neither, and return them as `ClassRoles`."""
    if both := crack & ignore:
        raise DataError(f"The class {_listed(both)} cannot be both a crack and ignored.")
    said = {"Crack": crack, "Ignored": ignore, "Not a crack": set(used) - crack - ignore}
    if crack:
        findings.notes.append(" ".join(f"{role}: {_listed(names)}." for role, names in said.items() if names))
    return ClassRoles(in_natural_order(crack), in_natural_order(ignore))


def choose_roles(
    used: set[str], declared: Mapping[str, str], settings: LabelSettings, findings: Findings
) -> ClassRoles:
    """Decide which classes are cracks and which are ignored. The default crack is the only class, or `crack`.

    Args:
        used: The classes that occur in the labels.
        declared: Maps each class that the files declare to its number, or to an empty string.
        settings: The classes that the user named.
        findings: Receives a note of the choice.
    """
    numbers = dict.fromkeys(used, "") | dict(declared)
    crack, ignore = resolve_classes(settings.crack, numbers), resolve_classes(settings.ignore, numbers)
    ignore |= {name for name in used - crack if folded(name) in _IGNORED_NAMES}
    if not crack and (candidates := used - ignore - set(BACKGROUND_NAMES)):
        alike = {name for name in candidates if "crack" in folded(name)}
        is_alone = len(candidates) == 1 and (alike or not any("crack" in folded(name) for name in declared))
        if not is_alone and {folded(name).strip().removesuffix("s") for name in alike} != {"crack"}:
            raise ambiguous_class_error(candidates | set(declared) - ignore)
        crack = alike or candidates
    return report_roles(crack, ignore, used, findings)
