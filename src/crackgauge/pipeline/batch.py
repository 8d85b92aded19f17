"""Many photos into a results folder. A photo that fails gets an error of its own, and the rest go on."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import crackgauge
from crackgauge.errors import BundleError, CrackgaugeError, PhotoError, SettingsError
from crackgauge.photos.camera import Camera, read_camera
from crackgauge.photos.folders import list_photos
from crackgauge.photos.pixels import open_photo, upright_rgb
from crackgauge.pipeline.photo import Gauge
from crackgauge.pipeline.results_folder import Record, ResultsFolder, is_ours
from crackgauge.results import PhotoResult
from crackgauge.scale import ScalePlan, ScaleRequest, find_scale, plan_scales
from crackgauge.storage import fingerprint, fingerprint_bytes, fingerprint_file

# One photo is decoded, traced or written while the network has the other; more would only cost memory.
_PHOTOS_IN_FLIGHT = 2
_MEASURING_PARTS = ("detection", "geometry", "outputs", "photos", "pipeline", "scale", "width", ".")


def find_inputs(inputs: Sequence[Path]) -> dict[Path, str]:
    """Each photo with its name in the results: its path below the folder given, or below those given together."""
    if missing := [path for path in inputs if not path.exists()]:
        raise SettingsError(f"{missing[0]} does not exist.")
    inputs = [Path(os.path.abspath(path)) for path in inputs]  # noqa: PTH100 (resolving a link would rename the photo)
    roots = [path if path.is_dir() else path.parent for path in inputs]
    with suppress(ValueError):  # on different drives, each keeps its own root
        roots = [Path(os.path.commonpath(roots))] * len(roots)
    found = {
        photo: os.fsencode(photo.relative_to(root).as_posix()).decode(errors="replace")
        for path, root in zip(inputs, roots, strict=True)
        for photo in (list_photos(path, is_ours) if path.is_dir() else [path])
    }
    if not found:
        raise SettingsError(
            f"There are no photos in {', '.join(map(str, inputs))}. JPEG, PNG, TIFF, HEIC, WebP and BMP are read."
        )
    return found


@cache
def _method_fingerprint() -> str:
    """Of the code and weights that measure, so that an upgrade never reuses what an older method found."""
    package = Path(crackgauge.__file__).parent
    files = [path for part in _MEASURING_PARTS for path in sorted((package / part).glob("*.*"))]
    return fingerprint_bytes(b"".join(path.read_bytes() for path in files if path.is_file()))


class Batch:
    """Checks the scale against every photo's header when it is made, before any photo is measured."""

    def __init__(self, inputs: dict[Path, str], folder: ResultsFolder, gauge: Gauge, request: ScaleRequest) -> None:
        self.folder, self.gauge = folder, gauge
        self.photos = folder.assign_names(inputs)
        cameras = {inputs[path]: self._camera(path) for path in self.photos.values()}
        plans = plan_scales(request, cameras)
        self.plans = {name: plans.by_photo[inputs[path]] for name, path in self.photos.items()}
        self.warnings = plans.warnings

    @staticmethod
    def _camera(path: Path) -> Camera:
        with suppress(PhotoError), open_photo(path, path.name) as image:
            return read_camera(image)
        return Camera(0, 0)  # measuring it will say what is wrong

    def _key(self, content: str, plan: ScalePlan) -> str:
        return fingerprint(
            content,
            plan,
            self.gauge.bundle.fingerprint,
            self.gauge.scheme,
            self.gauge.at,
            self.gauge.sensitivity,
            _method_fingerprint(),
        )

    def _measure(self, name: str, draw_overlay: Callable[[np.ndarray, PhotoResult], np.ndarray]) -> Record:
        path, plan, content = self.photos[name], self.plans[name], None
        try:
            with open_photo(path, name) as image:
                content = fingerprint_file(path)
                if record := self.folder.current(name, self._key(content, plan)):
                    return record
                camera, rgb = read_camera(image), upright_rgb(image, name)
            result = self.gauge.measure(rgb, find_scale(plan, rgb, camera))
            return self.folder.save(name, path, content, self._key(content, plan), result, draw_overlay(rgb, result))
        except (BundleError, OSError):
            raise  # every photo would fail alike
        except Exception as error:
            cause = (
                str(error)
                if isinstance(error, CrackgaugeError)
                else f"Measuring {name} failed: {type(error).__name__}."
            )
            return self.folder.save(name, path, content, None, PhotoResult(error=cause), None)

    def run(self, draw_overlay: Callable[[np.ndarray, PhotoResult], np.ndarray]) -> Iterator[Record]:
        """Each photo's record, once it is stored."""
        pool = ThreadPoolExecutor(_PHOTOS_IN_FLIGHT)
        try:
            with threadpool_limits(1, "blas"):  # its threads would spin between our small products
                yield from pool.map(lambda name: self._measure(name, draw_overlay), self.photos)
        finally:
            pool.shutdown(cancel_futures=True)
