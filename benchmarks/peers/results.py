"""The record of a run, which is all that the table and the plot need."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

OURS = "tokendraw"


@dataclass
class Measurement:
    work: str
    batch: int
    library: str
    route: str
    microseconds: float | None = None
    error: str | None = None
    """Why there is no time: the route raised, or its results were wrong."""


@dataclass
class Results:
    gpu: str
    vocab_size: int
    logits_type: str = "bf16"
    versions: dict[str, str] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    """Why each library that did not load failed to."""
    measurements: list[Measurement] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: Path) -> "Results":
        record = json.loads(path.read_text(encoding="utf-8"))
        record["measurements"] = [Measurement(**each) for each in record["measurements"]]
        return Results(**record)

    def works(self) -> list[str]:
        return list(dict.fromkeys(each.work for each in self.measurements))

    def batches(self) -> list[int]:
        return sorted({each.batch for each in self.measurements})

    def times(self, work: str, batch: int) -> dict[tuple[str, str], float]:
        """By library and route, the fastest first."""
        timed = sorted(
            (each.microseconds, each.library, each.route)
            for each in self.measurements
            if (each.work, each.batch) == (work, batch) and each.microseconds is not None
        )
        return {(library, route): time for time, library, route in timed}

    def fastest(self, work: str, batch: int, ours: bool) -> tuple[str, float] | None:
        """The library and time of our best route, or of the peers' best."""
        for (library, _), time in self.times(work, batch).items():
            if (library == OURS) == ours:
                return library, time
        return None
