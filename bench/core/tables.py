"""Tables for terminals, Markdown and LaTeX. Users' names stay text in each."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Callable, Mapping, Sequence

WIDTH = 100
GAP = "  "

Columns = Mapping[str, Sequence[str]]


class Bold(str):
    """A cell to be set in bold; in a terminal it gets an asterisk."""


def number(value: float) -> str:
    """Four decimals, fewer for large values, and nothing for NaN."""
    if math.isnan(value):
        return ""
    if abs(value) < 9.9999:
        return f"{value:.4f}"
    return f"{value:.2f}" if abs(value) < 999 else f"{value:.4g}"


def plus_minus(mean: float, margin: float) -> str:
    """Such as `0.9312 ± 0.0041`; the mean alone where the margin is not finite."""
    return f"{number(mean)} ± {number(margin)}" if math.isfinite(margin) else number(mean)


def text(table: Columns, *, labels: int) -> str:
    """Aligned columns of strings, continued below where they would pass 100 characters.

    The first `labels` columns are left-aligned and repeated in each block.
    """
    columns = [_column(str(name), table[name], left=i < labels) for i, name in enumerate(table)]
    blocks = [columns[:labels]]
    for column in columns[labels:]:
        width = len(GAP.join(cells[-1] for _, cells in [*blocks[-1], column]))
        if width > WIDTH and len(blocks[-1]) > labels:
            blocks.append(columns[:labels])
        blocks[-1].append(column)
    return "\n\n".join(map(_block, blocks))


def paragraph(words: str) -> str:
    return textwrap.fill(words, WIDTH, break_on_hyphens=False)


def _markdown(title: str, table: Columns, notes: str) -> str:
    header, *rows = _escaped_rows(table, markdown_text, bold="**%s**")
    rule = ["---"] + ["--:"] * (len(table) - 1)
    body = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
    return f"**{markdown_text(title)}**\n\n{body}\n\n{markdown_text(notes)}"


def markdown_text(words: str) -> str:
    return re.sub(r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(words.split()))


def _latex(title: str, table: Columns, notes: str) -> str:
    """A float that needs the packages booktabs and graphicx, and shrinks to the line's width."""
    cells = _escaped_rows(table, latex_text, bold=r"\textbf{\boldmath %s}")
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    caption = rf"\caption{{{latex_text(f'{title}. {notes}')}}}"
    fit = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    begin = rf"\begin{{tabular}}{{l{'r' * (len(table) - 1)}}}"
    tabular = [begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    body = [r"\centering", caption, r"\smallskip", fit, "\n".join(tabular) + "}"]
    return "\n".join([r"\begin{table}[htbp]", *body, r"\end{table}"])


_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_PLAIN = {*map(chr, range(32, 127)), *"ßæÆøØœŒłŁ\u2013\u2014"}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "°": r"$^\circ$", "−": "$-$", "×": r"$\times$", "`": r"\`{}"}
    | {'"': r'\texttt{"}'}
    | {letter: rf"$\{name}$" for letter, name in _GREEK.items()}
)


def latex_text(words: str) -> str:
    """For pdflatex with its default fonts. A character that those lack is named by its code."""
    letters = unicodedata.normalize("NFC", " ".join(words.split()))
    return re.sub("-(?=-)", "-{}", "".join(map(_latex_letter, letters)))


def _latex_letter(letter: str) -> str:
    if ord(letter) in _LATEX:
        return _LATEX[ord(letter)]
    base, *accents = list(unicodedata.normalize("NFD", letter))
    if letter in _PLAIN:
        return letter
    if base.isascii() and base.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return rf"\{_ACCENTS[accents[0]]}{{{base}}}"
    return f"(U+{ord(letter):04X})"


def _captioned_text(title: str, table: Columns, notes: str) -> str:
    return "\n".join([paragraph(title), text(table, labels=1), paragraph(notes)])


CAPTIONED = {"text": _captioned_text, "markdown": _markdown, "latex": _latex}
"""For each format, a function of a title, a table whose first column has labels, and notes."""


def _escaped_rows(table: Columns, escape: Callable[[str], str], *, bold: str) -> list[list[str]]:
    """The header, then the rows. `bold` is the template for Bold cells."""
    rows = [tuple(table), *zip(*table.values(), strict=True)]
    return [[bold % escape(x) if isinstance(x, Bold) else escape(x) for x in row] for row in rows]


def _column(name: str, cells: Sequence[str], *, left: bool) -> tuple[list[str], list[str]]:
    """The header's lines and the cells, padded to one width."""
    cells = [f"*{cell}" if isinstance(cell, Bold) else cell for cell in cells]
    width = max(map(len, [*cells, *(word[:40] for word in name.split())]), default=1)
    pad = str.ljust if left else str.rjust
    header = textwrap.wrap(name, width, break_on_hyphens=False)
    return [pad(line, width) for line in header], [pad(cell, width) for cell in cells]


def _block(columns: Sequence[tuple[list[str], list[str]]]) -> str:
    height = max(len(header) for header, _ in columns)
    stacks = [
        [*header, *[" " * len(cells[0])] * (height - len(header)), "-" * len(cells[0]), *cells]
        for header, cells in columns
    ]
    return "\n".join(GAP.join(line).rstrip() for line in zip(*stacks, strict=True))
