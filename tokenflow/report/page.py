"""The report: one page that needs nothing else."""

import base64
import gzip
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tokenflow import storage
from tokenflow.counts.histogram import CountHistogram
from tokenflow.report import charts, tables, web
from tokenflow.report.cutoffs import kept_by_cutoff
from tokenflow.report.excerpts import PROBES
from tokenflow.report.figures import RARE, Figures
from tokenflow.report.terminal import visible
from tokenflow.report.tokens import cut, shortened, spellings
from tokenflow.report.usage import Usage
from tokenflow.tokenizer import Tokenizer

MAX_SAMPLES = 8


@dataclass(frozen=True)
class Report:
    figures: Figures
    tokenizers: Mapping[str, Tokenizer]
    usages: Sequence[Usage]
    samples: Mapping[str, bytes]  # by caption
    histogram: CountHistogram | None
    caveat: str = ""

    def save(self, location: storage.Location) -> None:
        storage.write(storage.absolute(location), self._render().encode())

    def _render(self) -> str:
        owns = self.figures["tokenizers"]
        curves = [own["bytes_per_token_by_size"] for own in owns]
        kept = kept_by_cutoff(self.histogram) if self.histogram else []
        return web.render(
            "report",
            names=list(map(visible, shortened(self.tokenizers))),
            owns=owns,
            corpus=tables.corpus(self.figures),
            caveat=self.caveat,
            rare=RARE,
            overall=tables.overall(self.figures),
            groups=tables.by_group(self.figures),
            sizes=tables.sizes(self.figures),
            contexts=tables.contexts(self.figures),
            kept=kept,
            charts={
                "compression": charts.compression(curves),
                "ranks": charts.ranks(self.usages),
                "lengths": charts.lengths(self.usages),
                "cutoffs": kept and charts.cutoffs(kept),
            },
            samples={
                visible(caption): self._cuts(text)
                for caption, text in list(self.samples.items())[:MAX_SAMPLES]
            },
            probes={
                kind: list(zip(*(self._cuts(text.encode()) for text in texts), strict=True))
                for kind, texts in PROBES.items()
            },
            vocabularies=self._vocabularies(),
        )

    def _cuts(self, text: bytes) -> list[dict[str, object]]:
        return [vars(cut(tokenizer, text)) for tokenizer in self.tokenizers.values()]

    def _vocabularies(self) -> str:
        """Compressed, since they are nearly all of the page's size."""
        content = [
            {
                "tokens": spellings(tokenizer),
                "counts": usage.frequencies.tolist(),
                "special": list(tokenizer.special_tokens.values()),
            }
            for tokenizer, usage in zip(self.tokenizers.values(), self.usages, strict=True)
        ]
        text = json.dumps(content, separators=(",", ":"))
        return base64.b64encode(gzip.compress(text.encode(), 2, mtime=0)).decode()
