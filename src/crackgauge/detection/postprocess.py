"""From logits to the cracks that are graded and the candidates that a person should check."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class CrackMap:
    """What a bundle finds in one photo.

    Attributes:
        confidence: One byte for each pixel. It is zero on sound concrete, and 1 to 255 on a crack or a candidate.
        graded_from: The least of those values at which a crack is graded. Anything lower is a candidate.
    """

    confidence: np.ndarray
    graded_from: int

    @property
    def graded(self) -> np.ndarray:
        """The confidence on graded cracks, and zero elsewhere."""
        return self.confidence * (self.confidence >= self.graded_from)

    @property
    def candidates(self) -> np.ndarray:
        """The confidence on candidates, and zero elsewhere."""
        return self.confidence * (self.confidence < self.graded_from)
