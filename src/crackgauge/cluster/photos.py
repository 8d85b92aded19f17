"""Measures a batch of photos on a cluster. Each worker reads its photos and stores their results on the shared disk."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

from crackgauge.cluster.connection import Cluster, Task, WorkersDied, leave_note
from crackgauge.cluster.worker import SAME_DISK, Call, require_note, this_worker, worker_name
from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.errors import BundleError, ClusterError, PhotoError
from crackgauge.pipeline.batch import PhotoJob, Recorder
from crackgauge.pipeline.places import note_place
from crackgauge.pipeline.results_folder import Origin, ResultsFolder, StoredPhoto
from crackgauge.results import PhotoResult
from crackgauge.storage import read_json
from crackgauge.threads import one_blas_thread

LIBRARIES = ("numpy", "onnxruntime", "onnxruntime-gpu", "opencv-python-headless", "pillow", "scikit-image", "scipy")
_PHOTOS_A_THREAD = 4  # sent ahead, so that no worker waits for the client


class _WorkersFolder(ResultsFolder):
    """The results folder as a worker writes to it, which it may do only while the client's note is there.

    A killed client's last tasks run on, and must not overwrite what a later command has measured with other options.
    """

    def __init__(self, note: Path) -> None:
        require_note(note)
        super().__init__(note.parent)
        self._note = note

    def update(self, *arguments: Any, **keywords: Any) -> None:
        require_note(self._note)
        super().update(*arguments, **keywords)


class _KnownPhotos(Mapping[str | None, StoredPhoto]):
    """`Recorder.known`, read from the client's note. It can be too large to send with every photo."""

    def __init__(self, note: Path) -> None:
        self._records = read_json(note)

    @staticmethod
    def as_note(known: Mapping[str | None, StoredPhoto]) -> dict[str, str]:
        """Return the note's content. Each record is a text of its own, which is parsed only if it is needed."""
        return {key: json.dumps([result.record(), vars(origin)]) for key, (result, origin) in known.items() if key}

    def __getitem__(self, content: str | None) -> StoredPhoto:
        result, origin = json.loads(self._records[content])
        return StoredPhoto(PhotoResult.from_record(result), Origin(**origin))

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)


@lru_cache(maxsize=2)
def _known_photos(note: Path) -> _KnownPhotos:
    return _KnownPhotos(note)


@lru_cache(maxsize=2)
def _bundle(folder: Path | None, name: str) -> Bundle:
    """Load the model in `folder`, or the shipped one, and refuse it unless it is the one that the client has."""
    try:
        bundle = Bundle(folder or SHIPPED)
    except BundleError:
        raise ClusterError(f"{worker_name()} cannot read the model in {folder}. {SAME_DISK}") from None
    if bundle.name != name:
        raise ClusterError(f"{worker_name()} has the model {bundle.name} in {bundle.folder}, not {name}. {SAME_DISK}")
    return bundle


def _stamp(path: Path) -> tuple[int, int] | None:
    """Return a file's size and the second of its last change, or None if it is not there."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, int(status.st_mtime)


def _measure(recorder: Recorder, job: PhotoJob, stamp: tuple[int, int] | None) -> tuple[PhotoResult, list[str]]:
    if (seen := _stamp(job.path)) != stamp:
        raise ClusterError(
            f"{worker_name()} {'sees another file at' if seen else 'cannot see'} {job.path}. {SAME_DISK}"
        )
    # Dask sets this to 1, and all of a worker's threads would then share one core for the network.
    os.environ["OMP_NUM_THREADS"] = str(this_worker().state.nthreads)
    with one_blas_thread():
        return recorder.measure(job), recorder.results.take_notes()


def _for_workers(recorder: Recorder, note: Path) -> Recorder:
    """Return a Recorder that is small when pickled: a worker opens the folder, the model and the records itself."""
    bundle = recorder.measurer.bundle
    folder = None if bundle.folder.resolve() == SHIPPED.resolve() else bundle.folder.resolve()
    return replace(
        recorder,
        results=cast(ResultsFolder, Call(_WorkersFolder, note)),
        measurer=replace(recorder.measurer, bundle=cast(Bundle, Call(_bundle, folder, bundle.name))),
        known=cast(_KnownPhotos, Call(_known_photos, note)),
    )


def measure_on_cluster(
    cluster: Cluster, add_notes: Callable[[list[str]], None], recorder: Recorder, jobs: Sequence[PhotoJob]
) -> Iterator[PhotoResult]:
    """Measure photos on a cluster's workers, and yield each result once it is stored, in any order.

    Args:
        cluster: The connection.
        add_notes: Gets the workers' sentences for the user, such as that an edited mask was renamed.
        recorder: What would measure the photos on this machine.
        jobs: The photos.

    Raises:
        ClusterError: A worker has other versions or cannot see the files, or the scheduler has gone.
    """
    with leave_note(recorder.results.folder, _KnownPhotos.as_note(recorder.known)) as note:
        remote = _for_workers(recorder, note)

        def task(job: PhotoJob) -> Task:
            note_place(
                job.path, recorder.results.folder
            )  # it may write to the user's cache, which workers do not share
            return Task(partial(_measure, remote, job, _stamp(job.path)), job)

        def run(some: Iterable[PhotoJob], window: Callable[[], int]) -> Iterator[tuple[PhotoJob, Any]]:
            for job, outcome in cluster.run("photo", partial(next, map(task, some), None), window):
                if isinstance(outcome, WorkersDied):
                    yield job, outcome
                elif isinstance(outcome, Exception):
                    raise outcome
                else:
                    add_notes(outcome[1])
                    yield job, outcome[0]

        cluster.wait_for_worker()
        suspects = []
        for job, outcome in run(jobs, lambda: _PHOTOS_A_THREAD * cluster.capacity()):
            if isinstance(outcome, WorkersDied):
                suspects.append(job)
            else:
                yield outcome
        # Dask blames a worker's death on every photo that it had, even those that only waited. Alone, those pass.
        for job, outcome in run(suspects, lambda: 1):
            if isinstance(outcome, WorkersDied):
                outcome = recorder.measure(job, PhotoError(f"Measuring {job.name} failed: {outcome}"))
            yield outcome
