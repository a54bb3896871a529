"""The stored runs that the picker offers."""

from collections.abc import Collection, Mapping

from ..run.catalogue import ListedRun

_MOST_OFFERED = 1000


class Offer:
    def __init__(self) -> None:
        self._offered: dict[str, ListedRun] = {}  # by the page's key
        self._ever_offered: dict[str, ListedRun] = {}  # a pick that waited for a cell is from an older list
        self._total = 0

    def renew(self, found: Mapping[str, ListedRun | None], search: str) -> list[tuple[str, str]]:
        """A key and the name of each run whose name holds `search`, in the order given."""
        fitting = [(key, run) for key, run in found.items() if run and search.lower() in run.name.lower()]
        self._offered = {}
        for key, run in fitting[:_MOST_OFFERED]:
            is_taken = self._ever_offered.get(key, run).target != run.target  # by a namesake in another place
            self._offered[str(run.target) if is_taken else key] = run
        self._ever_offered |= self._offered
        self._total = len(fitting) if search else len(found)
        return [(key, run.name) for key, run in self._offered.items()]

    def get(self, key: str) -> ListedRun | None:
        return self._ever_offered.get(key)

    def about(self, shown: Collection[str]) -> dict[str, object]:
        """Which of the offered runs are among these targets, and which runs the offer leaves out."""
        note = f"The picker lists the newest {len(self._offered):,} of {self._total:,} runs."
        remedy = "Give Monitor the name of any other, or a pattern."
        return {
            "shown": [key for key, run in self._offered.items() if str(run.target) in shown],
            "note": f"{note} {remedy}" if len(self._offered) < self._total else "",
        }
