"""The report page of an image or object run."""

import html
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from anyview.report.words import summary_lines
from anyview.subject.base import Exhibit


def run_page(summary: Mapping[str, Any], exhibit: Exhibit, samples: Tensor) -> str:
    return "<pre>" + html.escape("\n".join(summary_lines(summary))) + "</pre>"
