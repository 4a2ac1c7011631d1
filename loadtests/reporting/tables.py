"""This module makes Markdown tables, and keeps them until they are published."""

from collections.abc import Iterable, Sequence
from pathlib import Path


def table(heading: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> str:
    """Return a Markdown table, or an empty string if there are no rows.

    The first `words` columns hold text. The others hold figures, and are aligned to the right.
    """
    rule = "|" + "---|" * words + "--:|" * (len(heading) - words)
    first, *rest = (f"| {' | '.join(cells)} |" for cells in (heading, *rows))
    return "\n".join([first, rule, *rest]) if rest else ""


def rate_text(rate: float) -> str:
    return f"{rate:,.{0 if rate >= 100 else 1 if rate >= 1 else 3}f}"


def keep(work: Path, name: str, markdown: str) -> None:
    """Print a command's results, and save them in place of its earlier ones."""
    print(markdown, flush=True)
    (work / "tables").mkdir(exist_ok=True)
    (work / "tables" / f"{name}.md").write_text(markdown)


def kept(work: Path) -> dict[str, str]:
    return {path.stem: path.read_text() for path in work.glob("tables/*.md")}
