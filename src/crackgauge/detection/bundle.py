"""A trained model as a folder. Loading one runs no code from it."""

from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from crackgauge.detection.deciding import decide
from crackgauge.detection.inference import predict
from crackgauge.detection.passes import Passes
from crackgauge.detection.postprocess import CrackMap
from crackgauge.detection.probability_map import Member, with_probability_map
from crackgauge.detection.runtime import OnnxFunction, across_cores, has_cuda
from crackgauge.detection.spec import BUNDLE_FORMAT, DEFAULT_SENSITIVITY, BundleSpec
from crackgauge.detection.tiles import segment
from crackgauge.errors import BundleError
from crackgauge.storage import fingerprint, fingerprint_file, read_json

SHIPPED = Path(__file__).parent / "gaugenet"
SPEC_FILE = "bundle.json"


def _read_spec(folder: Path) -> BundleSpec:
    try:
        stored = read_json(folder / SPEC_FILE)
        if stored["format"] > BUNDLE_FORMAT:
            raise BundleError(
                f"{folder} has bundle format {stored['format']}, newer than this program. Upgrade crackgauge."
            )
        return BundleSpec.model_validate(stored)
    except OSError:
        raise BundleError(
            f"{folder} is not a model bundle: it has no {SPEC_FILE}. Training writes them to runs/bundles."
        ) from None
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise BundleError(f"{folder / SPEC_FILE} is damaged: {error}") from None


class Bundle:
    def __init__(self, folder: Path = SHIPPED) -> None:
        self.folder = folder
        self.spec = _read_spec(folder)
        preferred = ("fp32", "int8") if has_cuda() else ("int8", "fp32")
        self.precision = min(self.spec.segmenters, key=preferred.index)
        self.fingerprint = fingerprint(self.spec.model_dump(), self.precision)
        self.name = f"{self.spec.network} {self.precision} {self.fingerprint[:8]}"

    def load(self, file: str) -> OnnxFunction:
        path = self.folder / file
        if not path.is_file() or fingerprint_file(path) != self.spec.checksums.get(file):
            raise BundleError(f"{path} is missing or damaged. Copy the whole bundle again.")
        return OnnxFunction(path)

    @cached_property
    def segmenter(self) -> OnnxFunction:
        return self.load(self.spec.segmenters[self.precision])

    @cached_property
    def members(self) -> list[Member]:
        return [Member(self.load(entry.file), entry.window_px, entry.input_px) for entry in self.spec.classifiers]

    @cached_property
    def regressor(self) -> OnnxFunction:
        if self.spec.regressor is None:
            raise BundleError(f"{self.folder} has no width regressor. Training with --preset paper1 adds one.")
        return self.load(self.spec.regressor.file)

    def _with_channels(self, rgb: np.ndarray) -> np.ndarray:
        return with_probability_map(rgb, self.members, self.spec.normalisation) if self.spec.channels == 4 else rgb

    def logits(self, rgb: np.ndarray) -> np.ndarray:
        spec = self.spec
        return segment(self.segmenter, self._with_channels(rgb), spec.tiling, spec.normalisation, run_each=across_cores)

    def passes(self, rgb: np.ndarray) -> Passes:
        return predict(self.segmenter, self._with_channels(rgb), self.spec, across_cores)

    def detect(self, rgb: np.ndarray, sensitivity: float = DEFAULT_SENSITIVITY) -> CrackMap:
        """Find the cracks to grade and the candidates to check in an RGB photo."""
        passes = self.passes(rgb)
        graded, both = (decide(rgb, passes, self.spec, level) for level in (sensitivity, (1 + sensitivity) / 2))
        graded_from = int(graded[graded > 0].min(initial=255))
        return CrackMap(both, graded_from)

    def find_cracks(self, rgb: np.ndarray, sensitivity: float = DEFAULT_SENSITIVITY) -> np.ndarray:
        """Zero but on the cracks worth reporting, where it is their confidence on 1..255."""
        return decide(rgb, self.passes(rgb), self.spec, sensitivity)
