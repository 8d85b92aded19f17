"""The log of a reviewer's steps on one photo. Undo removes the last step."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from crackgauge.corrections.kinds import Assessment, Correction
from crackgauge.errors import DataError
from crackgauge.storage import fingerprint, read_json, write_bytes

CORRECTIONS_FORMAT = 3  # a reader of an earlier format would take the newer kinds of correction for damage


class Effect(NamedTuple):
    """The outcome of a correction: whether it found something to act on, and a sentence that says what it did."""

    matched: bool
    effect: str


_OUTDATED = Effect(False, "Made on an earlier version of this file, so it is not applied.")


def cracks_named(numbers: Sequence[int]) -> str:
    """Name some cracks for an effect's sentence: "crack 3", "cracks 3, 5" or, if there are many, "12 cracks"."""
    if len(numbers) > 5:
        return f"{len(numbers)} cracks"
    return f"crack{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


@dataclass(frozen=True)
class Step:
    """One entry in a photo's log: a correction that was added, withdrawn or outdated, or a review of the photo.

    Attributes:
        action: "add", "remove", "review", or "outdated" for a correction made before the photo's pixels changed.
        subject: The correction. For "remove" it is the correction's id. For "review" it is the record of all
            the cracks that the reviewer saw, or None to mark the photo as not reviewed.
    """

    action: str
    subject: Any

    def record(self) -> dict[str, Any]:
        """Return the step as it is stored in JSON."""
        return {self.action: self.subject.model_dump() if self.action in ("add", "outdated") else self.subject}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Step":
        """Rebuild a step from its stored JSON."""
        ((action, subject),) = record.items()
        return cls(action, subject if action in ("remove", "review") else _reader().validate_python(subject))


@cache
def _reader() -> TypeAdapter:
    return TypeAdapter(Correction)


@dataclass(frozen=True)
class Corrections:
    """The log of a reviewer's steps on one photo. It never changes: each method returns a new log."""

    steps: tuple[Step, ...] = ()
    just_added: Correction | None = field(default=None, compare=False)  # by `then`; a log that was read has none

    def then(self, action: str, subject: Any) -> "Corrections":
        """Return the log with one more `Step`."""
        return Corrections((*self.steps, Step(action, subject)), subject if action == "add" else None)

    @property
    def can_undo(self) -> bool:
        """Whether there is a step to take back."""
        return bool(self.steps) and self.steps[-1].action != "outdated"

    def undone(self) -> "Corrections":
        """Return the log without its last step."""
        return Corrections(self.steps[:-1]) if self.can_undo else self

    @cached_property
    def standing(self) -> dict[str, Step]:
        """The steps whose corrections were not removed or replaced later, by correction id and oldest first."""
        standing: dict[str, Step] = {}
        for step in self.steps:
            if step.action == "remove":
                standing.pop(step.subject, None)
            elif step.action != "review":
                for replaced in step.subject.replaces if isinstance(step.subject, Assessment) else ():
                    standing.pop(replaced, None)
                standing[step.subject.id] = step
        return standing

    @cached_property
    def applied(self) -> tuple[Correction, ...]:
        """The corrections to apply, oldest first."""
        return tuple(step.subject for step in self.standing.values() if step.action == "add")

    @property
    def reviewed(self) -> dict[str, Any] | None:
        """The stored `Detection` (the model's cracks) that the reviewer saw, or None if the photo is not reviewed."""
        return next((step.subject for step in reversed(self.steps) if step.action == "review"), None)

    @cached_property
    def reviews(self) -> list[dict[str, Any]]:
        """The stored `Detection` of every review, oldest first. Marking the photo as not reviewed drops the latest."""
        seen: list[dict[str, Any]] = []
        for step in self.steps:
            if step.action == "review":
                seen = [*seen, step.subject] if step.subject else seen[:-1]
        return seen

    @property
    def fingerprint(self) -> str:
        """A hash of all in the log that affects the photo's result."""
        earlier = [seen for seen in self.reviews if seen != self.reviewed]
        return fingerprint([step.record() for step in self.standing.values()], self.reviewed, *earlier)

    def listed(self, effects: Mapping[str, Effect]) -> tuple[dict[str, Any], ...]:
        """Return the corrections as a result lists them, each with its effect."""
        return tuple(
            step.subject.model_dump(mode="json") | effects.get(key, _OUTDATED)._asdict()
            for key, step in self.standing.items()
        )

    def outdated(self) -> "Corrections":
        """Return the log for a photo whose pixels have changed: its corrections are listed, but not applied."""
        return Corrections(tuple(Step("outdated", step.subject) for step in self.standing.values()))

    def write(self, path: Path) -> None:
        """Store the log, and wait until it is on the disk."""
        stored = {"format": CORRECTIONS_FORMAT, "steps": [step.record() for step in self.steps]}
        write_bytes(path, json.dumps(stored, allow_nan=False).encode(), durable=True)

    @classmethod
    def read(cls, path: Path) -> "Corrections":
        """Read a stored log, or return an empty one if there is no file.

        A damaged file raises `DataError`, since it would be overwritten if it were taken as empty.
        """
        if not path.exists():
            return cls()
        shown = f"{path.parent.name}/{path.name}"
        try:
            stored = read_json(path)
            if stored["format"] > CORRECTIONS_FORMAT:
                raise DataError(f"{shown} was written by a newer crackgauge. Upgrade.")
            return cls(tuple(map(Step.from_record, stored["steps"])))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise DataError(
                f"This photo's corrections, {shown}, are damaged. Restore the file, or delete it to go on without them."
            ) from None
