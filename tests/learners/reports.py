"""Reading the reports of `learners reproduce`."""


def tables(report):
    """Each table's rows of cells, without its header."""
    blocks = [block.splitlines()[2:] for block in report.split("\n\n") if block.startswith("|")]
    return [[[cell.strip() for cell in line.strip("|").split("|")] for line in block] for block in blocks]


def ours(cell):
    return float(cell.split()[0])
