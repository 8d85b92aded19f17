"""Where a GeoTIFF's pixels lie on the ground. Import this module only for a GeoTIFF, because pyproj is slow to load."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyproj
import tifffile

from crackgauge.errors import PhotoError
from crackgauge.results import Georeference, Position

_USER_DEFINED, _GEOGRAPHIC, _PIXEL_IS_POINT, _DEGREE = 32767, 2, 2, 9102
_ESRI_PREFIX = "ESRI PE String = "
# No projection (a site's own grid), and those whose scale stays within a part in a thousand where they are used:
# transverse and oblique Mercator, Lambert conformal, oblique stereographic, Cassini.
_TRUE_TO_SCALE = (None, 1, 3, 8, 9, 16, 18)
_NUMBERED_ZONES = range(10101, 16361)  # state planes, UTM and Gauss-Krüger
_STEP_PX = 100


@dataclass(frozen=True)
class GeoInfo:
    """What a GeoTIFF says about the ground. A part that the file does not give is None.

    Attributes:
        georeference: The mapping from pixels to map coordinates.
        centre: The position of the photo's centre.
        steps_mm: A 2 x 2 matrix whose columns are the ground covered by a step of one pixel in x and in y.
        system: The name of the coordinate system.
    """

    georeference: Georeference | None = None
    centre: Position | None = None
    steps_mm: np.ndarray | None = None
    system: str = ""


def read_geotiff(page: tifffile.TiffPage, name: str) -> GeoInfo:
    """Read a TIFF page's georeference. Raises a `PhotoError` that names the photo if the tags are impossible."""
    size_px = page.imagewidth, page.imagelength
    try:
        keys = page.geotiff_tags or {}
        transform = _transform(keys)
    except (ValueError, IndexError, KeyError, TypeError) as error:
        raise PhotoError(f"{name} has damaged GeoTIFF tags ({error}). Export it again.") from None
    if transform is None:
        return GeoInfo()
    if crs := _crs(keys):
        georeference = Georeference(crs=crs.to_string(), transform=transform.ravel().tolist())
        return GeoInfo(georeference, *_on_the_globe(crs, transform, size_px, name), crs.name)
    if keys.get("GTModelTypeGeoKey") == _GEOGRAPHIC:
        if keys.get("GeogAngularUnitsGeoKey") != _DEGREE:
            return GeoInfo()
        # An unknown datum moves the place, but hardly the size of a degree.
        return GeoInfo(steps_mm=_on_the_globe(pyproj.CRS(4326), transform, size_px, name)[1], system="degrees")
    if (unit_m := _unit_m(keys)) and _is_true_to_scale(keys):
        return GeoInfo(steps_mm=transform[:, :2] * unit_m * 1000, system="a local grid")
    return GeoInfo()


def _transform(keys: dict[str, Any]) -> np.ndarray | None:
    """Return the 2 x 3 matrix from pixel centres to map coordinates, or None if the file has only control points."""
    if "ModelTransformation" in keys:
        transform = np.array(keys["ModelTransformation"], float)[:2, [0, 1, 3]]
    elif "ModelPixelScale" in keys and np.size(keys.get("ModelTiepoint", ())) == 6:
        (across, down), (column, row, _, x, y, _) = keys["ModelPixelScale"][:2], np.ravel(keys["ModelTiepoint"])
        transform = np.array([[across, 0, x - column * across], [0, -down, y + row * down]])
    else:
        return None
    if not np.isfinite(transform).all() or not np.linalg.det(transform[:, :2]):
        raise ValueError("its pixels have no size")
    if keys.get("GTRasterTypeGeoKey") != _PIXEL_IS_POINT:  # then the file counts from a pixel's corner
        transform[:, 2] += transform[:, :2] @ (0.5, 0.5)
    return transform


def _crs(keys: dict[str, Any]) -> pyproj.CRS | None:
    is_geographic = keys.get("GTModelTypeGeoKey") == _GEOGRAPHIC
    code = keys.get("GeographicTypeGeoKey" if is_geographic else "ProjectedCSTypeGeoKey", _USER_DEFINED)
    described = [text for text in keys.values() if isinstance(text, str) and text.startswith(_ESRI_PREFIX)]
    try:
        if code != _USER_DEFINED:
            crs = pyproj.CRS.from_epsg(int(code))
        elif described:
            crs = pyproj.CRS.from_wkt(described[0].removeprefix(_ESRI_PREFIX).rstrip("|"))
        else:
            return None
    except pyproj.exceptions.CRSError:
        return None
    if (
        crs.is_projected
        and (unit_m := _unit_m(keys))
        and not np.isclose(unit_m, crs.axis_info[0].unit_conversion_factor)
    ):
        # The file overrules its code's unit, as for a UTM zone in feet.
        definition = crs.to_json_dict()
        definition.pop("id", None)
        for axis in definition["coordinate_system"]["axis"]:
            axis["unit"] = {"type": "LinearUnit", "name": f"{unit_m:g} m", "conversion_factor": unit_m}
        return pyproj.CRS.from_wkt(pyproj.CRS.from_json_dict(definition).to_wkt())
    return crs if crs.is_projected or crs.is_geographic else None


def _is_true_to_scale(keys: dict[str, Any]) -> bool:
    """Return whether the file defines its own coordinate system, and one whose distances are true on the ground.

    A system given by an unrecognised code does not count, since it may be any projection.
    """
    projection = keys.get("ProjectionGeoKey", _USER_DEFINED)
    names_mercator = any("mercator" in text.casefold() for text in keys.values() if isinstance(text, str))
    return (
        keys.get("ProjectedCSTypeGeoKey", _USER_DEFINED) == _USER_DEFINED
        and (projection == _USER_DEFINED or projection in _NUMBERED_ZONES)
        and keys.get("ProjCoordTransGeoKey", "unknown" if names_mercator else None) in _TRUE_TO_SCALE
    )


def _unit_m(keys: dict[str, Any]) -> float | None:
    sizes_m = {int(unit.code): unit.conv_factor for unit in pyproj.get_units_map("EPSG", "linear").values()}
    return sizes_m.get(keys.get("ProjLinearUnitsGeoKey", 0), keys.get("ProjLinearUnitSizeGeoKey"))


def _on_the_globe(
    crs: pyproj.CRS, transform: np.ndarray, size_px: tuple[int, int], name: str
) -> tuple[Position, np.ndarray]:
    """Return the position of the photo's centre, and the ground vectors in mm of a one-pixel step in x and in y.

    The steps are measured on the WGS84 ellipsoid, which removes any stretch by the map projection.
    """
    pixels = (np.array(size_px) - 1) / 2 + _STEP_PX * np.array([[0, 0], [1, 0], [0, 1]])
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    longitude, latitude = to_degrees.transform(*(pixels @ transform[:, :2].T + transform[:, 2]).T)
    azimuth_deg, _, apart_m = pyproj.Geod(ellps="WGS84").inv(
        longitude[[0, 0]], latitude[[0, 0]], longitude[1:], latitude[1:]
    )
    if not (apart_m > 0).all():
        raise PhotoError(f"{name} has coordinates that lie outside {crs.name}. Export it again with its true system.")
    azimuth = np.radians(azimuth_deg)
    centre = Position(latitude=round(float(latitude[0]), 8), longitude=round(float(longitude[0]), 8), altitude_m=None)
    return centre, np.array([np.sin(azimuth), np.cos(azimuth)]) * apart_m * 1000 / _STEP_PX
