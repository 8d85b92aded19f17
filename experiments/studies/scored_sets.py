"""The sets on which a study tests its runs, and its rows of models that were trained elsewhere."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from crackgauge.datamodules.labelled_sets import LabelledSet
from crackgauge.datamodules.segmentation import SegmentationDataModule
from crackgauge.detection.bundle import Bundle
from crackgauge.errors import CrackgaugeError, SettingsError
from crackgauge.experiments.evaluation.saved_predictions import SavedPredictions, require_apart
from crackgauge.experiments.evaluation.scores import Identity, bundle_model, score_set
from crackgauge.experiments.evaluation.seen_photos import training_hashes
from crackgauge.experiments.evaluation.sets import PhotosToScore, read_photos
from crackgauge.experiments.export.bundles import open_bundle
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.studies.definition import StudyFile, TestData, Variant
from crackgauge.experiments.studies.rows import PlannedRow
from crackgauge.experiments.training.data import LoadedSets
from crackgauge.experiments.training.record import RECORD_FILE, SCORES_FILE
from crackgauge.experiments.training.testing import further_test_folder, scoring_inputs
from crackgauge.labels.public_sets import PUBLIC_SETS
from crackgauge.progress import console
from crackgauge.storage import fingerprint


@contextmanager
def _blaming(part: str) -> Iterator[None]:
    """Say which part of the study's file an error in the block is about."""
    try:
        yield
    except CrackgaugeError as error:
        raise SettingsError(f"Nothing was trained.\n{part}: {error}") from None


def _is_training_set(entry: TestData, settings: RunSettings) -> bool:
    if entry.split or entry.max_photos or entry.labels:
        return False
    if entry.data in PUBLIC_SETS or settings.data in PUBLIC_SETS:
        return entry.data == settings.data
    return Path(entry.data).resolve() == Path(settings.data).resolve()


class _GivenTest(NamedTuple):
    """One set of photos on which a model that the study does not train is to be scored."""

    label: str
    table: str
    column: str
    photos: PhotosToScore
    source: Bundle | SavedPredictions
    settings: RunSettings  # those of the baseline, which say how to score
    fold: int | None


class ScoredSets:
    """Finds the photos that each row of a study is tested on, and where its scores on each set are stored.

    Creating it raises a SettingsError if a set cannot be scored, or a folder of predictions does not fit one.

    Args:
        study: The study's file.
        tables: The trained rows of each of its tables, with the baseline first.
        folds: The numbers of its folds, or `[None]`.
        sets: The training sets.
    """

    def __init__(
        self, study: StudyFile, tables: Mapping[str, Sequence[Variant]], folds: Sequence[int | None], sets: LoadedSets
    ) -> None:
        self._study, self._sets, self._cache = study, sets, sets.workspace.folder / "cache"
        self._unseen: dict[tuple[str, str], PhotosToScore] = {}
        self._given: list[_GivenTest] = []
        for table, (baseline, *_) in tables.items():
            by_fold = {fold: baseline.settings(0, fold) for fold in folds}
            with _blaming("test_data"):
                for settings in by_fold.values():
                    self.further(settings)
            for label in study.given:
                with _blaming(label):
                    self._given += self._given_tests(label, table, by_fold)

    def _read(self, entry: TestData, data: LabelledSet, settings: RunSettings) -> PhotosToScore:
        """Return the photos of one set under `test_data`, without those that show what `data` trains on."""
        key = entry.title, data.fingerprint
        if key not in self._unseen:
            photos = read_photos(
                entry.data, entry.labels or settings.labels, self._cache, entry.split, entry.max_photos
            )
            hashes = SegmentationDataModule(data, out=self._sets.workspace.folder).provenance().training_photos
            trained_on = {sample.photo: sample for sample in (*data.splits.train, *data.splits.val)}
            self._unseen[key] = replace(photos, name=entry.title).unseen(hashes, self._cache, [*trained_on.values()])
        return self._unseen[key]

    def _columns(self, settings: RunSettings) -> Iterator[tuple[str, PhotosToScore | None]]:
        """Yield each set's name in the table and its photos, which are None for the run's own test split."""
        data = self._sets.load(settings)
        for entry in self._study.test_data:
            yield entry.title, None if _is_training_set(entry, settings) else self._read(entry, data, settings)
        if not self._study.test_data:
            yield data.name, None

    def _given_tests(self, label: str, table: str, by_fold: Mapping[int | None, RunSettings]) -> list[_GivenTest]:
        given, tests = self._study.given[label], list[_GivenTest]()
        source: Bundle | SavedPredictions
        for fold, settings in by_fold.items():
            data = self._sets.load(settings)
            own_test = replace(PhotosToScore.test_split(data), whole_set=(*data.splits.train, *data.splits.val))
            for column, further in self._columns(settings):
                photos = further or own_test
                if given.predictions:
                    source = SavedPredictions(Path(given.predictions), replace(photos, name=column), given)
                    photos = source.photos
                elif hashes := training_hashes(source := open_bundle(str(given.bundle))):
                    photos = photos.unseen(hashes, self._cache)
                tests.append(_GivenTest(label, table, column, photos, source, settings, fold))
            require_apart(
                [test.source for test in tests if isinstance(test.source, SavedPredictions) and test.fold == fold]
            )
        # A set whose photos are the same in every fold is scored once, for all of them.
        differing = {
            test.column
            for test in tests
            for other in tests
            if test.column == other.column and test.photos.fingerprint != other.photos.fingerprint
        }
        return [
            test if test.column in differing else test._replace(fold=None)
            for test in tests
            if test.column in differing or test.fold == next(iter(by_fold))
        ]

    def _score(self, test: _GivenTest) -> str:
        """Score a model that is not trained here, unless that has been done, and return the path of its record."""
        source, settings, workspace = test.source, test.settings, self._sets.workspace
        content = source.spec.model_dump() if isinstance(source, Bundle) else source.fingerprint()
        identity = Identity(fingerprint(test.label), test.label, fold=test.fold)
        stage = workspace.stage(
            "scored", identity, content, test.photos.fingerprint, scoring_inputs(settings, test.photos)
        )

        def work(folder: Path) -> None:
            console.print(f"Scoring {test.label} on {len(test.photos.samples)} photo(s) of {test.column}")
            model = bundle_model(source) if isinstance(source, Bundle) else source.model()
            metrics = settings.model_dump()["metrics"]
            score_set(model, test.photos, identity, settings.tolerance_px, metrics)[1].save(folder / SCORES_FILE)

        stage.once(work, (stage.folder / SCORES_FILE).exists)
        return (stage.folder / SCORES_FILE).relative_to(workspace.folder).as_posix()

    def score_given_rows(self) -> list[PlannedRow]:
        """Score the model bundles and saved predictions on the photos of the trained rows, and return their rows."""
        rows: dict[tuple[str, str], PlannedRow] = {}
        for test in self._given:
            row = rows.setdefault(test[:2], PlannedRow(label=test.label, table=test.table, keys=[], tuned=[]))
            with _blaming(test.label):
                row.records.setdefault(test.column, []).append(self._score(test))
        return list(rows.values())

    def further(self, settings: RunSettings) -> list[PhotosToScore]:
        """Return the sets that a run is tested on besides its own test split."""
        return [photos for _, photos in self._columns(settings) if photos]

    def record_paths(self, settings: RunSettings, key: str) -> dict[str, str]:
        """Return the file of a run's scores on each set, by the set's name and relative to the folder of runs."""
        stage = Path(self._sets.workspace.stages.name, key)
        return {
            name: (further_test_folder(stage, photos) / SCORES_FILE if photos else stage / RECORD_FILE).as_posix()
            for name, photos in self._columns(settings)
        }
