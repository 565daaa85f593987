"""The report: one page that needs nothing else."""

import base64
import gzip
import json
from collections.abc import Mapping, Sequence

from tokenflow import storage
from tokenflow.counts.histogram import CountHistogram
from tokenflow.report import charts, tables, verdict, web
from tokenflow.report.excerpts import PROBES
from tokenflow.report.figures import RARE, Figures
from tokenflow.report.masks import Trained
from tokenflow.report.terminal import visible
from tokenflow.report.tokens import cut, shortened, spellings
from tokenflow.report.usage import Usage
from tokenflow.tokenizer import Tokenizer

MAX_SAMPLES = 8


def save_report(
    location: storage.Location,
    figures: Figures,
    tokenizers: Mapping[str, Tokenizer],
    usages: Sequence[Usage],
    samples: Mapping[str, bytes],  # by caption
    histogram: CountHistogram | None,
    caveat: str = "",
    sources: Sequence[Sequence[Sequence[str]]] = (),  # tables, each with a row of headings
    trained: Trained | None = None,
) -> None:
    def cuts(text: bytes) -> list[dict[str, object]]:
        return [vars(cut(tokenizer, text)) for tokenizer in tokenizers.values()]

    owns, names = figures["tokenizers"], list(map(visible, shortened(tokenizers)))
    kept = charts.kept_by_cutoff(histogram) if histogram else []
    page = web.render(
        "report",
        names=names,
        verdict=verdict.verdict(figures, names),
        advice=list(verdict.on_sizes(figures, names)),
        owns=owns,
        corpus=tables.corpus(figures),
        caveat=caveat or tables.left_out(figures),
        sources=sources,
        trained=trained,
        rare=RARE,
        overall=tables.overall(figures),
        groups=tables.by_group(figures),
        sizes=tables.sizes(figures),
        contexts=tables.contexts(figures),
        kept=kept,
        charts={
            "compression": charts.compression([own["bytes_per_token_by_size"] for own in owns]),
            "ranks": charts.ranks(usages),
            "lengths": charts.lengths(usages),
            "cutoffs": kept and charts.cutoffs(kept),
        },
        samples={visible(name): cuts(samples[name]) for name in list(samples)[:MAX_SAMPLES]},
        probes={
            kind: list(zip(*(cuts(text.encode()) for text in texts), strict=True))
            for kind, texts in PROBES.items()
        },
        vocabularies=_vocabularies(tokenizers, usages),
    )
    storage.write(storage.absolute(location), page.encode())


def _vocabularies(tokenizers: Mapping[str, Tokenizer], usages: Sequence[Usage]) -> str:
    """Compressed, since they are nearly all of the page's size."""
    content = [
        {
            "tokens": spellings(tokenizer),
            "counts": usage.frequencies.tolist(),
            "special": list(tokenizer.special_tokens.values()),
        }
        for tokenizer, usage in zip(tokenizers.values(), usages, strict=True)
    ]
    text = json.dumps(content, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), 2, mtime=0)).decode()
