"""What is cut from a recorded diff, and what is kept."""

import pytest

from torsh_widget.worker.about import diff
from torsh_widget.worker.about.code_secrets import CodeRedactor

KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQChunter2xxxxxx"


def patch(path, text):
    lines = "".join(f"+{line}\n" for line in text.split("\n"))
    return f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -0,0 +1 @@\n{lines}"


def stored(*patches):
    return diff.stored_diff(diff.split_patch("".join(patches), 1000), True, CodeRedactor("the run's key"))


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", 'API_KEY = "hunter2"'),
        ("a.py", "self.password: str = 'with \\' hunter2'"),
        ("a.py", 'os.environ["HF_TOKEN"] = "hunter2"'),
        ("a.py", 'key = os.getenv("WANDB_API_KEY", "hunter2")'),
        ("a.py", 'parser.add_argument("--api-key", default="hunter2")'),
        ("a.py", 'wandb.login(key="hunter2")'),
        ("a.py", 'load(name, token="hunter2")'),
        ("a.py", 'settings = {"db": {"password": "hunter2"}}'),
        ("a.py", 'headers = {"Authorization": "Bearer hunter2"}'),
        ("a.py", 'SECRET = (\n    "hunter2"\n    "hunter2"\n)'),
        ("a.py", 'SECRET = """\nhunter2\n"""'),
        ("a.py", "# password: hunter2"),
        ("a.py", 'os.system("tool --api-key hunter2")'),
        ("a.py", 'url = "postgres://me:hunter2@host/db"'),
        ("a.py", 'x = "sk-proj-hunter2hunter2hunter2"'),
        ("a.py", 'x = "hunter2-of-the-environment"'),
        ("a.yaml", "wandb:\n  api_key: hunter2"),
        ("a.yaml", "password: |\n  hunter2\nlr: 1"),
        ("a.toml", "db_password = hunter2 and hunter2"),
        ("a.json", '{"hub_token":"hunter2"}'),
        ("a.ipynb", '    "API_KEY = \\"hunter2\\"\\n",'),
        ("a.ipynb", '    "os.environ[\\"HF_TOKEN\\"] = \\"hunter2\\"\\n",'),
        ("run.sh", "export WANDB_API_KEY=hunter2"),
        ("run.sh", "wandb login hunter2"),
        ("run.sh", "python a.py \\\n  --hf-token hunter2"),
        ("Dockerfile", "ENV HF_TOKEN hunter2"),
        (".env", "ANYTHING=hunter2"),
        ("deploy/.env.local", "X=hunter2"),
        ("conf/secrets.yaml", "x: hunter2"),
        ("notes.txt", "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n-----END OPENSSH PRIVATE KEY-----"),
        ("notes.txt", KEY_LINE),
        ("a.py", 'p.add_argument(\n    "--api_key",\n    type=str,\n    default="hunter2",\n)'),
        ("a.py", 'p.add_argument("-k", "--api-key", type=str,\n               default="hunter2")'),
        ("a.py", 'os.getenv(\n    "HF_TOKEN",\n    "hunter2",\n)'),
        ("a.py", 'get(url, auth=("me", "hunter2"))'),
        ("a.py", 'session = HTTPBasicAuth("me", "hunter2")'),
        ("a.py", 'config = dict(wandb=dict(key="hunter2"))'),
        ("a.py", 'config = {\n    "wandb": {\n        "key": "hunter2",\n    },\n}'),
        ("run.sh", "python a.py --api-key \\\n   hunter2"),
        ("run.sh", "python a.py \\\n  --api-key \\\n  hunter2 \\\n  --lr 1"),
        ("run.sh", "python a.py --opts wandb.api_key hunter2"),
        ("a.yaml", "tok: ${oc.env:HF_TOKEN,hunter2}"),
        ("a.yaml", "env:\n  - name: WANDB_API_KEY\n    value: hunter2"),
        ("a.yaml", "env: [{name: WANDB_API_KEY, value: hunter2}]"),
        ("a.yaml", "args:\n  - --api-key\n  - hunter2"),
        ("a.yaml", "wandb:\n  project: x\n\n  key: hunter2"),
        ("a.json", '{\n  "name": "HF_TOKEN",\n  "value": "hunter2"\n}'),
        ("a.toml", '[wandb]\nproject = "x"\nkey = "hunter2"'),
    ],
)
def test_a_secret_is_cut_and_the_next_file_is_not(path, text, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2-of-the-environment")
    result = stored(patch(path, text), patch("b.py", "lr = 0.1"))
    assert "hunter2" not in result.text
    assert "…" in result.text
    assert result.text.endswith(patch("b.py", "lr = 0.1"))


def test_the_line_that_a_hunks_heading_quotes_is_cut_too():
    assert "hunter2" not in stored(patch("a.py", "x = 1").replace("+1 @@", '+1 @@ API_KEY = "hunter2"')).text


def test_both_the_old_and_the_new_value_below_a_name_are_cut():
    hunk = patch("run.sh", "x").replace("+x\n", " run --api-key \\\n-hunter2\n+hunter3\n echo done\n")
    assert stored(hunk).text.endswith("\n-…\n+…\n echo done\n")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.yaml", "wandb:\n  project: x\ndata:\n  key: image\n  tokenizer: gpt2\nauth: false"),
        (
            "a.yaml",
            "- name: MAX_TOKENS\n  value: 5\nroot: ${oc.env:DATA,/data}\nid: sk-learn-baseline-of-the-week",
        ),
        (
            "a.py",
            'add(\n    "--api-key",\n    help="Yours",\n)\nadd(\n    "--data",\n    default="mnist",\n)',
        ),
        ("run.sh", "run --max-tokens \\\n  512 --sort-key \\\n  length"),
    ],
)
def test_innocent_settings_beside_such_names_stay(path, text):
    assert stored(patch(path, text)).text == patch(path, text)


def test_ordinary_code_stays_as_it_is():
    code = """\
token = next(words)
pad_token = "<pad>"
if token == "a":
    key, value = pair
max_tokens: int = 512
def forward(self, query, key, value):
url = "https://example.com/data"
lr = 3e-4\r"""
    assert stored(patch("a.py", code)) == (patch("a.py", code), False)


@pytest.mark.parametrize("line", ['"""As in token = 1."""', 'if "-----BEGIN PRIVATE KEY-----" in text:'])
def test_a_mention_does_not_hide_the_rest_of_the_file(line):
    assert stored(patch("a.py", f"{line}\nlr = 0.1")).text.endswith("+lr = 0.1\n")


def test_a_long_file_is_cut_and_cannot_crowd_out_a_short_one():
    result = stored(patch("a.ipynb", "a line of output\n" * 20_000), patch("b.py", "lr = 0.1"))
    assert result.is_cut
    assert diff.MOST_CHARS - 100 < len(result.text) < diff.MOST_CHARS + 100
    assert "this file's diff is cut" in result.text
    assert result.text.endswith(patch("b.py", "lr = 0.1"))


def test_too_many_files_are_cut():
    result = stored(*(patch(f"{number}.py", "x") for number in range(300)))
    crowded = stored(*(patch(f"{number}.csv", "x") for number in range(300)), patch("z.py", "lr = 0.1"))
    assert patch("z.py", "lr = 0.1") in crowded.text
    assert (result.is_cut, result.text.count("diff --git")) == (True, 200)
    assert result.text.endswith("further files are left out\n")
