"""Adds a bundle for each verdict from the current evaluator: python -m tests.certification.store_bundles

Run it when an evaluator version is added. The bundles of a released version are never written again.
"""

from pathlib import Path

from certification import Verdict
from certification.evaluator import VERSION
from tests.certification.simulator import with_verdict

FOLDER = Path(__file__).parent / "bundles"

if __name__ == "__main__":
    for verdict in Verdict:
        path = FOLDER / f"evaluator-{VERSION}-{verdict}.json"
        if not path.exists():
            path.write_bytes(with_verdict(verdict).seal())
