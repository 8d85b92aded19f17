"""A photo under review. Each correction is stored as it is made, and the photo's result follows at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from threading import Lock, RLock
from typing import Any

import numpy as np

from crackgauge.corrections import (
    Acceptance,
    Assessment,
    Correction,
    Defect,
    Join,
    MeasuringPoint,
    Rejection,
    SetGrade,
    Split,
)
from crackgauge.corrections.kinds import NO_REASON, HandScale
from crackgauge.corrections.log import Corrections
from crackgauge.cracks import PROBE_REACH_PX, Section, section
from crackgauge.errors import DataError, ScaleError
from crackgauge.grading import Scheme
from crackgauge.photos.photo import Photo, read_photo
from crackgauge.pipeline.analysis import Detection, DraftResult, PhotoAnalysis
from crackgauge.pipeline.batch import DrawPictures
from crackgauge.pipeline.results_folder import ResultsFolder, StoredPhoto
from crackgauge.results import CrackResult, PhotoResult
from crackgauge.scale import Scale


class DoubtfulScale(ScaleError):
    """A scale is possible but looks wrong, so it is stored only if the user confirms it."""


class OpenPhoto:
    """One photo's pixels and measurements in memory. Get it from `ReviewSession.open`. It is thread-safe.

    Every method that changes the photo returns its new result. A change that is refused stores nothing.
    """

    def __init__(self, results: ResultsFolder, stored: StoredPhoto, path: Path, draw_pictures: DrawPictures) -> None:
        self._results, self._draw_pictures = results, draw_pictures
        self._saved, self._origin = stored
        self.name, self._element = self._saved.file, self._saved.element
        self._changing, self._saving = RLock(), Lock()
        self._is_closed = False
        self._analysis = self._analysed(read_photo(path, self.name))
        self._corrections = results.corrections(self._origin.content)
        self._draft = self._draft_with(self._corrections)

    @property
    def rgb(self) -> np.ndarray:
        """The upright photo."""
        return self._analysis.photo.rgb

    @property
    def result(self) -> PhotoResult:
        """The result with all corrections so far. It lacks the mask and the crack spacing, which `save` adds."""
        return self._draft.result

    @property
    def can_undo(self) -> bool:
        """Whether there is a step to undo."""
        return self._corrections.can_undo

    def probe(self, x: float, y: float, crack_id: int | None = None) -> Section:
        """Return the width and brightness profile near pixel (x, y), on the given crack or else on the nearest."""
        draft = self._draft
        cracks = [crack for crack in draft.cracks if crack_id in (None, crack.number)]
        return section(self.rgb, x, y, cracks, draft.scale, PROBE_REACH_PX)

    def correct(self, correction: Correction, confirmed: bool = True) -> PhotoResult:
        """Add a correction. Unless it is `confirmed`, a scale that has warnings raises `DoubtfulScale`."""
        with self._changing:
            stored = self._results.corrections(self._origin.content)
            if correction.id in stored.standing:
                raise DataError(f"{self.name} already has this correction.")
            if isinstance(correction, MeasuringPoint):
                _check_name_is_free(correction, stored)
            corrections = stored.then("add", correction)
            draft = self._draft_with(corrections)
            if isinstance(correction, HandScale):
                _check_new_scale(draft, confirmed)
            elif isinstance(correction, Split | Defect) and not (made := draft.result.corrections[-1])["matched"]:
                raise DataError(made["effect"])
            self._results.write_corrections(self._origin.content, corrections)
            self._corrections, self._draft = corrections, draft
            return self.result

    def accept(self, crack_id: int) -> PhotoResult:
        """Accept a line that the model doubts (a candidate) as a crack, so that it is graded."""
        with self._changing:
            return self.correct(Acceptance(branches=self._branches(crack_id)))

    def reject(self, crack_id: int, branch: int | None = None) -> PhotoResult:
        """Reject a crack or a doubtful line (candidate). With the index `branch`, reject only that branch of it."""
        with self._changing:
            return self.correct(Rejection(branches=self._branches(crack_id, branch)))

    def reject_all(self, crack_ids: Sequence[int]) -> PhotoResult:
        """Reject several cracks or doubtful lines (candidates) in one step."""
        with self._changing:
            return self.correct(Rejection(branches=tuple(chain(*map(self._branches, crack_ids)))))

    def join(self, crack_ids: Sequence[int]) -> PhotoResult:
        """Make one graded crack of several. The gaps between them add nothing to its length."""
        if len(set(crack_ids)) < 2:
            raise DataError("Choose at least two cracks to join.")
        with self._changing:
            return self.correct(Join(parts=tuple(map(self._branches, dict.fromkeys(crack_ids)))))

    def assess(
        self,
        crack_id: int,
        *,
        note: str = "",
        recommendation: str = "",
        width_mm: float | None = None,
        grade: str | None = None,
        reason: str = "",
    ) -> PhotoResult:
        """Store what the engineer says of a crack, in place of all that they said of it before.

        Args:
            crack_id: The crack. Setting a width or a grade on a doubtful line (candidate) accepts it.
            note: Any remark.
            recommendation: What should be done about the crack.
            width_mm: Its greatest width, in place of the measured one, which is still reported.
            grade: Its grade, in place of the one that its width gives: any of the photo's `Scheme.grades`.
            reason: Why the width or the grade is set. It is required for either.
        """
        sets_a_value = width_mm is not None or bool(grade)
        if sets_a_value and not reason.strip():
            raise DataError(NO_REASON)
        with self._changing:
            crack, scheme = self._crack(crack_id), Scheme.from_record(self._origin.scheme or {})
            if grade and grade not in scheme.grades:
                raise DataError(f"{scheme.title} has no grade {grade!r}. Choose from: {'; '.join(scheme.grades)}.")
            earlier = _assessments_on(crack_id, self.result)
            # One that also lies on another crack, as after a split, must stay for that crack.
            replaced = [made["id"] for made in earlier if made["crack_ids"] == [crack_id]]
            if not (sets_a_value or note.strip() or recommendation.strip()):
                if not earlier:
                    return self.result
                # An empty assessment is stored only where another one would otherwise be left on the crack.
                without = self._draft_with(self._corrections.then("remove", earlier[0]["id"])).result
                if replaced == [earlier[0]["id"]] and not _assessments_on(crack_id, without):
                    return self.remove(replaced[0])
            assessment = Assessment(
                branches=self._branches(crack_id),
                widest_at=crack.width_max_at,
                note=note,
                recommendation=recommendation,
                width_mm=width_mm,
                grade=SetGrade(label=grade, rank=scheme.grades.index(grade), scheme=scheme.title) if grade else None,
                reason=reason if sets_a_value else "",
                replaces=tuple(replaced),
            )
            return self.correct(assessment)

    def remove(self, correction_id: str) -> PhotoResult:
        """Take back one correction. This is itself a step that can be undone."""

        def removed(corrections: Corrections) -> Corrections:
            if correction_id not in corrections.standing:
                raise DataError(f"{self.name} no longer has this correction.")
            return corrections.then("remove", correction_id)

        return self.change_log(removed)

    def undo(self) -> PhotoResult:
        """Undo the last step, if there is one."""
        return self.change_log(Corrections.undone)

    def mark_reviewed(self, reviewed: bool = True) -> PhotoResult:
        """Mark the photo as reviewed, noting which detection the reviewer saw, or take the mark away."""
        seen = self._origin.finding if reviewed else None
        return self.change_log(lambda log: log if log.reviewed == seen else log.then("review", seen))

    def change_log(self, change: Callable[[Corrections], Corrections] = lambda log: log) -> PhotoResult:
        """Apply `change` to the stored log of corrections, save the log, and return the photo's new result.

        The log is read from disk first, since duplicates of this photo share it. By default it is only reloaded.
        """
        with self._changing:
            stored = self._results.corrections(self._origin.content)
            corrections = change(stored)
            if not corrections == stored == self._corrections:
                draft = self._draft_with(corrections)
                if corrections != stored:
                    self._results.write_corrections(self._origin.content, corrections)
                self._corrections, self._draft = corrections, draft
            return self.result

    def regrade(self, scheme: Scheme, element: str | None) -> PhotoResult:
        """Set the photo's grading scheme and structural element (pier, deck). The next `save` stores them."""
        with self._saving, self._changing:
            self._element, self._origin = element, replace(self._origin, scheme=scheme.record(), settings=None)
            self._draft = self._draft_with(self._corrections)
            return self.result

    def follow_stored_scale(self) -> None:
        """Take over the scale in the photo's stored record, which mapping changes when it shares a face's scale."""
        with self._saving:
            stored = self._results.lookup(self.name)
            if stored and not stored.result.error and stored.origin.scale != self._origin.scale:
                with self._changing:
                    self._origin = replace(stored.origin, scheme=self._origin.scheme)
                    self._analysis = self._analysed(self._analysis.photo)
                    self._draft = self._draft_with(self._corrections)

    def save(self) -> PhotoResult:
        """Store the result with its mask and pictures, and return it as stored. Corrections can go on meanwhile."""
        self.follow_stored_scale()
        with self._saving:
            if self._is_closed:
                return self._saved
            with self._changing:
                draft, origin = self._draft, replace(self._origin, corrections=self._corrections.fingerprint)
            result = draft.completed()
            self._saved = self._results.store(result, self._draw_pictures(self.rgb, result), origin)
            self._origin = origin
            return self._saved

    def close(self) -> None:
        """Make `save` store nothing from now on, because the photo has been taken out of the results."""
        with self._saving:
            self._is_closed = True

    def _analysed(self, photo: Photo) -> PhotoAnalysis:
        scale = Scale.from_record(self._origin.scale) if self._origin.scale else None
        return PhotoAnalysis(photo, Detection.from_record(self._origin.finding or {}), scale)

    def _crack(self, crack_id: int) -> CrackResult:
        if (crack := next((each for each in self.result.all_cracks if each.id == crack_id), None)) is None:
            raise DataError(f"{self.name} has no crack {crack_id}.")
        return crack

    def _branches(self, crack_id: int, only: int | None = None) -> tuple:
        branches = self._crack(crack_id).branches
        chosen = tuple(line.round(2).tolist() for index, line in enumerate(branches) if only in (None, index))
        if not chosen:
            raise DataError(f"{self.name} has no such branch of crack {crack_id}.")
        return chosen

    def _draft_with(self, corrections: Corrections) -> DraftResult:
        scheme, probes = Scheme.from_record(self._origin.scheme or {}), self._saved.probes
        draft = self._analysis.draft(scheme, [(probe.x, probe.y) for probe in probes], corrections)
        result = replace(draft.result, file=self.name, element=self._element, content=self._origin.content)
        if corrections.fingerprint == self._origin.corrections:  # the regressor needs the model, so it is not run again
            pairs = zip(result.probes, probes, strict=True)
            kept = tuple(replace(new, regressor_width_mm=old.regressor_width_mm) for new, old in pairs)
            result = replace(result, probes=kept)
        return replace(draft, result=self._results.named(result, self._origin))


def _assessments_on(crack_id: int, result: PhotoResult) -> list[dict[str, Any]]:
    return [made for made in result.corrections if crack_id in made.get("crack_ids", ())]


def _check_name_is_free(point: MeasuringPoint, corrections: Corrections) -> None:
    taken = (each.name for each in corrections.applied if isinstance(each, MeasuringPoint))
    if point.name.casefold() in map(str.casefold, taken):
        raise DataError(f"This photo already has a measuring point named {point.name}. Choose another name.")


def _check_new_scale(draft: DraftResult, confirmed: bool) -> None:
    """Raise if the last correction, which sets a scale, is impossible, or is doubtful and not confirmed."""
    made = draft.result.corrections[-1]
    if not made["matched"]:
        raise ScaleError(made["effect"])
    if draft.scale and draft.scale.warnings and not confirmed:
        raise DoubtfulScale(" ".join(draft.scale.warnings))
