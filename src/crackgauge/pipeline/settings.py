"""The model, sensitivity and grading schemes that a results folder remembers from one command to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.detection.spec import DEFAULT_SENSITIVITY
from crackgauge.errors import BundleError
from crackgauge.grading import Scheme, find_scheme, scheme_of
from crackgauge.pipeline.analysis import Point
from crackgauge.pipeline.measurer import Measurer
from crackgauge.pipeline.places import find_place, note_place
from crackgauge.pipeline.results_folder import ResultsFolder


@dataclass(frozen=True)
class MeasureOptions:
    """The options that one command states. Whatever it leaves unstated stays as the results folder remembers it.

    Attributes:
        model: The folder of a model bundle.
        sensitivity: From 0 to 1. A higher value finds more cracks, both real and false.
        scheme: The grading scheme for photos whose structural element (pier, deck) has none of its own.
        element_schemes: The schemes of structural elements, by `element_key`.
        at: Points (x, y) at which to measure the crack width in every photo.
        forget: Use the defaults for whatever is unstated, in place of what the folder remembers.
    """

    model: Path | None = None
    sensitivity: float | None = None
    scheme: Scheme | None = None
    element_schemes: Mapping[str, Scheme] = field(default_factory=dict)
    at: tuple[Point, ...] = ()
    forget: bool = False

    def measurer(self) -> Measurer:
        """Return a `Measurer` with these options, and the defaults for those that are unstated."""
        sensitivity = DEFAULT_SENSITIVITY if self.sensitivity is None else self.sensitivity
        scheme = self.scheme or find_scheme()
        return Measurer(Bundle(self.model or SHIPPED), scheme, self.at, sensitivity, self.element_schemes)


@dataclass(frozen=True)
class FolderSettings:
    """How a results folder measures and grades the photos that are added to it.

    Attributes:
        scheme: The grading scheme for photos whose structural element (pier, deck) has none of its own.
        element_schemes: The schemes of structural elements, by `element_key`.
        sensitivity: From 0 to 1. A higher value finds more cracks, both real and false.
        model: Where the model bundle lies, as `note_place` gives it, or None for the shipped model.
    """

    scheme: Scheme = field(default_factory=find_scheme)
    element_schemes: Mapping[str, Scheme] = field(default_factory=dict)
    sensitivity: float = DEFAULT_SENSITIVITY
    model: str | None = None

    @classmethod
    def read(cls, results: ResultsFolder) -> "FolderSettings":
        """Return what the folder remembers. A new folder has the defaults."""
        stored = results.settings()
        return cls(
            Scheme.from_record(stored["scheme"]) if "scheme" in stored else find_scheme(),
            {key: Scheme.from_record(scheme) for key, scheme in stored.get("by_element", {}).items()},
            stored.get("sensitivity", DEFAULT_SENSITIVITY),
            stored.get("model"),
        )

    def write(self, results: ResultsFolder) -> None:
        """Make the folder remember these settings."""
        by_element = {key: scheme.record() for key, scheme in self.element_schemes.items()}
        schemes = {"scheme": self.scheme.record(), "by_element": by_element}
        results.remember({"model": self.model, "sensitivity": self.sensitivity} | schemes)

    def scheme_of(self, element: str | None) -> Scheme:
        """Return the grading scheme for the photos of this structural element (pier, deck)."""
        return scheme_of(element, self.element_schemes, self.scheme)

    def with_model(self, bundle_folder: Path, results: ResultsFolder) -> "FolderSettings":
        """Return these settings with the model in `bundle_folder`. Raises `BundleError` if no model is there."""
        is_shipped = Bundle(bundle_folder).folder.resolve() == SHIPPED.resolve()
        return replace(self, model=None if is_shipped else note_place(bundle_folder, results.folder))

    def with_options(self, options: MeasureOptions, results: ResultsFolder) -> "FolderSettings":
        """Return these settings, overridden by the options that a command states."""
        kept = FolderSettings() if options.forget else self
        return replace(
            kept.with_model(options.model, results) if options.model else kept,
            scheme=options.scheme or kept.scheme,
            element_schemes={**kept.element_schemes, **options.element_schemes},
            sensitivity=kept.sensitivity if options.sensitivity is None else options.sensitivity,
        )

    def measurer(self, results: ResultsFolder, bundle_folder: Path | None = None) -> Measurer:
        """Return a `Measurer` with these settings. `bundle_folder` is where the model lies, if the caller knows."""
        folder = bundle_folder or (find_place(self.model, results.folder) if self.model else SHIPPED)
        if folder is None:
            raise BundleError("The model that measured these results has moved. Name it with --model.")
        return Measurer(Bundle(folder), self.scheme, (), self.sensitivity, self.element_schemes)
