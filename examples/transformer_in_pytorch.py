"""A small transformer in PyTorch, compiled, whose norm, attention and loss are Wootz kernels.

Only their forward passes are written. The same model in plain PyTorch is trained beside it.
"""

import copy
import math

import torch
import torch.nn.functional as F
from torch import nn

import wootz as wz

VOCABULARY, LENGTH, WIDTH, HEADS, ROWS = 32, 32, 64, 2, 16


@wz.kernel
def rms_norm(x, gain, out):
    first = wz.group.index() * ROWS
    rows = wz.tile.load(x, (first, 0), (ROWS, WIDTH))
    scale = wz.rsqrt(wz.mean(rows * rows, axis=1, keepdims=True) + 1e-6)
    wz.tile.store(out, (first, 0), rows * scale * wz.tile.load(gain, 0, WIDTH))


@wz.kernel
def causal_attention(q, k, v, out):
    """The arrays are (batch, head, position, channel). A group takes one head."""
    b, h = wz.group.index(2)
    shape, positions = (LENGTH, WIDTH // HEADS), wz.tile.arange(LENGTH)
    queries, keys, values = [wz.tile.load(x[b, h], (0, 0), shape) for x in (q, k, v)]
    scores = queries @ keys.T / math.sqrt(shape[1])
    scores = wz.where(positions <= positions[:, None], scores, -math.inf)
    weights = wz.exp(scores - wz.max(scores, axis=1, keepdims=True))
    wz.tile.store(out[b, h], (0, 0), weights @ values / wz.sum(weights, axis=1, keepdims=True))


@wz.kernel
def cross_entropy(logits, labels, losses):
    i, top, total = wz.index(), -math.inf, 0.0
    for logit in logits[i]:
        top = max(top, logit)
    for logit in logits[i]:
        total += wz.exp(logit - top)
    losses[i] = wz.log(total) + top - logits[i, labels[i]]


def like_the_first(x, *_):
    return x.shape


WOOTZ = (
    wz.torch.function(rms_norm, {"out": like_the_first}, groups=lambda x, _: wz.cdiv(len(x), ROWS)),
    wz.torch.function(causal_attention, {"out": like_the_first}, groups=lambda q, *_: q.shape[:2]),
    wz.torch.function(cross_entropy, {"losses": lambda _, labels: labels.shape}),
)
PLAIN = (
    lambda x, gain: F.rms_norm(x, (WIDTH,), gain, 1e-6),
    lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    lambda logits, labels: F.cross_entropy(logits, labels, reduction="none"),
)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.places = nn.Parameter(torch.randn(LENGTH, WIDTH))
        self.gains = nn.Parameter(torch.ones(3, WIDTH))
        self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens, labels, layers):
        norm, attention, loss = layers
        x = (self.embedding(tokens) + self.places).flatten(0, 1)
        heads = self.qkv(norm(x, self.gains[0])).view(len(tokens), LENGTH, 3, HEADS, -1)
        attended = attention(*heads.permute(2, 0, 3, 1, 4).contiguous())
        x = x + self.mix(attended.transpose(1, 2).reshape(x.shape))
        x = x + self.down(F.gelu(self.up(norm(x, self.gains[1]))))
        return loss(self.head(norm(x, self.gains[2])), labels.flatten()).mean()


def train(model, forward, layers, steps, device):
    """The task is to name the token before each one."""
    random, losses = torch.Generator().manual_seed(1), []
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(steps):
        tokens = torch.randint(VOCABULARY, (8, LENGTH), generator=random).to(device)
        optimiser.zero_grad()
        loss = forward(tokens, tokens.roll(1, 1), layers)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def main(device=None, backend="inductor", steps=60):
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(0)
    model = Transformer().to(device)
    twin = copy.deepcopy(model)
    compiled = torch.compile(model, fullgraph=True, backend=backend)
    ours, plain = (
        train(model, compiled, WOOTZ, steps, device),
        train(twin, twin, PLAIN, steps, device),
    )
    for step in range(0, steps, 10):
        print(f"step {step:3}: loss {ours[step]:.4f}, and {plain[step]:.4f} in plain PyTorch")
    assert ours[-1] < ours[0] / 2 and torch.allclose(ours, plain, atol=0.02)
    print("the loss falls as PyTorch says")


if __name__ == "__main__":
    main()
