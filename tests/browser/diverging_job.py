"""A small transformer that diverges, because one block's learning rate is raised part of the way through."""

import sys

import torch
from torch import nn

import torsh_widget as tw

TOKENS, LENGTH, BATCH = 32, 16, 32


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1, self.attention = nn.LayerNorm(width), nn.MultiheadAttention(width, 4, batch_first=True)
        self.norm2, self.up = nn.LayerNorm(width), nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(self, x):
        normed, future = self.norm1(x), torch.ones(LENGTH, LENGTH, dtype=torch.bool).triu(1)
        x = x + self.attention(normed, normed, normed, attn_mask=future, need_weights=False)[0]
        return x + self.down(self.up(self.norm2(x)).relu())


class Transformer(nn.Module):
    def __init__(self, blocks, width):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(TOKENS, width), nn.Embedding(LENGTH, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(blocks)))
        self.head = nn.Linear(width, TOKENS)

    def forward(self, tokens):
        return self.head(self.blocks(self.tokens(tokens) + self.positions(torch.arange(LENGTH))))


def batches(steps):
    """Text in which each token makes a few others likely."""
    chances = (3 * torch.randn(TOKENS, TOKENS)).softmax(1)
    for _ in range(steps):
        text = [torch.randint(TOKENS, (BATCH, 1))]
        for _ in range(LENGTH):
            text.append(chances[text[-1][:, 0]].multinomial(1))
        yield torch.cat(text, 1)


def train(name, *, blocks=4, width=32, steps=500, raised_at=340, times=300):
    torch.manual_seed(0)
    model = Transformer(blocks, width)
    culprit = list(model.blocks[blocks // 2].parameters())
    others = [one for one in model.parameters() if all(one is not other for other in culprit)]
    optimizer = torch.optim.AdamW([{"params": others}, {"params": culprit}], lr=1e-3)
    with tw.Publisher(name, total_steps=steps) as pub:
        tw.watch(pub, model, optimizer)
        for step, text in enumerate(pub.batches(batches(steps))):
            if step == raised_at:
                optimizer.param_groups[1]["lr"] *= times
            loss = nn.functional.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            pub.log(loss=loss)


if __name__ == "__main__":
    train(sys.argv[1])
