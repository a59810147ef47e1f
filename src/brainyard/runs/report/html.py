"""report.html: the board's view of some runs, as one file that needs no server and no network."""

import hashlib
import html
import json
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path

from brainyard.core.system.files import write_atomically
from brainyard.runs.evaluations import EvaluationFolder, evaluation_view
from brainyard.runs.report.comparison import Comparison

PAGE = Path(__file__).with_name("page")
REPORT_FORMAT_VERSION = 1
_STYLES = ("uplot/uPlot.min.css", "page.css", "episodes.css")
_SCRIPTS = (
    "uplot/uPlot.iife.min.js",
    "dom.js",
    "charts.js",
    "timeline.js",
    "inspector.js",
    "episodes.js",
    "runs.js",
    "report.js",
)


def write_report(path: Path, view: Comparison) -> None:
    runs = [{**run, "is_live": False} for run in view["runs"]]
    _write_page(path, str(runs[0]["name"]) if len(runs) == 1 else f"{len(runs)} runs", {**view, "runs": runs})


def write_evaluation(path: Path, folder: EvaluationFolder) -> None:
    """A page with nothing but one evaluation, which has just been stored."""
    view = evaluation_view(folder, lambda file: json.loads(file.read_bytes()), with_details=True)
    _write_page(path, "Episodes", {"evaluation": view})


def _write_page(path: Path, title: str, shown: Mapping[str, object]) -> None:
    style, script = (
        "\n".join((PAGE / name).read_text("utf-8") for name in names) for names in (_STYLES, _SCRIPTS)
    )
    digest = b64encode(hashlib.sha256(script.encode()).digest()).decode()
    data = json.dumps({**shown, "format_version": REPORT_FORMAT_VERSION}, separators=(",", ":"))
    data = data.replace("<", "\\u003c")  # or a name could end the element
    page = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{digest}'">
<title>{html.escape(title)} - Brainyard</title>
<link rel="icon" href="data:,">
<style>{style}</style>
<main class="report"><noscript>This report draws its charts with JavaScript.</noscript></main>
<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</html>
"""
    write_atomically(path, page.encode(errors="backslashreplace"))
