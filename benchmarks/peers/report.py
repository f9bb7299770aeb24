"""Writes peers.md and peers.png beside the peers.json of compare.py. Needs no GPU."""

import argparse
from pathlib import Path

from plot import plot
from results import Results
from table import table


def write_report(record: Path) -> None:
    results = Results.load(record)
    record.with_suffix(".md").write_text(table(results), encoding="utf-8")
    plot(results, record.with_suffix(".png"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path, help="the JSON file")
    write_report(parser.parse_args().record)
