"""What the figures say about which tokenizer to pick, and at which size, in sentences."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import log2

from tokenflow.console import listed, plural, readable_size
from tokenflow.report.figures import LEARNABLE, Figures
from tokenflow.report.terminal import visible

WIDTH = 2048  # of the model whose embeddings are priced
LITTLE = 0.02  # of the tokens, saved by doubling the vocabulary

Named = dict[str, Figures]


def verdict(figures: Figures, names: Sequence[str]) -> dict[str, str]:
    """By topic. There is none for one tokenizer."""
    if len(names) < 2:
        return {}
    named = dict(zip(names, figures["tokenizers"], strict=True))
    whole = {name: own for name, own in named.items() if not own["lost_bytes"]}
    kind = "language" if "by_language" in figures else "script"
    sentences = {
        "Tokens": _tokens(whole),
        "Lost text": _losses(named, figures["bytes"]),
        f"{kind.title()}s": _groups(figures, whole, kind),
        "Rare tokens": _rare(named, figures["training_tokens"]),
        "Embeddings": _embeddings(named),
        "Not measured": "How good a model will be. Fewer tokens make it cheaper, not better. "
        "A tokenizer that was trained on this text looks better here than it is.",
    }
    return {topic: sentence for topic, sentence in sentences.items() if sentence}


def on_sizes(figures: Figures, names: Sequence[str]) -> Iterator[str]:
    for name, own in zip(names, figures["tokenizers"], strict=True):
        if own.get("lost_bytes"):
            yield f"{name} loses text, which makes its bytes per token look better than they are."
            continue
        curve = [(int(size), ratio) for size, ratio in own["bytes_per_token_by_size"].items()]
        steps = [
            (size, 1 - (ratio / better) ** (1 / log2(larger / size)))
            for (size, ratio), (larger, better) in pairwise(curve)
        ]
        enough = None
        while steps and steps[-1][1] < LITTLE:
            enough, _ = steps.pop()
        if enough:
            yield (
                f"{name} gains little beyond {enough:,} ids. From there, a doubling saves under "
                f"{LITTLE:.0%} of the tokens, but doubles the embeddings and adds rarer tokens."
            )
        elif steps:
            yield (
                f"{name} still gains at its full size: a doubling saves {steps[-1][1]:.1%} of the "
                "tokens. A larger vocabulary may pay."
            )


def _tokens(whole: Named) -> str:
    ranked = sorted(whole, key=lambda name: whole[name]["tokens"])
    if len(ranked) < 2:
        return f"Only {ranked[0]} keeps all the text." if ranked else "None keeps all the text."
    fewest = whole[ranked[0]]["tokens"]
    if fewest == whole[ranked[-1]]["tokens"]:
        return f"{listed(ranked)} need as many as each other."
    more = (f"{name} needs {whole[name]['tokens'] / fewest - 1:.1%} more" for name in ranked[1:])
    return f"{ranked[0]} needs the fewest; {'; '.join(more)}."


def _losses(named: Named, size: int) -> str:
    return " ".join(
        f"{name} loses {readable_size(lost)}, or {lost / size:.1%} of the text, so it wins nothing."
        for name, own in named.items()
        if (lost := own["lost_bytes"])
    )


def _groups(figures: Figures, whole: Named, noun: str) -> str:
    """The group in which the choice matters most, of those with a hundredth of the text."""
    kind = f"by_{noun}"
    groups = [key for key, own in figures[kind].items() if 100 * own["bytes"] >= figures["bytes"]]
    if len(groups) < 2 or len(whole) < 2:
        return ""
    costs = {
        group: sorted((own[kind][group]["tokens"], name) for name, own in whole.items())
        for group in groups
    }
    group = max(costs, key=lambda group: costs[group][-1][0] / costs[group][0][0])
    (fewest, best), *_, (most, worst) = costs[group]
    if fewest == most:
        return ""
    evenest, fairest = (
        min(whole, key=lambda name: whole[name]["inequality"][kind][cost])
        for cost in ("bytes_per_token", "tokens")
    )
    said = f"They differ most on {visible(group)}, where {worst} needs {most / fewest:.2f} times "
    said += f"the tokens of {best}."
    # Scripts need different numbers of bytes to say the same, so for translations tokens count.
    if len({own["documents"] for own in figures[kind].values()}) == 1:
        return f"{said} If the texts are translations of each other, {fairest} is the fairest."
    # To be poor in every group alike is no merit.
    return said + f" Bytes per token vary least across {noun}s with {evenest}." * (evenest != worst)


def _rare(named: Named, budget: int) -> str:
    if min(own["tokens"] for own in named.values()) * LEARNABLE < budget:
        return (
            "This corpus is too small to tell which are too rare to learn. That takes "
            f"{plural(-(-budget // LEARNABLE), 'token')} of text, or a smaller --training-tokens."
        )
    counts = listed(f"{own['too_rare']:,} in {name}" for name, own in named.items())
    return (
        f"Too rare to learn: {counts}. A model would see each under {LEARNABLE} times in "
        f"{plural(budget, 'token')} of such text."
    )


def _embeddings(named: Named) -> str:
    sizes = (f"{own['vocab_size'] * WIDTH / 1e6:,.1f}M for {name}" for name, own in named.items())
    return f"In a model of width {WIDTH:,}, their parameters come to {listed(sizes)}."
