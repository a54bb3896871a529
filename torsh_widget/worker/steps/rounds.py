"""Where a step ends in a loop with several optimizers."""

from collections.abc import Collection

from ..warn_once import WarnOnce

_MOST_UPDATES = 128  # of a round; a WGAN's critic may take 100


class Round:
    """The updates of the step under way. Its latest turn is the work that may yet be split off.

    A step is one round of all the optimizers, but never more than one iteration of the loop.
    """

    def __init__(self, optimizers: int, warner: WarnOnce, *, is_led: bool = False) -> None:
        """If it `is_led`, nothing logs or marks iterations, so the first optimizer steps once in each."""
        self._is_led = is_led
        self.updates: list[int] = []  # each is an optimizer's index
        self.turn_began = 0  # after so many of them
        self.is_same_batch = False  # the turn is known to work on the batch of the one before
        self.is_on_trial = False  # all have stepped, so the turn stays only if the last one steps again
        self._may_repeat_last = True  # as a critic does after its actor
        self._has_repeated_last = False
        self._has_logged = False  # since the last update
        self._cut_after: int | None = None  # the optimizer that ended the last round, if nothing else did
        self._all = frozenset(range(optimizers))
        self._awaited = set(self._all)
        self._warner = warner
        self._repeats_on_a_batch = False  # as PPO's rounds do
        self._names: set[str] = set()  # logged in earlier turns
        self._turn_names: set[str] = set()

    def begin(self, *, is_marked: bool) -> None:
        is_cut = self.updates and not (is_marked or self._has_logged) and self.updates[0] != self.updates[-1]
        self._cut_after, self.is_on_trial = self.updates[-1] if is_cut else None, False
        self.updates, self.turn_began, self._names, self._turn_names = [], 0, set(), set()

    def begin_from_turn(self) -> None:
        self.is_on_trial = False
        self.updates, self.turn_began, self._names = self.updates[self.turn_began :], 0, set()

    @property
    def is_complete(self) -> bool:
        return len(self.updates) >= _MOST_UPDATES or self._awaited.issubset(self.updates)

    def goes_on(self, *, is_same_batch: bool, follows_logs: bool) -> bool:
        """Whether the work that follows an update belongs to the same step."""
        if len(self.updates) >= _MOST_UPDATES:
            self._stop_waiting()
            return False
        if not self._awaited.issubset(self.updates):
            return True
        if follows_logs:
            has_order = self.updates[0] != self.updates[-1]
            self.is_on_trial = self._may_repeat_last and has_order and not self._has_logged
            return self.is_on_trial
        return is_same_batch and not self._repeats_on_a_batch

    def expect_no_repeats(self) -> None:
        """A round has ended as soon as all had stepped. Unless an earlier one went on, so will the next."""
        self._may_repeat_last = self._has_repeated_last

    def begin_turn(self, *, is_same_batch: bool) -> bool:
        """Begin a turn with the work that goes on, if it may prove to be the next step's. Says if it did."""
        may_be_next = (self._is_led or self._turn_names) and not is_same_batch
        if not (self._awaited.issubset(self.updates) or may_be_next):
            return False
        self.turn_began, self.is_same_batch = len(self.updates), is_same_batch
        self._names |= self._turn_names
        self._turn_names = set()
        return True

    def _stop_waiting(self) -> None:
        if not self._awaited.issubset(self.updates):
            self._awaited = set(self.updates)
            self._warner.warn(
                "idle optimizer",
                f"an optimizer was idle for {len(self.updates)} updates of the others, which count as one "
                "step. Steps now go on without it. Wrap the loop's loader in pub.batches() to mark each step",
                in_run=True,
            )

    def is_begun_again_by(self, optimizer: int) -> bool:
        """Whether this optimizer's update shows that the turn under way was the next round's first."""
        updates = self.updates
        if self._is_led and optimizer == 0 and 0 in updates[: self.turn_began] and not self.is_same_batch:
            return True
        if self.is_on_trial:
            if optimizer == updates[-1]:
                self.is_on_trial, self._has_repeated_last = False, True
                return False
            self.expect_no_repeats()
            return True
        is_next = bool(updates) and optimizer == updates[0] != updates[-1] and self._all.issubset(updates)
        self._repeats_on_a_batch |= is_next
        return is_next

    def repeats_after_log(self, optimizer: int) -> bool:
        """Whether this optimizer had stepped before the loop logged, as it does in each iteration."""
        if self._has_repeated_last and self._all.issubset(self.updates) and not self._has_logged:
            return False
        return bool(self._names) and not self.is_same_batch and optimizer in self.updates[: self.turn_began]

    def add(self, optimizer: int) -> None:
        if optimizer == self._cut_after:
            self._warner.warn(
                "cut round",
                "a step ended when all optimizers had stepped, but the last one stepped again, so steps may "
                "not match the loop's iterations. Put `with pub.step():` around each iteration",
                in_run=True,
            )
        self._has_logged, self._cut_after = False, None
        self.updates.append(optimizer)
        self._awaited.add(optimizer)

    def repeated_name(self, logged: Collection[str]) -> str | None:
        """Note a `log` call. A name of an earlier turn shows a new iteration, but not on the same batch."""
        self._turn_names.update(logged)
        self._has_logged, self._cut_after = True, None
        if not self.turn_began or self.is_same_batch:
            return None
        return next((name for name in logged if name in self._names), None)

    def warn_of_merging(self, name: str) -> None:
        self._warner.warn(
            "merged round",
            f"{name!r} was logged several times in one round of the optimizers, so its values are averaged. "
            "Wrap the loop's loader in pub.batches() to make each iteration a step",
            in_run=True,
        )
