"""Which settings of several runs differ, and how they are written."""

from torsh_widget.dashboard.panels.side_by_side import flattened, table


def differing(*configs, of_logs=False):
    return table([flattened(config, of_logs=of_logs) for config in configs], only_differing=True)


def test_a_run_without_settings_differs_from_no_other():
    found = differing({}, {"lr": 0.1, "n": 1}, {"lr": 0.1})
    assert (found.rows, found.has_any) == ([("n", ["1"], [None, 0, None])], [False, True, True])


def test_logs_are_compared_as_tensorboard_stores_them():
    of_yaml = {"opt": {"lr": 0.1}, "amp": True, "clip": None, "size": [3, 4], "decay": 0.0}
    of_events = {"opt/lr": 0.1, "amp": 1, "clip": "None", "size": "(3, 4)", "decay": 0}
    assert differing(of_yaml, of_events, of_logs=True).rows == []
    changed = differing(of_yaml, of_events | {"opt/lr": 0.2}, of_logs=True)
    assert changed.rows == [("opt.lr", ["0.1", "0.2"], [0, 1])]


def test_different_values_look_different():
    long = "x" * 500
    first = {"lr": 1.00001e-4, "layers": 2, "prompt": long + "cat", "name": "a", "same": 1}
    second = {"lr": 1.00002e-4, "layers": "2", "prompt": long + "dog", "name": "", "same": 1}
    assert {row.name: row.texts for row in differing(first, second).rows} == {
        "lr": ["0.000100001", "0.000100002"],
        "layers": ["2", '"2"'],
        "prompt": [f"…{long[:20]}cat", f"…{long[:20]}dog"],
        "name": ["a", '""'],
    }


def test_of_too_many_settings_the_least_nested_are_kept():
    found = differing({"labels": {str(n): n for n in range(1000)}, "lr": 0.1})
    assert (len(found.rows), found.rows[-1].name, found.left_out) == (300, "lr", 701)
