import math
import threading
import warnings
from collections import OrderedDict
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import torch

import torsh_widget as tw

from .reading import stored


class Explosive:
    def __float__(self):
        raise KeyError("boom")


def test_every_kind_of_number_comes_back_exactly(pub):
    cases = {
        "float": (0.1 + 0.2, 0.1 + 0.2),
        "tiny": (5e-324, 5e-324),
        "infinite": (-math.inf, -math.inf),
        "int": (2**53, 2.0**53),
        "bool": (True, 1.0),
        "fraction": (Fraction(1, 3), 1 / 3),
        "decimal": (Decimal("0.1"), 0.1),
        "float64": (np.float64(1 / 3), 1 / 3),
        "float32": (np.float32(0.1), 0.10000000149011612),
        "int64": (np.int64(-7), -7.0),
        "array": (np.array([[2.5]]), 2.5),
        "tensor": (torch.tensor(1 / 3, dtype=torch.float64), 1 / 3),
        "bfloat16": (torch.tensor([1.5], dtype=torch.bfloat16), 1.5),
        "with grad": (torch.ones(1, requires_grad=True) * 3, 3.0),
    }
    pub.log({name: value for name, (value, _) in cases.items()}, nan=math.nan)
    pub.close()
    run = tw.load("job")
    assert {name: run.series(name)[0] for name in cases} == {name: case[1] for name, case in cases.items()}
    assert math.isnan(run.series("nan")[0])


def test_nested_mappings_flatten_with_a_slash(pub):
    pub.log(OrderedDict(train={"loss": 1.0, "acc": {5: 0.5}}), val={"loss": 2})
    pub.close()
    assert tw.load("job").metrics == ["train/acc/5", "train/loss", "val/loss"]
    assert stored("train/acc/5") == {0: 0.5}


@pytest.mark.parametrize("value", [1.0, 1], ids=["plain floats", "other numbers"])
def test_names_are_kept_as_typed(pub, value):
    typed = ["", " a ", "损失", "<b>x</b>", "a\nb", "self", "values", "samples"]
    pub.log(dict.fromkeys([*typed, 7, np.str_("numpy"), "half\ud800"], value))
    pub.close()
    assert tw.load("job").metrics == sorted([*typed, "7", "numpy", "half\\ud800"])


@pytest.mark.parametrize(
    "bad",
    ["0.5", b"1", None, [1.0], 1j, 10**400, np.ones(2), np.ones(0), torch.ones(2, 2), Explosive()],
    ids=lambda bad: type(bad).__name__,
)
def test_a_bad_value_gives_one_warning_and_the_rest_is_kept(pub, bad):
    with pytest.warns(tw.TorshWidgetWarning, match="'odd' was not logged") as caught:  # noqa: PT031
        for step in range(3):
            pub.log(before=step, odd=bad, after=-step)
    pub.close()
    assert [warning.filename for warning in caught] == [__file__]
    assert stored("before") == {0: 0, 1: 1, 2: 2}
    assert stored("after") == {0: 0, 1: -1, 2: -2}
    assert "odd" not in tw.load("job").metrics


def test_a_refused_value_still_takes_its_step(pub):
    with pytest.warns(tw.TorshWidgetWarning):  # noqa: PT031
        for loss in (3.0, None, 1.0):
            pub.log(loss=loss)
    pub.close()
    assert stored("loss") == {0: 3.0, 2: 1.0}


@pytest.mark.parametrize(
    ("option", "bad"),
    [
        ("step", "3"),
        ("step", 1.5),
        ("step", 2**70),
        ("epoch", math.nan),
        ("samples", -1),
        ("samples", Explosive()),
    ],
)
def test_a_bad_option_is_named_and_the_values_are_kept(pub, option, bad):
    with pytest.warns(tw.TorshWidgetWarning, match=option):
        pub.log(loss=1.0, **{option: bad})
    pub.close()
    assert stored("loss") == {0: 1.0}


def test_a_number_with_no_name_says_how_to_log_it(pub):
    with pytest.warns(tw.TorshWidgetWarning, match=r"log\(loss=0.5\)"):
        pub.log(0.5, kept=1.0)
    pub.close()
    assert stored("kept") == {0: 1.0}


def test_a_dict_that_holds_itself_is_survived(pub):
    values = {"loss": 1.0}
    values["again"] = values
    with pytest.warns(tw.TorshWidgetWarning, match="again"):
        pub.log(values)
    pub.close()
    assert stored("loss") == {0: 1.0}


def test_values_are_read_at_the_call(pub):
    plain, tensor, array = {"plain": 0.0}, torch.zeros(()), np.zeros(1)
    for _ in range(3):
        pub.log(plain)
        pub.log(tensor=tensor, nested={"array": array})
        plain["plain"] += 1
        tensor += 1
        array += 1
    plain.clear()
    pub.close()
    assert stored("plain") == stored("tensor") == stored("nested/array") == {0: 0, 1: 1, 2: 2}


@pytest.mark.slow
def test_warnings_that_are_errors_do_not_raise_into_the_job(execute):
    _, errors = execute(
        """
        with tw.Publisher("job") as pub:
            pub.log(loss=1.0, note="text")
            pub.log(loss=2.0, note="text")
        """,
        "-Werror",
    )
    assert len(errors.splitlines()) == 1
    assert "'note' was not logged" in errors
    assert stored("loss") == {0: 1.0, 1: 2.0}


def test_many_bad_names_do_not_silence_other_trouble(pub):
    with pytest.warns(tw.TorshWidgetWarning) as caught:
        pub.log({f"text{index}": "" for index in range(1000)})
    assert len(caught) == 100
    pub.close()
    with pytest.warns(tw.TorshWidgetWarning, match="closed"):
        pub.log(loss=1.0)


def test_a_call_too_large_for_a_frame_is_counted_and_the_run_goes_on(pub):
    with pytest.warns(tw.TorshWidgetWarning, match="too much"):  # noqa: PT031
        pub.log({f"{index:=>4000}": 1.0 for index in range(5000)})
        pub.flush()
    pub.log(loss=1.0)
    pub.close()
    with pytest.warns(tw.TorshWidgetWarning, match="drop"):
        assert stored("loss") == {0: 1.0}


def test_a_name_that_readers_would_refuse_costs_only_its_own_values(pub):
    with pytest.warns(tw.TorshWidgetWarning, match="over 4,096 characters") as warned:  # noqa: PT031
        for step in range(3):
            pub.log({"loss": float(step), "x" * 4097: 9.0, "y" * 4096: -1.0})
        pub.log({"z" * 4097: 9.0})
        pub.flush()
    assert len(warned) == 1
    assert (stored("loss"), stored("y" * 4096)) == ({0: 0.0, 1: 1.0, 2: 2.0}, dict.fromkeys(range(3), -1.0))


def test_names_that_are_equal_only_as_keys_stay_apart(pub):
    for name in (1, 1.0, True):
        pub.log({name: 2.0})
        pub.flush()
    assert {"1", "1.0", "True"} <= set(tw.load("job").metrics)


def test_flush_stores_everything_so_far(pub):
    for step in range(5):
        pub.log(loss=float(step))
        pub.flush()
        assert list(stored("loss")) == list(range(step + 1))


def test_threads_can_log_at_once(pub):
    def work(name):
        for step in range(3000):
            pub.log({name: float(step)}, step=step)

    threads = [threading.Thread(target=work, args=(name,)) for name in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    pub.close()
    assert stored("a") == stored("b") == stored("c") == {step: step for step in range(3000)}


def test_closing_twice_is_safe_and_a_later_log_warns_once(pub):
    pub.log(loss=1.0)
    pub.close()
    pub.close()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pub.log(loss=2.0)
        pub.log(loss=3.0)
        pub.flush()
    assert ["closed" in str(warning.message) for warning in caught] == [True]
    assert stored("loss") == {0: 1.0}
