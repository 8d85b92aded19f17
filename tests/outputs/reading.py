"""Reads a report and its tables as a person would."""

import csv
import html
import re


def words(page):
    """The text of a page, or of a part of one. Tags within a line leave no space, and all others leave one."""
    text = re.sub(r"</?(wbr|span|a)\b[^>]*>", "", page)
    return " ".join(html.unescape(re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", text, flags=re.S)).split())


def report_of(folder):
    return (folder / "report.html").read_text("utf-8")


def part(page, name):
    """The HTML from the section with this id up to the next main section."""
    found = page.partition(f'<section id="{name}"')[2].partition(">")[2]
    return found.partition("<section id=")[0]


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))
