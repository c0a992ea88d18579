"""Prints the results of bench/load.py as Markdown tables, and draws their chart."""

import argparse
import json
from pathlib import Path

from loading import chart, summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="a later file replaces a table that an earlier one has")
    parser.add_argument("--svg", type=Path, help="where to write the chart")
    parser.add_argument("--chart-storages", default="cache,tmpfs", help="the chart's panels (default: %(default)s)")
    options = parser.parse_args()

    runs = [json.loads(path.read_text()) for path in options.results]
    groups = list({group.title: group for run in runs for group in summary.groups(run)}.values())
    blocks = ["### Hardware", *dict.fromkeys(summary.hardware(run) for run in runs)]
    blocks += ["### Speed", *map(summary.speed_table, groups)]
    blocks += ["### Memory", *filter(None, map(summary.memory_table, groups))]
    blocks += ["### The peers' settings", summary.settings_table(groups)]
    print("\n\n".join(blocks))
    if options.svg:
        panels = [group for group in groups if group.storage in options.chart_storages.split(",")]
        if not panels:
            parser.error(f"the results have no figures for {options.chart_storages}")
        options.svg.write_text(chart.svg(panels))


if __name__ == "__main__":
    main()
