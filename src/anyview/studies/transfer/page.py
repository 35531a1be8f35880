"""The study's report page."""

from collections.abc import Mapping
from typing import Any

from anyview.report.pages import render
from anyview.studies.transfer.summary import headline, table, verdict


def page(summary: Mapping[str, Any], charts: Mapping[str, bytes]) -> str:
    return render(
        "attack.html",
        summary=summary,
        charts=charts,
        headline=headline(summary),
        verdict=verdict(summary),
        table=table(summary),
    )
