from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pytest

from torsh_widget.worker.values.config import plain_config

SECRETS = """
    hub_token push_to_hub_token use_auth_token HF_TOKEN hubToken token api-key APIKey api_keys wandb.key
    OPENAI_API_KEY AWS_SESSION_TOKEN MLFLOW_TRACKING_TOKEN PGPASSWORD client_secret secrets passphrase
    Authorization slack_webhook_url TORSH_WIDGET_KEY api_key_2 credentials
"""
INNOCENT = """
    max_tokens pad_token_id tokenizer eos_token tokens_per_batch num_key_value_heads key sort_key
    include_num_input_tokens_seen average_tokens_across_devices hub_model_id hub_private_repo secretary
"""


@pytest.mark.parametrize("name", SECRETS.split())
def test_a_secret_is_left_out_at_any_depth(name):
    assert plain_config({name: "hunter2", "jobs": [{name: "hunter2"}]}) == {"jobs": [{}]}


@pytest.mark.parametrize("name", INNOCENT.split())
def test_an_innocent_setting_is_kept(name):
    assert plain_config({name: "value"}) == {name: "value"}


def test_the_value_decides_for_an_unknown_token():
    kept = {"image_token": "<|image_placeholder|>", "start_token": 50256}
    assert plain_config({"acme_token": "a81f-0c3e99d2b7741f05", **kept}) == kept


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("postgresql://me:hunter2@db:5432/optuna", "postgresql://me:…@db:5432/optuna"),
        ("train.py --hub-token=hunter2 --lr=0.1", "train.py --hub-token=… --lr=0.1"),
        ("https://data/x?page=1&api_key=hunter2&n=2", "https://data/x?page=1&api_key=…&n=2"),
        ("Job(hub=Hub(token='a b'), env={'password': 'c'})", "Job(hub=Hub(token=…), env={'password': …})"),
        ("train.py --hub-token hunter2 --lr 0.1", "train.py --hub-token … --lr 0.1"),
        ("train.py --use-auth-token --lr 0.1", "train.py --use-auth-token --lr 0.1"),
        ("the secret of a low loss", "the secret of a low loss"),
        ("https://ghp_a81f0c3e99d2b7741f05@github.com/x", "https://…@github.com/x"),
        ("ssh://git@github.com/x", "ssh://git@github.com/x"),
        ("tcp://host:5555 max_tokens=5", "tcp://host:5555 max_tokens=5"),
    ],
)
def test_secrets_within_text_are_cut_out(text, stored):
    assert plain_config({"setting": text}) == {"setting": stored}


def test_a_command_line_as_a_list_loses_only_its_secrets():
    argv = ["train.py", "--api-key", "hunter2", "--use-auth-token", "--pad-token", "<pad>", "token", "kept"]
    assert plain_config({"argv": argv}) == {"argv": [*argv[:2], "…", *argv[3:]]}


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ({"wandb": {"key": "hunter2", "project": "x"}}, {"wandb": {"project": "x"}}),
        ({"wandb": {"init": {"key": "a81f0c3e99d2b7741f05"}}}, {"wandb": {"init": {}}}),
        ({"opts": ["WANDB.API_KEY", "hunter", "LR", "1"]}, {"opts": ["WANDB.API_KEY", "…", "LR", "1"]}),
        ({"env": [{"name": "HF_TOKEN", "value": "x"}]}, {"env": [{"name": "HF_TOKEN", "value": "…"}]}),
        ({"auth": ("me", "hunter2")}, {}),
        ({"who": "hf_" + "aB3" * 11, "x": ["sk-" + "aB3" * 16]}, {"who": "…", "x": ["…"]}),
        ({"tok": "${oc.env:HF_TOKEN,hunter2}"}, {"tok": "${oc.env:HF_TOKEN,…}"}),
    ],
)
def test_a_secret_is_known_by_its_place_or_its_shape(given, stored):
    assert plain_config(given) == stored


def test_innocent_settings_in_such_places_are_kept():
    kept = {
        "data": {"key": "image"},
        "wandb": {"watch": {"key": "loss"}},
        "pass_on": ["HF_TOKEN", "WANDB_API_KEY", "api_key", "lr"],
        "opts": ["MODEL.MAX_TOKENS", "512", "DATA.KEY", "image"],
        "use_auth": True,
        "model": "sk-learn-baseline-of-the-week",
        "hint": "set the HF_TOKEN environment variable",
    }
    assert plain_config(kept) == kept


def test_a_dataclass_loses_only_its_secrets():
    @dataclass
    class Arguments:
        hub_token: str = "hunter2"
        pad_token_id: int = 0

    assert plain_config(Arguments()) == {"pad_token_id": 0}


def test_data_among_the_settings_is_named_and_not_read():
    class Images(Sequence):
        def __len__(self):
            return 50_000

        def __getitem__(self, index):
            pytest.fail("an image was loaded")

    config = {"data": Images(), "table": np.zeros((100, 100)), "weights": np.ones(2)}
    assert plain_config(config) == {
        "data": "<Images of 50,000 items>",
        "table": "<ndarray of 10,000 items>",
        "weights": [1, 1],
    }
