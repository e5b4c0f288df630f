"""The result of a check, and its forms as text, JSON and a page."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

from pixmill.checking.findings import Finding, counted
from pixmill.checking.overview import Overview
from pixmill.dataset import Dataset
from pixmill.labels import Labels
from pixmill.output import atomic

_SHOWN = 3
_LONGEST = 600


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    findings: list[Finding]
    """Errors first, and then by code."""
    source: str | None
    overview: Overview = field(default_factory=Overview)
    data: Dataset | None = None
    """The items that could be listed, which `Finding.items` indexes."""
    labels: Labels | None = None

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return not self.errors

    def sections(self) -> list[list[Finding]]:
        """The findings of each severity and code."""
        return [list(same) for _, same in groupby(self.findings, lambda finding: (finding.severity, finding.code))]

    def __repr__(self) -> str:
        return f"<Report: {self.verdict}>"

    def __str__(self) -> str:
        return "\n".join(line for line, _ in self.lines())

    @property
    def verdict(self) -> str:
        found = f"{counted(len(self.errors), 'error')} and {counted(len(self.warnings), 'warning')}"
        return f"{found} in {counted(self.overview.items, 'item')}"

    @property
    def caveat(self) -> str | None:
        """What a clean report cannot vouch for."""
        if self.overview.has_groups or len(self.overview.splits) < 2 or self.overview.items < 2:
            return None
        return "The data has no lesion or patient ids, so group leakage between its splits is unknown."

    @cached_property
    def _roots(self) -> list[str]:
        """The dataset's folder, as the paths in messages may start."""
        source = self.data.catalog.source if self.data is not None else None
        folder = source if source is None or os.path.isdir(source) else os.path.dirname(source)
        return [os.path.join(form(folder), "") for form in (os.path.abspath, os.path.normpath, str)] if folder else []

    def short(self, text: str) -> str:
        """Text for people: paths start at the dataset, the length is bounded, and control characters are shown."""
        for root in self._roots:
            text = f" {text}".replace(f" {root}", " ")[1:]
        if len(text) > _LONGEST:
            text = f"{text[: _LONGEST // 2]} ... {text[-_LONGEST // 2 :]}"
        return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)

    def lines(self) -> Iterator[tuple[str, str | None]]:
        """A short summary, however many findings there are. Headings come with their severity."""
        for findings in self.sections():
            first, more = findings[0], len(findings) - _SHOWN
            yield f"{first.severity}: {first.code}" + f" ({len(findings):,})" * (len(findings) > 1), first.severity
            yield from ((f"  {self.short(finding.message)}", None) for finding in findings[:_SHOWN])
            if more > 0:
                yield f"  ... and {more:,} more, which --json lists.", None
            if first.fix not in first.message:
                yield f"  Fix: {first.fix}", None
            yield "", None
        if self.caveat:
            yield self.caveat, None
        yield f"{self.verdict}.", "ok" if self.ok else "error"

    def to_dict(self) -> dict[str, Any]:
        """Everything, in the types of JSON."""
        findings = [
            {"severity": f.severity, "code": f.code, "files": list(f.files), "message": f.message, "fix": f.fix}
            for f in self.findings
        ]
        counts = {"ok": self.ok, "errors": len(self.errors), "warnings": len(self.warnings)}
        return {"version": 1, "source": self.source, **counts, "findings": findings, **asdict(self.overview)}

    def to_html(self) -> str:
        """One self-contained page. It embeds pictures of the data, for which some files are read again."""
        from pixmill.checking.page import render

        return render(self)

    def save_html(self, path: str | os.PathLike[str], force: bool = False) -> None:
        from pixmill.layouts.saved import files_of

        inputs = [*([] if self.data is None else files_of(self.data.catalog))]
        inputs += [name for finding in self.findings for name in finding.files]
        with atomic(path, force, inputs) as scratch:
            scratch.write_text(self.to_html(), encoding="utf-8")
