"""Lists every table and figure of the three papers, with the name of our version or the reason why there is none."""

from crackgauge.experiments.studies.typesetting import Cell, Column, Table

_DIAGRAM = "None: it is a diagram of the method, which {} implements"
_NETWORKS = _DIAGRAM.format("lightning_modules/networks")
_PIPELINE = _DIAGRAM.format("experiments/papers/beam_widths.py")
_CONTENTS = {
    1: [
        ("Tables 1 to 3", "Counts of images, crack pixels and widths", "paper1-table1, paper1-table2, paper1-table3"),
        ("Table 4", "Segmentation scores", "paper1-table4"),
        ("Table 5", "Width errors of the 25 pairs", "paper1-table5"),
        ("Table 6", "Each segmenter's size and best regressor", "paper1-table6"),
        ("Table 7", "Length errors", "paper1-table7"),
        ("Figures 1 and 3", "The way from a frame to a width", _PIPELINE),
        ("Figure 2", "Attention R2U-Net", _NETWORKS),
        ("Figure 4", "The spread of the widths", "paper1-figure4"),
        ("Figures 5 to 7", "Masks of each beam", "paper1-figure5, paper1-figure6, paper1-figure7"),
        ("Figures 8 and 9", "Predicted against true widths", "paper1-figure8, paper1-figure9"),
        ("Figure 10", "Error and time", "paper1-figure10"),
    ],
    2: [
        ("Table 1", "The five classifiers", "paper2-table1"),
        ("Table 2", "Training settings", "None: they are settings, which experiments/presets/paper2.yaml holds"),
        (
            "Tables 3 to 6",
            "Precision, recall, F1, IoU",
            "paper2-table3, paper2-table4, paper2-table5, paper2-table6",
        ),
        ("Tables 7 and 8", "Loss, and the epoch saved", "paper2-table7, paper2-table8"),
        ("Figure 1", "Photos with their labels", "None: crackgauge data check draws such a sheet for any set"),
        ("Figure 2", "Probability maps", "paper2-figure2"),
        ("Figure 3", "Masks without and with the map", "paper2-figure3"),
        ("Figures A1 to A6", "The six segmenters", _NETWORKS),
        ("Figure A7", "YOLO11", _DIAGRAM.format("ultralytics")),
    ],
    3: [
        ("Figure 1", "U-Net", _NETWORKS),
        ("Any others", "Unknown", "None: we have only one page of the paper"),
    ],
}


def contents_table() -> Table:
    """Return the list of every published table and figure, with where ours is."""
    rows: list[list[Cell]] = [[str(paper), *row] for paper, items in _CONTENTS.items() for row in items]
    columns = [Column("Paper"), Column("Item"), Column("Shows"), Column("Ours")]
    where = "A name is that of a section of report.html, and of a table's or figure's files in the folder tables."
    return Table("contents", "Every table and figure of the papers", columns, rows, [where])
