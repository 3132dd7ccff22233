from tests.support.docs import ROOT

PAGE = "docs/errors.md"


def table(heading):
    """The rows under a heading, as cells without their backticks."""
    section = (ROOT / PAGE).read_text().split(f"\n## {heading}\n")[1].split("\n#")[0]
    lines = [line for line in section.replace("`", "").splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]
