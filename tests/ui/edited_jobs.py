"""Real jobs from a git repository whose files are edited between them."""

import subprocess
import sys

TRAIN = """import sys

import torsh_widget as tw

name, lr = sys.argv[1], float(sys.argv[2])
config = {"lr": lr, "model": {"width": 64, "depth": 2}, "seed": 0}
with tw.Publisher(name, config=config, tags=["mnist"]) as pub:
    for step in range(20):
        pub.log(loss=1 / (1 + lr * step))
    pub.summary["test_acc"] = 1 - lr
"""
MODEL = "".join(f"layer{number} = {number}\n" for number in range(30))


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        (path / "train.py").write_text(TRAIN)
        (path / "model.py").write_text(MODEL)
        (path / "data.py").write_text("batch = 32\n")
        self.git("init", "--initial-branch=main")
        self.git("add", ".")
        self.git("-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "Start")
        self.commit = self.git("rev-parse", "HEAD")

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.path, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def train(self, name, lr, last_line):
        """Every job has the same edits to the data and to the model's first line."""
        (self.path / "data.py").write_text("batch = 64\n")
        edited = MODEL.replace("layer0 = 0", "layer0 = 'shared'").replace("layer29 = 29", last_line)
        (self.path / "model.py").write_text(edited)
        subprocess.run([sys.executable, "train.py", name, str(lr)], cwd=self.path, check=True)
