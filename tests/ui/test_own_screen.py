"""The header's figures and the Overview's plots: as they are asked for, and as they are by default."""

import json

import pytest
import traitlets

import torsh_widget as tw
from torsh_widget.analysis.results import rewards
from torsh_widget.run.telling import most_telling

from ..streams import Script
from .jobs import publish_ranks
from .test_axes import screen_of

AGENTS = {
    "Stable-Baselines3": (
        "rollout/ep_rew_mean eval/mean_reward rollout/ep_len_mean time/fps time/iterations train/approx_kl "
        "train/clip_range train/entropy_loss train/loss train/n_updates train/value_loss"
    ),
    "CleanRL": (
        "charts/episodic_return charts/episodic_length charts/SPS charts/learning_rate losses/value_loss "
        "losses/policy_loss losses/approx_kl"
    ),
    "TRL GRPO": (
        "reward loss reward_std rewards/format_reward/mean rewards/format_reward/std frac_reward_zero_std kl "
        "completions/mean_length num_tokens"
    ),
    "TRL PPO": "objective/rlhf_reward objective/non_score_reward objective/kl loss/policy_avg loss/value_avg",
    "RLlib": (
        "env_runners/episode_return_mean env_runners/episode_return_max env_runners/episode_return_min "
        "env_runners/agent_episode_returns_mean/default_agent env_runners/episode_len_mean "
        "learners/default_policy/total_loss num_env_steps_sampled_lifetime timers/training_iteration"
    ),
    "by hand": "avg_return policy_loss value_loss",
}


def write(folder, names, **others):
    """A job with no timings. Each metric is 0.25, 1.25 and so on."""
    steps = range(30)
    columns = {name: [step + 0.25 for step in steps] for name in names}
    Script(name=folder.name).rows(steps, **columns | others).goodbye().write(folder)


def figures(screen):
    return dict(screen["header"]["figures"])


@pytest.mark.parametrize("library", AGENTS)
def test_an_agent_leads_with_its_reward(runs_dir, library):
    names = AGENTS[library].split()
    write(runs_dir / "agent", names)
    screen = screen_of("agent")
    usual = screen["overview"]["data"]["usual"]
    assert most_telling(reversed(names))[0] == usual[0] == names[0]
    assert screen["header"]["figures"][0] == [names[0], "29.2"]
    assert not {"time/fps", "time/iterations", "charts/SPS", "train/n_updates", "num_tokens"} & set(usual)
    assert screen[f"metric:{names[0]}"]["data"]["curves"][0]["value"][-1] == 29.25


def test_a_preference_model_goes_by_its_loss():
    names = ["rewards/chosen", "rewards/rejected", "rewards/accuracies", "rewards/margins", "loss"]
    assert not rewards(names)
    assert most_telling(names)[0] == "loss"


def test_a_job_with_no_loss_and_no_timings_shows_its_metrics_and_one_hint(runs_dir):
    write(runs_dir / "job", ["lr", "alpha", "val_acc_epoch", "global_step"])
    screen = screen_of("job")
    assert screen["overview"]["data"]["usual"] == list(figures(screen)) == ["val_acc_epoch", "alpha", "lr"]
    assert screen["overview"]["data"]["hint"][1] == "for batch in pub.batches(loader):"


def test_another_tools_log_gets_no_hint(tmp_path):
    path = tmp_path / "metrics.jsonl"
    path.write_text("".join(json.dumps({"step": n, "loss": 1 / n, "acc": n / 9}) + "\n" for n in range(1, 9)))
    data = screen_of(path)["overview"]["data"]
    assert (data["usual"], data["hint"]) == (["Loss", "acc"], None)


def test_a_timed_job_keeps_its_four_plots():
    publish_ranks("two", ranks=2, steps=10)
    data = screen_of("two")["overview"]["data"]
    assert (data["usual"], data["hint"]) == (["Loss", "Throughput", "Own time", "Phases"], None)


def test_a_score_takes_no_plot_from_a_job_of_several_ranks(runs_dir):
    for rank in range(2):
        script = Script(rank=rank, world=2).rows(range(30), loss=1.0, val_acc=0.5)
        script.rows(range(30), measured=True, batch_time_ms=5.0, communication_time_ms=1.0)
        script.goodbye().write(runs_dir / "job")
    usual = screen_of("job")["overview"]["data"]["usual"]
    assert usual == ["Loss", "val_acc", "Throughput", "Own time", "Phases"]


def test_the_headline_has_the_series_own_values_also_at_a_step():
    publish_ranks("two", ranks=2, steps=10)
    run, headline = tw.load("two"), ["throughput_samples_per_sec", "loss"]
    for step in (None, 3):
        shown = figures(screen_of("two", headline=headline, step=step))
        assert list(shown)[:2] == headline
        for name in headline:
            wanted = run.series(name).loc[9 if step is None else step]
            assert float(shown[name].replace(",", "")) == pytest.approx(wanted, rel=5e-3)
    assert figures(screen_of("two", headline=headline))["ranks"] == "2/2"


def test_the_text_summary_has_the_headline_and_names_near_one_that_is_missing():
    with tw.Publisher("job") as pub:
        pub.log(loss=2.0, val_acc=0.5)
        pub.summary["test_acc"] = 0.75
    monitor = tw.Monitor(tw.load("job"), headline=["val_acc", "test_acc", "Val_ac"])
    lines = repr(monitor).splitlines()
    monitor.close()
    assert lines[1].startswith("val_acc 0.500   test_acc 0.750   Val_ac not logged")
    assert lines[2].startswith("“Val_ac” has not been logged. Did you mean “val_acc”")


def test_a_name_goes_before_a_pattern_and_many_matches_are_counted(runs_dir):
    write(runs_dir / "job", ["acc[0]", "acc0", "Throughput", *(f"class/{n}" for n in range(40))])
    screen = screen_of("job", panels=["acc[0]", "class/*", "Throughput", "Phases", "none/*", "ac0"])
    found = {name: rest for name, *rest in screen["overview"]["data"]["found"]}
    assert found["acc[0]"] == [["acc[0]"], 1, ""]
    assert found["class/*"] == [[f"class/{n}" for n in range(8)], 40, ""]
    assert found["Throughput"][0] == ["Throughput"]
    assert "Phases" not in found
    assert found["none/*"] == [[], 0, "No metric matches “none/*”."]
    assert "Did you mean “acc0”" in found["ac0"][2]
    assert "metric:class/7" in screen
    assert "metric:class/8" not in screen


@pytest.fixture
def monitor():
    made = tw.Monitor("later")
    yield made
    made.close()


def test_a_lone_string_is_a_list_of_one(monitor):
    monitor.headline, monitor.panels = "[0]", "val/*"
    assert (monitor.headline, monitor.panels) == (["[0]"], ["val/*"])
    monitor.headline, monitor.panels = None, ("a", ("b", "c"))
    assert (monitor.headline, monitor.panels) == ([], ["a", ["b", "c"]])


@pytest.mark.parametrize(
    ("trait", "value", "cause"),
    [
        ("headline", 3, "must be a list of metrics, not 3"),
        ("headline", [["a"]], r"takes metrics' names, not \['a'\]"),
        ("headline", [""], "takes metrics' names"),
        ("headline", list("abcdefghijklm"), "room for 12 metrics"),
        ("panels", {"a": "b"}, "must be a list"),
        ("panels", [[]], "a metric, a pattern or a list of them"),
        ("panels", [["a", ["b"]]], "a metric, a pattern or a list of them"),
        ("panels", [list("abcdefghi")], "room for 8 metrics"),
        ("panels", iter(lambda: "a", None), "room for 16 plots"),
        ("x_axis", None, "step, epoch, elapsed, wall, samples or a metric's name, not None"),
        ("x_axis", "", "or a metric's name"),
    ],
)
def test_a_bad_value_is_refused_and_changes_nothing(monitor, trait, value, cause):
    before = getattr(monitor, trait)
    with pytest.raises(traitlets.TraitError, match=cause):
        setattr(monitor, trait, value)
    assert getattr(monitor, trait) == before


def test_a_timed_job_shows_its_score_among_four_plots_and_in_the_header():
    with tw.Publisher("job") as pub:
        for epoch in range(3):
            for batch in pub.batches(range(10)):
                pub.log(loss=1 / (1 + batch), acc=0.1)
            pub.log({"val/acc": epoch / 4})
    screen = screen_of("job")
    assert screen["overview"]["data"]["usual"] == ["Loss", "val/acc", "Throughput", "Phases"]
    assert figures(screen)["val/acc"] == "0.500"


@pytest.mark.parametrize(("name", "key"), [("Throughput", "throughput"), ("Step time", "step_time")])
def test_a_metric_named_as_a_usual_plot_does_not_take_its_place(runs_dir, name, key):
    script = Script().rows(range(30), loss=1.0, **{name: 3.0})
    script.rows(range(30), measured=True, batch_time_ms=5.0).goodbye().write(runs_dir / "job")
    data = screen_of("job")["overview"]["data"]
    assert len(set(data["usual"])) == len(data["usual"])
    assert dict(data["built_in"])[f"{name} (built in)"] == key
    assert f"{name} (built in)" in data["usual"]


@pytest.mark.parametrize(
    ("value", "text"),
    [(999_999_999, "999,999,999"), (2.38e9, "2.38B"), (3e11, "300B"), (999.9e9, "1.00T"), (2e15, "2.00e+15")],
)
def test_a_large_count_reads_as_on_the_axis(runs_dir, value, text):
    write(runs_dir / "job", [], tokens=value, loss=3e9)
    assert figures(screen_of("job", headline=["tokens", "loss"])) == {"tokens": text, "loss": "3.00e+09"}


def test_a_curve_counts_the_values_of_each_step_in_the_attempt_that_stands(runs_dir):
    Script().rows([0, 1, 1, 2, 2, 2], loss=1.0).rows([0], loss=1.0, acc=0.5).goodbye().write(runs_dir / "job")
    Script(attempt=1).rows([2, 3, 3], loss=1.0).goodbye().write(runs_dir / "job")
    screen = screen_of("job")
    assert screen["loss"]["data"]["curves"][0]["averaged"] == [2, 2, 1, 2]
    assert screen["loss"]["note"] == "mean where a step has several values"
    assert "averaged" not in screen["metric:acc"]["data"]["curves"][0]
