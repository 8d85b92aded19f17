"""The `crackgauge demo` command."""

from pathlib import Path
from typing import Annotated

import typer

from crackgauge.cli.measure import measure

_SEED, _SHAPE = 8, (600, 900)


def demo(out: Annotated[Path, typer.Option(metavar="DIR")] = Path("demo")) -> None:
    """Render a sample wall whose cracks are known, and measure it."""
    from crackgauge.photos.pixels import write_image
    from crackgauge.synthetic.random_scenes import MM_PER_PX, random_photo

    sample = out / "rendered-sample.jpg"
    view = random_photo(_SEED, _SHAPE, widths=((1.0, 3.0, 7.0),))
    write_image(sample, view.rgb)
    length_mm = sum(crack.length_mm for crack in view.cracks)
    print(f"Rendered {sample}: {length_mm:.0f} mm of cracks, at {MM_PER_PX} mm a pixel.")
    measure([sample], out, mm_per_px=MM_PER_PX, title="Rendered sample wall")
