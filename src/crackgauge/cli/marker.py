"""The `crackgauge marker` command, which writes the card to print and photograph beside a crack."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from crackgauge.errors import SettingsError


class Paper(StrEnum):
    """The paper sizes that the marker can be printed on."""

    a4 = "a4"
    letter = "letter"


def marker(
    out: Annotated[Path, typer.Option(help="The PDF to write, or a folder for it.")] = Path(),
    paper: Annotated[
        Paper | None,
        typer.Option(case_sensitive=False, help="Default: a file for each in a folder, A4 for a named PDF."),
    ] = None,
    large: Annotated[bool, typer.Option("--large", help="Twice the size, for photos over 1.5 m wide.")] = False,
) -> None:
    """Write a PDF of the marker, a card to print and photograph beside a crack.

    In a photo, the card gives the scale and corrects perspective.
    """
    from crackgauge.scale.card import LARGE, SMALL, card_pdf
    from crackgauge.storage import write_bytes

    card = LARGE if large else SMALL
    if out.suffix.casefold() == ".pdf":
        papers = {out: paper or Paper.a4}
    elif out.suffix and not out.is_dir():
        raise SettingsError(f"The marker is a PDF, so --out must end in .pdf or be a folder, not {out}.")
    else:
        papers = {out / f"marker-{card.name}-{size}.pdf": size for size in ([paper] if paper else Paper)}
    ours = {card_pdf(known, size) for known in (SMALL, LARGE) for size in Paper}
    for path, size in papers.items():
        try:
            if path.exists() and path.read_bytes() not in ours:
                raise SettingsError(f"{path} exists and is not a marker. Choose another --out.")
            write_bytes(path, card_pdf(card, size))
        except OSError as error:
            raise SettingsError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from None
        typer.echo(f"Wrote {path}")
    typer.echo(
        f"Print at 100% on matt paper, and check that the ruler is {card.ruler_mm} mm long.\n"
        "If it is not, give its real length when measuring, with --marker-ruler.\n"
        "Cut out the card and fix it flat on the surface, beside the crack."
    )
