"""How the rules about learning do on labelled logs, which lie in folders named for their right verdicts.

Run from the repository's root: python -m benchmarks.score_curves FOLDER
"""

import sys
from pathlib import Path

import torsh_widget as tw

VERDICTS = "divergence", "not_learning", "overfitting"


def is_right(path: Path, label: str) -> bool:
    """A sick run gets its verdict and no other, and a healthy one no verdict and no warning."""
    findings = tw.load(path).findings
    verdicts = {finding.kind for finding in findings if finding.kind in VERDICTS}
    if label != "healthy":
        return verdicts == {label}
    return not verdicts and all(finding.severity == "info" for finding in findings)


if __name__ == "__main__":
    for label in (*VERDICTS, "healthy"):
        paths = sorted(Path(sys.argv[1], label).glob("*.csv"))
        wrong = [path.stem for path in paths if not is_right(path, label)]
        print(f"{label:14} {len(paths) - len(wrong):3} of {len(paths):3}", *wrong)
