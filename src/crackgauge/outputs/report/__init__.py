"""`report.html`: one file that shows a folder's photos, worst first, and stays small enough to mail."""
