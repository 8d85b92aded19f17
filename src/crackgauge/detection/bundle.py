"""A trained model as a folder. Loading one runs no code from it."""

from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from crackgauge.detection.inference import Prediction, predict
from crackgauge.detection.postprocess import CrackMap, postprocess
from crackgauge.detection.probability_map import Member, with_probability_map
from crackgauge.detection.runtime import OnnxFunction, has_cuda
from crackgauge.detection.spec import BUNDLE_FORMAT, DEFAULT_SENSITIVITY, BundleSpec
from crackgauge.errors import BundleError
from crackgauge.storage import fingerprint, fingerprint_file, read_json
from crackgauge.threads import across_cores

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
    """A trained model with all the settings that it runs under.

    Args:
        folder: The bundle's folder. The default is the model that ships with crackgauge.

    Raises:
        BundleError: If the folder is no bundle, is damaged, or comes from a newer release.
    """

    def __init__(self, folder: Path = SHIPPED) -> None:
        self.folder = folder
        self.spec = _read_spec(folder)
        preferred = ("fp32", "int8") if has_cuda() else ("int8", "fp32")
        self.precision = min(self.spec.segmenters, key=preferred.index)
        self.fingerprint = fingerprint(self.spec.model_dump(), self.precision)
        self.name = f"{self.spec.network} {self.precision} {self.fingerprint[:8]}"

    def load(self, file: str) -> OnnxFunction:
        """Load one of the bundle's networks, after checking that its file is intact."""
        path = self.folder / file
        if not path.is_file() or fingerprint_file(path) != self.spec.checksums.get(file):
            raise BundleError(f"{path} is missing or damaged. Copy the whole bundle again.")
        return OnnxFunction(path)

    @cached_property
    def segmenter(self) -> OnnxFunction:
        """The segmentation network, in int8 on a CPU if the bundle has that."""
        return self.load(self.spec.segmenters[self.precision])

    @cached_property
    def members(self) -> list[Member]:
        """The window classifiers that make the fourth channel."""
        return [Member(self.load(entry.file), entry.window_px, entry.input_px) for entry in self.spec.classifiers]

    @cached_property
    def regressor(self) -> OnnxFunction:
        """Paper 1's width regressor."""
        if self.spec.regressor is None:
            raise BundleError(f"{self.folder} has no width regressor. Training with --preset paper1 adds one.")
        return self.load(self.spec.regressor.file)

    def predict(self, rgb: np.ndarray) -> Prediction:
        """Return the network's logits for an RGB photo, after multi-scale inference and linking if the bundle asks."""
        spec = self.spec
        pixels = with_probability_map(rgb, self.members, spec.normalisation) if spec.channels == 4 else rgb
        return predict(self.segmenter, pixels, spec, across_cores)

    def detect(self, rgb: np.ndarray, sensitivity: float = DEFAULT_SENSITIVITY) -> CrackMap:
        """Find the cracks to grade and the candidates to check. A `sensitivity` towards 1 gives more of both."""
        return postprocess(rgb, self.predict(rgb), self.spec, sensitivity)
