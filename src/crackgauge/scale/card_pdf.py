"""The card as a true-size vector PDF. Nothing is printed outside it, so an uncut sheet works too."""

from crackgauge.scale.card import BOARD_REACH, OUTLINE, SMALL, Card, dark_squares

PAPERS_MM = {"a4": (210.0, 297.0), "letter": (215.9, 279.4)}
POINTS_PER_MM = 72 / 25.4
# Helvetica's digits, as a share of the font size.
_DIGIT_WIDTH = 0.556


def card_pdf(card: Card, paper: str) -> bytes:
    width_mm, height_mm = PAPERS_MM[paper]
    left, top, right, bottom = (edge * card.square_mm for edge in OUTLINE)
    origin = (width_mm / 2 * POINTS_PER_MM, (height_mm + top + bottom) / 2 * POINTS_PER_MM)
    side = card.square_mm
    drawing = [
        # From here on: millimetres from the board's centre, y downwards.
        f"{POINTS_PER_MM:.8f} 0 0 {-POINTS_PER_MM:.8f} {origin[0]:.4f} {origin[1]:.4f} cm",
        # One fill for all squares leaves no seams between them.
        *(f"{x * side:g} {y * side:g} {side:g} {side:g} re" for x, y in dark_squares(card)),
        "f",
        *_ruler_and_text(card),
        f"0.6 G 0.2 w {left:g} {top:g} {right - left:g} {bottom - top:g} re S",
    ]
    return _document("\n".join(drawing), width_mm * POINTS_PER_MM, height_mm * POINTS_PER_MM)


def _ruler_and_text(card: Card) -> list[str]:
    zoom = card.square_mm / SMALL.square_mm
    left, top = -card.ruler_mm / 2, (BOARD_REACH + 0.5) * card.square_mm
    marks = ["0.15 w"]
    for mm in range(card.ruler_mm + 1):
        length = 4 if mm % 10 == 0 else 3 if mm % 5 == 0 else 2
        marks.append(f"{left + mm:g} {top:g} m {left + mm:g} {top + length * zoom:g} l S")
        if mm % 10 == 0:
            size = 2.2 * zoom
            marks.append(_text(str(mm), left + mm - len(str(mm)) * size * _DIGIT_WIDTH / 2, top + 6.4 * zoom, size))
    lines = (
        f"crackgauge marker. Print at 100%: this ruler must be {card.ruler_mm} mm long.",
        "Cut along the grey line. Fix it flat on the surface, beside the crack.",
    )
    return marks + [_text(line, left, top + (11 + 3.7 * row) * zoom, 2.6 * zoom) for row, line in enumerate(lines)]


def _text(words: str, x_mm: float, baseline_mm: float, size_mm: float) -> str:
    return f"BT /F {size_mm:g} Tf 1 0 0 -1 {x_mm:g} {baseline_mm:g} Tm ({words}) Tj ET"


def _document(drawing: str, width_pt: float, height_pt: float) -> bytes:
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /ViewerPreferences << /PrintScaling /None >> >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {width_pt:.4f} {height_pt:.4f}] /Contents 4 0 R "
        "/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
    ]
    body, index = "%PDF-1.6\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, start=1):
        index += f"{len(body):010d} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    trailer = f"trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return f"{body}xref\n0 {size}\n{index}{trailer}".encode("ascii")
