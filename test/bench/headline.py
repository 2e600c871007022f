"""Draws the README's chart from the GPU tables of docs/benchmarks.md, and prints each family's ratios."""

import re
import statistics
from pathlib import Path

import plot

DOCS = Path(__file__).parents[2] / "docs"


def ratios_by_section(page: str) -> dict[str, list[float]]:
    """The column "Ratio" of the tables under each heading."""
    found: dict[str, list[float]] = {}
    heading, column = "", None
    for line in page.splitlines():
        cells = [cell.strip() for cell in line.split("|")]
        if line.startswith("## "):
            heading = line.removeprefix("## ")
        if not line.startswith("|"):
            column = None
        elif "Ratio" in cells:
            column = cells.index("Ratio")
        elif column and (ratio := re.match(r"[\d,.]+(?=x)", cells[column])):
            found.setdefault(heading, []).append(float(ratio[0].replace(",", "")))
    return found


def main() -> None:
    families = ratios_by_section((DOCS / "benchmarks.md").read_text())
    for name, ratios in (families | {"All": [each for some in families.values() for each in some]}).items():
        mean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
        print(f"{name}: {len(ratios)} rows, {min(ratios)} to {max(ratios)}, {median = :.1f}, {mean = :.1f}")
    title = "Times as fast as the best peer on an H200: a dot for each benchmark"
    (DOCS / "headline.svg").write_text(plot.dots_svg(families, title))


if __name__ == "__main__":
    main()
