"""The results in Markdown."""

from collections import defaultdict

from results import Results
from works import WORKS

ABSENT = "-"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def number(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.{1 if value < 100 else 0}f}"


def summary_row(results: Results, work: str) -> list[str]:
    cells = []
    for batch in results.batches():
        _, ours = results.fastest(work, batch, ours=True) or (ABSENT, None)
        library, theirs = results.fastest(work, batch, ours=False) or (ABSENT, None)
        ratio = theirs / ours if ours and theirs else None
        cells.append((number(ours), number(theirs), number(ratio), library))
    *figures, libraries = zip(*cells, strict=True)
    winners = libraries if len(set(libraries)) > 1 else libraries[:1]
    return [WORKS[work].title, *(" / ".join(column) for column in (*figures, winners))]


def route_rows(results: Results, work: str) -> list[list[str]]:
    times = [results.times(work, batch) for batch in results.batches()]
    routes = dict.fromkeys(route for cell in times for route in cell)
    return [
        [WORKS[work].title, *route, *(number(cell.get(route)) for cell in times)]
        for route in routes
    ]


def failures(results: Results) -> list[str]:
    cells = defaultdict(list)
    for each in results.measurements:
        if each.error:
            cells[each.library, each.route, each.error].append(f"{each.work}/{each.batch}")
    return [f"- {library} did not load: {why}" for library, why in results.missing.items()] + [
        f"- {library}, {route} ({', '.join(where)}): {error}"
        for (library, route, error), where in cells.items()
    ]


def table(results: Results) -> str:
    batches = [str(batch) for batch in results.batches()]
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    parts = [
        f"{results.gpu}, {results.vocab_size:,} {results.logits_type} logits a row; "
        f"{versions}.\nMicroseconds per call at batch {' / '.join(batches)}.",
        markdown(
            ["Work", "tokendraw", "Fastest peer", "Speed-up", "That peer"],
            [summary_row(results, work) for work in results.works()],
        ),
        "## Every route",
        markdown(
            ["Work", "Library", "Route", *batches],
            [row for work in results.works() for row in route_rows(results, work)],
        ),
    ]
    if lines := failures(results):
        parts += ["## Not measured", "\n".join(lines)]
    return "\n\n".join(parts) + "\n"
