"""A photo under review: corrections are stored as they are made, and its result follows at once."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from threading import Lock, RLock

import numpy as np

from crackgauge.corrections import Correction, Rejection
from crackgauge.corrections.log import Corrections
from crackgauge.errors import DataError
from crackgauge.grading import Scheme
from crackgauge.photos.photo import read_photo
from crackgauge.pipeline.finding import Finding
from crackgauge.pipeline.probes import PROBE_REACH_PX, Section, section
from crackgauge.pipeline.recording import DrawPictures
from crackgauge.pipeline.results_folder import Record, ResultsFolder, Stored
from crackgauge.pipeline.survey import Outcome, Survey
from crackgauge.results import PhotoResult
from crackgauge.scale import Scale


class OpenPhoto:
    """Any thread may call any method. `result` has no mask and no spacing; what `save` stores has."""

    def __init__(self, results: ResultsFolder, stored: Stored, path: Path, draw_pictures: DrawPictures) -> None:
        self._results, self._draw_pictures = results, draw_pictures
        self._saved, self._origin = stored
        self.name: str = self._saved["file"]
        self._changing, self._saving = RLock(), Lock()
        self._is_closed = False
        scale = Scale.from_record(self._origin.scale) if self._origin.scale else None
        self._survey = Survey(read_photo(path, self.name), Finding.from_record(self._origin.finding or {}), scale)
        self._scheme = Scheme.from_record(self._origin.scheme or {})
        self._corrections = results.corrections(self._origin.content)
        self._outcome = self._outcome_of(self._corrections)

    @property
    def rgb(self) -> np.ndarray:
        return self._survey.photo.rgb

    @property
    def result(self) -> PhotoResult:
        return self._outcome.result

    @property
    def content(self) -> str | None:
        """The hash of its file."""
        return self._origin.content

    @property
    def can_undo(self) -> bool:
        return self._corrections.can_undo

    def probe(self, x: float, y: float, reach_px: float = PROBE_REACH_PX) -> Section:
        outcome = self._outcome
        return section(self.rgb, x, y, outcome.cracks, outcome.scale, reach_px)

    def correct(self, correction: Correction) -> PhotoResult:
        def added(corrections: Corrections) -> Corrections:
            if correction.id in corrections.standing:
                raise DataError(f"{self.name} already has the correction {correction.id}.")
            return corrections.then("add", correction)

        return self._change(added)

    def reject(self, crack_id: int, branch: int | None = None) -> PhotoResult:
        """The whole crack, or one of its `branches`."""
        with self._changing:
            branches = next((crack.branches for crack in self.result.cracks if crack.id == crack_id), ())
            chosen = tuple(line.round(2).tolist() for index, line in enumerate(branches) if branch in (None, index))
            if not chosen:
                missing = f"crack {crack_id}" if branch is None else f"such branch of crack {crack_id}"
                raise DataError(f"{self.name} has no {missing}.")
            return self.correct(Rejection(branches=chosen))

    def remove(self, correction_id: str) -> PhotoResult:
        def removed(corrections: Corrections) -> Corrections:
            if correction_id not in corrections.standing:
                raise DataError(f"{self.name} has no correction {correction_id}.")
            return corrections.then("remove", correction_id)

        return self._change(removed)

    def undo(self) -> PhotoResult:
        return self._change(Corrections.undone)

    def mark_reviewed(self, reviewed: bool = True) -> PhotoResult:
        seen = self._origin.finding if reviewed else None
        return self._change(lambda log: log if log.reviewed == seen else log.then("review", seen))

    def refresh(self) -> PhotoResult:
        """Takes in corrections that were made on a copy of this photo."""
        return self._change(lambda corrections: corrections)

    def regrade(self, scheme: Scheme) -> None:
        with self._saving, self._changing:
            self._scheme, self._origin = scheme, replace(self._origin, scheme=scheme.record(), settings=None)
            self._outcome = self._outcome_of(self._corrections)

    def close(self) -> None:
        """From now on `save` stores nothing."""
        with self._saving:
            self._is_closed = True

    def _outcome_of(self, corrections: Corrections) -> Outcome:
        probes = self._saved["probes"]
        outcome = self._survey.outcome(self._scheme, [(probe["x"], probe["y"]) for probe in probes], corrections)
        result = replace(outcome.result, file=self.name, element=self._saved["element"])
        if corrections.fingerprint == self._origin.corrections:  # the regressor needs the bundle, so it is not rerun
            kept = zip(result.probes, (probe["regressor_width_mm"] for probe in probes), strict=True)
            result = replace(result, probes=tuple(replace(probe, regressor_width_mm=mm) for probe, mm in kept))
        return replace(outcome, result=result)

    def _change(self, change: Callable[[Corrections], Corrections]) -> PhotoResult:
        """A change that cannot be applied raises before it is stored."""
        with self._changing:
            stored = self._results.corrections(self._origin.content)
            corrections = change(stored)
            if not corrections == stored == self._corrections:
                outcome = self._outcome_of(corrections)
                if corrections != stored:
                    self._results.write_corrections(self._origin.content, corrections)
                self._corrections, self._outcome = corrections, outcome
            return self.result

    def save(self) -> Record:
        """Stores the record, mask and pictures as they stand now. Corrections can go on meanwhile."""
        with self._saving:
            if self._is_closed:
                return self._saved
            with self._changing:
                outcome, applied = self._outcome, self._corrections.fingerprint
            result, origin = outcome.completed(), replace(self._origin, corrections=applied)
            self._saved = self._results.save(self.name, result, self._draw_pictures(self.rgb, result), origin)
            self._origin = origin
            return self._saved
