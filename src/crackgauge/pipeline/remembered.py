"""MOVED: use `settings.FolderSettings`."""

from collections.abc import Mapping

from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.detection.spec import DEFAULT_SENSITIVITY
from crackgauge.errors import BundleError
from crackgauge.grading import Scheme, find_scheme
from crackgauge.pipeline.photo import Gauge
from crackgauge.pipeline.places import find_place, note_place
from crackgauge.pipeline.results_folder import ResultsFolder

WHOLE_FOLDER = ""  # the `element_key` of no element


def remember_gauge(results: ResultsFolder, gauge: Gauge) -> None:
    is_shipped = gauge.bundle.folder.resolve() == SHIPPED.resolve()
    model = None if is_shipped else note_place(gauge.bundle.folder, results.folder)
    results.remember({"model": model, "sensitivity": gauge.sensitivity})
    remember_schemes(results, gauge.scheme, gauge.element_schemes)


def remember_schemes(results: ResultsFolder, scheme: Scheme, by_element: Mapping[str, Scheme]) -> None:
    results.remember({"scheme": scheme.record(), "by_element": {key: own.record() for key, own in by_element.items()}})


def remember_choice(results: ResultsFolder, key: str, scheme: Scheme) -> None:
    """A scheme that a reviewer chose, by its `element_key` or for the `WHOLE_FOLDER`."""
    results.remember({"chosen": results.settings().get("chosen", {}) | {key: scheme.record()}})


def remembered_schemes(results: ResultsFolder) -> tuple[Scheme, dict[str, Scheme]]:
    settings = results.settings()
    by_element = {key: Scheme.from_record(own) for key, own in settings.get("by_element", {}).items()}
    return Scheme.from_record(settings["scheme"]) if "scheme" in settings else find_scheme(), by_element


def remembered_gauge(results: ResultsFolder) -> Gauge:
    settings, (scheme, by_element) = results.settings(), remembered_schemes(results)
    folder = find_place(settings["model"], results.folder) if settings.get("model") else SHIPPED
    if folder is None:
        raise BundleError("The model that measured these results has moved. Name it with --model.")
    return Gauge(Bundle(folder), scheme, (), settings.get("sensitivity", DEFAULT_SENSITIVITY), by_element)
