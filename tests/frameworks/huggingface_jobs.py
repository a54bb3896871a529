"""A small job for the Hugging Face Trainer, with a language model built from a config."""

import torch
import transformers

from .adapters import EPOCHS, LEARNING_RATE, SAMPLES_A_STEP, STEPS_AN_EPOCH


def dataset(samples=SAMPLES_A_STEP * STEPS_AN_EPOCH):
    tokens = torch.randint(1, 16, (samples, 6), generator=torch.Generator().manual_seed(0))
    return [{"input_ids": row, "labels": row} for row in tokens]


def model():
    torch.manual_seed(0)
    sizes = {"vocab_size": 16, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    return transformers.LlamaForCausalLM(
        transformers.LlamaConfig(num_attention_heads=1, pad_token_id=0, **sizes)
    )


def trainer(callbacks, folder, kind=transformers.Trainer, data=None, **options):
    defaults = {
        "num_train_epochs": EPOCHS,
        "per_device_train_batch_size": SAMPLES_A_STEP,
        "learning_rate": LEARNING_RATE,
        "optim": "sgd",
        "logging_steps": 1,
        "save_strategy": "no",
        "use_cpu": True,
        "report_to": [],
        "disable_tqdm": True,
        "hub_token": "hf_hunter2",
    }
    arguments = transformers.TrainingArguments(str(folder), **defaults | options)
    data = dataset() if data is None else data
    return kind(model(), arguments, train_dataset=data, eval_dataset=dataset(8), callbacks=callbacks)
