"""A review and a result as text for a terminal, and as HTML for a notebook. Both show the same tables."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape

import numpy as np
from PIL import Image
from scipy import ndimage

from conceptloop.check.checking import CheckPair
from conceptloop.check.status import FlagResult
from conceptloop.check.verdict import Judgement
from conceptloop.concepts.findings import Finding
from conceptloop.runtime.data import Dataset

Table = list[list[str]]  # the header first

_TILE = 112  # pixels on the longer side
_EXAMPLES = 5
_PAIRS = 4
_OUTLINE = (255, 194, 71)
_EDITS = {"add": "adding it", "erase": "erasing it", "move": "moving it", "compare": "in real photos"}
_COLOURS = {"fixed": "#1a7f4b", "harmed": "#c2352b", "not_fixed": "#c2352b"}
_NEXT = "The effect is the share of decisions that change. To flag a concept: review.repair({id: 0})"
_FIGURE = "display:inline-block;margin:0 12px 8px 0"
_CELL = "text-align:left;vertical-align:middle;padding:4px 10px"


def review_text(findings: Mapping[int, Finding], classes: Sequence[str]) -> str:
    return f"{_text(_concepts(findings, classes))}\n\n{_NEXT}"


def review_html(
    findings: Mapping[int, Finding], classes: Sequence[str], sample_of: Callable[[int], Dataset]
) -> str:
    def examples(concept: int, finding: Finding) -> str:
        data, rows = (
            sample_of(concept),
            np.array([example.row for example in finding.examples[:_EXAMPLES]], int),
        )
        shown = zip(data.pictures[rows], data.masks_at(rows) == concept, data.labels[rows], strict=True)
        return "".join(
            _tile(picture, classes[label], None if finding.condition else region)
            for picture, region, label in shown
        )

    pictures = ["Examples", *(examples(*item) for item in findings.items())]
    return f"{_html(_concepts(findings, classes), pictures)}<p>{escape(_NEXT)}</p>"


def result_text(judgement: Judgement, classes: Sequence[str], *scores: float | None) -> str:
    tables = map(_text, _tables(judgement, classes))
    return "\n\n".join(
        [f"{_title(judgement)}. {judgement.reason}", *tables, *_notes(judgement, classes, *scores)]
    )


def result_html(
    judgement: Judgement,
    classes: Sequence[str],
    before: float | None,
    after: float | None,
    pairs: Sequence[CheckPair],
    test: Dataset,
) -> str:
    def figure(pair: CheckPair) -> str:
        (untouched,), label = test.pictures[np.array([pair.row])], classes[test.labels[pair.row]]
        caption = f"{label}, {pair.edit}. Old: {classes[pair.teacher]}. New: {classes[pair.student]}."
        tiles = _tile(untouched, label) + _tile(pair.picture, caption)
        return f'<div style="{_FIGURE}">{tiles}<br><small>{escape(caption)}</small></div>'

    colour = _COLOURS.get(judgement.verdict, "#a86a00")
    return "".join(
        [
            f'<h3 style="color:{colour}">{_title(judgement)}</h3><p>{escape(judgement.reason)}</p>',
            *map(_html, _tables(judgement, classes)),
            *(f"<p>{escape(note)}</p>" for note in _notes(judgement, classes, before, after)),
            *map(figure, pairs[:_PAIRS]),
        ]
    )


def _concepts(findings: Mapping[int, Finding], classes: Sequence[str]) -> Table:
    def row(concept: int, finding: Finding) -> list[str]:
        effect, condition = finding.effect, finding.condition
        start = [str(concept), f"{effect.value:.0%}" + f" {_EDITS[effect.edit]}" * bool(effect.value)]
        if condition:
            return [*start, "", f"{condition.probe or 'photos taken alike'}, in “{classes[effect.label]}”"]
        what = f"halo of {finding.surrounds}" if finding.surrounds else f"{finding.area:.1%} of a photo"
        where = f"in {finding.share[effect.label]:.0%} of “{classes[effect.label]}”"
        return [*start, f"{finding.importance:.2f}", f"{what}, {where}"]

    return [["Id", "Effect", "Importance", "What"], *(row(*item) for item in findings.items())]


def _tables(judgement: Judgement, classes: Sequence[str]) -> Iterator[Table]:
    def changed(flag: FlagResult) -> list[str]:
        return [
            f"{found.value:.0%} ({found.low:.0%} to {found.high:.0%})" if found.tried else ""
            for found in (flag.before, flag.after)
        ]

    if judgement.flags:
        rows = [[str(flag.concept), flag.status, *changed(flag)] for flag in judgement.flags]
        yield [["Flag", "Status", "Decisions changed, old", "New"], *rows]
    for edit in ("untouched", "challenge"):
        groups = [group for group in judgement.groups if group.edit == edit]
        rows = [
            [classes[g.label], *(f"{share.count} of {share.total}" for share in (g.teacher, g.student))]
            for g in groups
        ]
        if rows:
            yield [[f"{edit.title()} photos", "Right, old", "New"], *rows]


def _notes(judgement: Judgement, classes: Sequence[str], *scores: float | None) -> Iterator[str]:
    for wanted in dict.fromkeys(wanted for flag in judgement.flags for wanted in flag.wanted):
        kind = f" that are {wanted.cell}" if wanted.cell else ""
        kind += (
            f" before backgrounds like those of “{classes[wanted.like]}”" if wanted.like is not None else ""
        )
        yield f"The check needs about {wanted.count} more photos of “{classes[wanted.label]}”{kind}."
    if judgement.unapproved:
        named = ", ".join(
            f"{concept} ({effect.value:.0%})" for concept, effect in judgement.unapproved.items()
        )
        yield f"The model now decides by concepts that nobody has approved: {named}."
    if None not in scores:
        yield f"IAS {scores[0]:.3f} before, {scores[1]:.3f} after. Lower is better."


def _title(judgement: Judgement) -> str:
    return judgement.verdict.replace("_", " ").capitalize()


def _text(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def _html(table: Table, last: Sequence[str] = ()) -> str:
    """`last` is a further column, which is HTML already."""
    rows = []
    for place, row in enumerate(table):
        tag, cells = "td" if place else "th", [*map(escape, row), *last[place : place + 1]]
        rows.append("".join(f'<{tag} style="{_CELL}">{cell}</{tag}>' for cell in cells))
    return f'<table style="margin-bottom:12px"><tr>{"</tr><tr>".join(rows)}</tr></table>'


def _tile(picture: np.ndarray, title: str, region: np.ndarray | None = None) -> str:
    """With a region, the rest is dimmed and the region outlined."""
    scale = _TILE / max(picture.shape[:2])
    size = max(1, round(picture.shape[1] * scale)), max(1, round(picture.shape[0] * scale))
    pixels = np.array(Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC))
    if region is not None:
        inside = np.asarray(Image.fromarray(region.astype(np.uint8) * 255).resize(size)) > 64
        pixels[~inside] = pixels[~inside] * 0.45
        pixels[ndimage.binary_dilation(inside) & ~inside] = _OUTLINE
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    source, title = base64.b64encode(file.getvalue()).decode(), escape(title)
    style = "display:inline;margin:2px;border-radius:4px"
    return f'<img src="data:image/jpeg;base64,{source}" alt="{title}" title="{title}" style="{style}">'
