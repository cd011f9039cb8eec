"""Tables for a paper. They need the package booktabs."""

from perfeval.reporting.page import Cell, Table

ESCAPES = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # after a line's end it would begin an argument
        "]": "{]}",
        "\N{EN DASH}": "--",
    }
)


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(ESCAPES)


def latex_table(table: Table) -> str:
    def line(cells: list[Cell]) -> str:
        return " & ".join(latex_text(cell.text + cell.bounds) for cell in cells) + r" \\"

    columns = "".join("r" if cell.mark == "number" else "l" for cell in table.rows[0])
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{latex_text(table.title)}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        line(table.header),
        r"\midrule",
        *map(line, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines)
