"""What people and programs read: the report, its overlays, and the tables."""

from crackgauge.outputs.report import write_report
from crackgauge.outputs.tables import write_cracks_csv, write_results_json
from crackgauge.pipeline.results_folder import CRACKS_CSV, REPORT_HTML, RESULTS_JSON, ResultsFolder


def assemble(results: ResultsFolder) -> None:
    """Writes the folder's outputs anew from its records. The CSV comes last: a spreadsheet may hold it locked."""
    write_results_json(results.folder / RESULTS_JSON, results.records())
    write_report(results.folder / REPORT_HTML, results.records())
    write_cracks_csv(results.folder / CRACKS_CSV, results.records())
