"""What a photo and a study's job cost a Dask scheduler and its client, in CPU seconds and memory.

python benchmarks/cluster_overhead.py [--photos 500 5000] [--like FOLDER] [--jobs 20]

The scheduler and one worker run on loopback, and nothing is timed by the clock. A busy machine raises the figures.
Photos are tiny renders, or copies of those in FOLDER. The client's work is split at its first and its last result.
"""

import argparse
import importlib
import io
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1]))

from tests.cluster.loopback import Loopback

TINY, CALLS = (64, 96), 500
# Dask watches itself many times a second. That costs by the second, and not by the photo, so it is turned down.
QUIET = {"WORKER__PROFILE__ENABLED": "False", "ADMIN__TICK__INTERVAL": "2s", "ADMIN__SYSTEM_MONITOR__INTERVAL": "20s"}


def write_photos(folder, count, like):
    """Each file has a number after its end, so that no two are the same file."""
    from crackgauge.photos.pixels import encode
    from crackgauge.storage import write_bytes
    from crackgauge.synthetic import random_photo

    if like:
        views = [path.read_bytes() for path in sorted(like.glob("*.jpg"))]
    else:
        views = [encode(random_photo(seed, TINY, widths=((1.0, 2.0, 5.0),)).rgb, ".jpg") for seed in range(20)]
    for index in range(count):
        write_bytes(folder / f"element {index // 250}/{index}.jpg", views[index % len(views)] + str(index).encode())


class Meter:
    """Reads the CPU seconds and the memory of this process and the scheduler."""

    def __init__(self, scheduler_id):
        self._scheduler = psutil.Process(scheduler_id)

    def cpu_s(self):
        return time.process_time(), sum(self._scheduler.cpu_times()[:2])

    def megabytes(self):
        return [process.memory_info().rss / 1e6 for process in (psutil.Process(), self._scheduler)]


def photos(address, meter, folder, count):
    from crackgauge.measuring import measure_into
    from crackgauge.pipeline.settings import MeasureOptions
    from crackgauge.scale import ScaleRequest

    importlib.import_module("distributed")
    readings, megabytes, cracks = [meter.cpu_s()], [], []

    def note(photo):
        cracks.append(len(photo.all_cracks))
        if len(cracks) in (1, count):
            readings.append(meter.cpu_s())
            megabytes.append(meter.megabytes())

    with redirect_stderr(io.StringIO()):
        request = ScaleRequest(mm_per_px=0.1, same_for_all=True)
        done = measure_into([folder], folder / "out", MeasureOptions(), request, scheduler=address, on_photo=note)
    assert not done.failed, done.failed
    (start, _), (first, scheduler_first), (last, scheduler_last), (end, _) = *readings, meter.cpu_s()
    (client_first_mb, scheduler_first_mb), (client_mb, scheduler_mb) = megabytes
    return (
        f"{count} photos, {sum(cracks) / count:.1f} cracks and candidates each. CPU ms a photo: "
        f"scheduler {1000 * (scheduler_last - scheduler_first) / (count - 1):.2f}; "
        f"client {1000 * (first - start) / count:.2f} before, {1000 * (last - first) / (count - 1):.2f} during, "
        f"{1000 * (end - last) / count:.2f} after. MB at the first and the last result: "
        f"scheduler {scheduler_first_mb:.0f}, {scheduler_mb:.0f}; client {client_first_mb:.0f}, {client_mb:.0f}"
    )


def nothing(ask):
    pass


def log_scores(out, ask):
    """Log as Lightning's logger does. The questions mark the start and the end for the client."""
    from mlflow.entities import Metric

    from crackgauge.experiments.tracking import open_tracker

    tracker = open_tracker(out)
    with tracker.run("benchmark", "key", "segmenter", {}) as run:
        ask("start")
        for step in range(CALLS):
            tracker.client.log_batch(run.run_id, [Metric(name, 0.5, step, step) for name in ("train/loss", "epoch")])
        ask("end")


def jobs(address, meter, out, count):
    from crackgauge.cluster.connection import connect
    from crackgauge.experiments.studies.processes import Job
    from crackgauge.experiments.studies.relay import relayed
    from crackgauge.experiments.studies.remote import run_jobs_on
    from crackgauge.experiments.tracking import open_tracker

    this = importlib.import_module(Path(__file__).stem)  # a job cannot import __main__
    readings, outcomes = [], []
    job = Job(this.nothing, out / "log", lambda _: readings.append(meter.cpu_s()), outcomes.append)
    logging = relayed(Job(partial(this.log_scores, out), job.log, job.answer, job.on_end), out, open_tracker(out))
    with redirect_stderr(io.StringIO()), connect(address, ()) as cluster:
        run_jobs_on(cluster, partial(next, iter([logging]), None))
        readings.append(meter.cpu_s())
        run_jobs_on(cluster, partial(next, iter([job] * count), None))
        readings.append(meter.cpu_s())
    assert outcomes == [None] * (count + 1), outcomes

    def each(before, after, number):
        client_ms, scheduler_ms = (1000 * (late - early) / number for early, late in zip(before, after, strict=True))
        return f"scheduler {scheduler_ms:.2f}, client {client_ms:.2f}"

    client_mb, scheduler_mb = meter.megabytes()
    return (
        f"{count} empty jobs. CPU ms a job: {each(*readings[2:], count)}. CPU ms a call to MLflow: "
        f"{each(*readings[:2], CALLS)}. MB: scheduler {scheduler_mb:.0f}, client {client_mb:.0f}"
    )


def in_new_client(work, cluster, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_as_client, work, cluster.address, cluster.scheduler.pid, *arguments).result()


def _as_client(work, address, scheduler_id, *arguments):
    return work(address, Meter(scheduler_id), *arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, nargs="*", default=[500, 5000])
    parser.add_argument("--like", type=Path, help="a folder of JPEG photos to copy")
    parser.add_argument("--jobs", type=int, default=20)
    arguments = parser.parse_args()
    os.environ.update({f"DASK_DISTRIBUTED__{name}": value for name, value in QUIET.items()})
    with tempfile.TemporaryDirectory() as scratch, Loopback(Path(scratch, "workers")) as cluster:
        cluster.worker(OMP_NUM_THREADS="1")
        with cluster.client() as client:
            client.wait_for_workers(1)
        for count in arguments.photos:
            write_photos(folder := Path(scratch, str(count)), count, arguments.like)
            print(in_new_client(photos, cluster, folder, count), flush=True)
        if arguments.jobs:
            print(in_new_client(jobs, cluster, Path(scratch, "runs"), arguments.jobs))


if __name__ == "__main__":
    main()
