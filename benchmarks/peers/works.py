"""What is asked of each sampler. The C++ benchmark has the same works under the same names."""

from dataclasses import dataclass

REPETITION_PENALTY = 1.1
PRESENCE_PENALTY = 0.2
FREQUENCY_PENALTY = 0.1
PROMPT_LENGTH = 500
OUTPUT_LENGTH = 250


@dataclass(frozen=True)
class Work:
    title: str
    temperature: float = 0.8
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    rows: str = "model"
    """A kind that `Pool.rows` has."""
    serving: bool = False
    """With three penalties over the request's history, and a grammar mask."""
    top_logprobs: int = 0

    @property
    def greedy(self) -> bool:
        return self.temperature == 0

    @property
    def filtered(self) -> bool:
        return self.top_k > 0 or self.top_p < 1 or self.min_p > 0


USUAL = {
    "greedy": Work("Greedy", temperature=0),
    "temperature": Work("Temperature"),
    "k50_p0.9": Work("k = 50, p = 0.9", top_k=50, top_p=0.9),
    "k1000": Work("k = 1000", top_k=1000),
    "p0.9": Work("p = 0.9", top_p=0.9),
    "p0.9_flat": Work("p = 0.9, flat rows", top_p=0.9, rows="flat"),
    "min_p0.05": Work("min-p = 0.05", min_p=0.05),
    "serving": Work("Penalties, mask, k, p", top_k=50, top_p=0.9, serving=True),
    "serving_top5": Work(
        "The same + top-5 logprobs", top_k=50, top_p=0.9, serving=True, top_logprobs=5
    ),
}

AWKWARD = {
    "T0.1": Work("T = 0.1", temperature=0.1),
    "T2": Work("T = 2", temperature=2),
    "p0.1": Work("p = 0.1", top_p=0.1),
    "p0.999": Work("p = 0.999", top_p=0.999),
    "k20000": Work("k = 20,000", top_k=20_000),
    "temperature_flat": Work("Temperature, flat rows", rows="flat"),
    "p0.1_flat": Work("p = 0.1, flat rows", top_p=0.1, rows="flat"),
    "p0.3_flat": Work("p = 0.3, flat rows", top_p=0.3, rows="flat"),
    "p0.6_flat": Work("p = 0.6, flat rows", top_p=0.6, rows="flat"),
    "k1000_flat": Work("k = 1000, flat rows", top_k=1000, rows="flat"),
    "min_p0.05_flat": Work("min-p = 0.05, flat rows", min_p=0.05, rows="flat"),
    "p0.9_one_flat": Work("p = 0.9, one flat row in 64", top_p=0.9, rows="one_flat"),
    "k50_p0.9_equal": Work("k = 50, p = 0.9, equal logits", top_k=50, top_p=0.9, rows="equal"),
    "k50_p0.9_sorted": Work("k = 50, p = 0.9, sorted rows", top_k=50, top_p=0.9, rows="sorted"),
}

WORKS = USUAL | AWKWARD
