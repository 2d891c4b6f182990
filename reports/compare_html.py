"""compare.html: one offline page, whose cells lead to each target's own report."""

from sandgrade.judging.comparing import Matrix

from . import compare_digest
from .page import render_page


def render(matrix: Matrix) -> str:
    return render_page(
        "compare.html", styles=["compare.css"], scripts=["compare.js"], matrix=matrix, says=compare_digest
    )
