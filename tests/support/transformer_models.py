"""Tiny transformers in ONNX, with what makes trained ones hard to quantize planted in them."""

from dataclasses import dataclass

import numpy as np
from tests.support.onnx_models import OnnxBuilder

WIDTH, HEADS = 64, 4
DEPTH = WIDTH // HEADS
LOWEST = np.finfo(np.float32).min


@dataclass(frozen=True)
class Transformer:
    layers: int = 1
    tokens: int = 16
    norm: str = "layer"  # or "spelled", "keras" or "rms"
    post_norm: bool = False
    gated: bool = False
    rotary: bool = False
    key_heads: int = HEADS
    fused: bool = False  # one layer gives queries, keys and values
    windows: bool = False  # of 2 by 2 tokens, with a learned bias
    mask: str | None = None  # "added", "subtracted", "selected", "guarded" or "causal"
    class_token: bool = False
    hidden_states: bool = False  # the stream is an output too
    outlier_channels: float = 30.0
    massive_token: float = 0.0
    large_neurons: float = 0.0
    key_offset: float = 0.0
    vocabulary: int = 0  # the input is token ids

    def model(self):
        return _Writer(self).model()

    def samples(self, count, seed=0):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((count, 1, self.tokens, 8)).astype(np.float32)
        x[..., 0] = 0
        x[:, :, 1, 0] = 4  # marks the token that becomes massive
        if self.vocabulary:
            x = rng.integers(0, self.vocabulary, (count, 1, self.tokens))
        if self.mask in (None, "causal"):
            return {"x": x}
        lengths = rng.integers(self.tokens // 2, self.tokens + 1, (count, 1, 1))
        return {"x": x, "mask": (np.arange(self.tokens) < lengths).astype(np.int64)}


class _Writer:
    def __init__(self, config):
        self.c, self.m = config, OnnxBuilder(opset=20)
        self.tokens = config.tokens + config.class_token
        if config.vocabulary:
            self.x = self.m.input((1, config.tokens), np.int64, name="x")
        else:
            self.x = self.m.input((1, config.tokens, 8), name="x")
        if config.mask not in (None, "causal"):
            self.mask = self.m.input((1, config.tokens), np.int64, name="mask")
        # A few channels of the stream are far larger, and every norm scales them back.
        self.sizes = np.ones(WIDTH, np.float32)
        self.sizes[[3, 40]] = 1 if config.vocabulary else config.outlier_channels

    def model(self):
        c, m = self.c, self.m
        if c.vocabulary:  # with a padding token of zeros, and no positions
            x = m.Gather(
                np.vstack([np.zeros_like(self.sizes), m.random(c.vocabulary, WIDTH)]), self.x
            )
        else:
            x = self.dense(self.x, 8, WIDTH)
        if c.class_token:
            x = m.Concat(m.random(1, 1, WIDTH), x, axis=1)
        if not c.vocabulary:
            x = m.Add(x, 0.5 * m.random(self.tokens, WIDTH) + (self.sizes - 1))
        outputs = []
        for layer in range(c.layers):
            x = self.residual(x, self.attention)
            x = self.residual(x, lambda h, first=layer == 0: self.feed_forward(h, first))
            outputs += [x] * (c.hidden_states and layer == 0)
        if c.class_token:
            x = m.Gather(x, 0, axis=1)
        return m.model(self.dense(self.norm(x), WIDTH, 16), *outputs)

    def residual(self, x, block):
        if self.c.post_norm:
            return self.norm(self.m.Add(x, block(x)), keep_outliers=True)
        return self.m.Add(x, block(self.norm(x)))

    def dense(self, x, inputs, outputs, reads_stream=False):
        weights = self.m.random(inputs, outputs) / np.float32(np.sqrt(inputs))
        if reads_stream and self.c.post_norm:
            weights /= self.sizes[:, None]
        return self.m.Add(self.m.MatMul(x, weights), 0.1 * self.m.random(outputs))

    def norm(self, x, keep_outliers=False):
        m, gain = self.m, np.sqrt(np.mean(self.sizes**2))
        gamma = (1 + 0.2 * m.random(WIDTH)) * gain / (1 if keep_outliers else self.sizes)
        beta = 0.1 * m.random(WIDTH)
        if self.c.norm == "layer":
            return m.LayerNormalization(x, gamma, beta)
        mean = m.ReduceMean(x, [-1])
        d = x if self.c.norm == "rms" else m.Sub(x, mean)
        root = m.Sqrt(m.Add(m.ReduceMean(m.Pow(d, 2.0), [-1]), 1e-5))
        if self.c.norm == "keras":
            scale = m.Mul(m.Reciprocal(root), gamma)
            return m.Add(m.Mul(x, scale), m.Sub(beta, m.Mul(mean, scale)))
        scaled = m.Mul(m.Div(d, root), gamma)
        return scaled if self.c.norm == "rms" else m.Add(scaled, beta)

    def attention(self, x):
        c, m = self.c, self.m
        counts = (HEADS, c.key_heads, c.key_heads)
        if c.fused:
            parts = m.Split(self.dense(x, WIDTH, 3 * WIDTH, True), axis=2, num_outputs=3, outputs=3)
        else:
            parts = [self.dense(x, WIDTH, count * DEPTH, True) for count in counts]
        parts[1] = m.Add(parts[1], c.key_offset * m.random(c.key_heads * DEPTH))
        q, k, v = (self.heads(part, count) for part, count in zip(parts, counts, strict=True))
        if c.rotary:
            q, k = self.rotated(q), self.rotated(k)
        if c.key_heads < HEADS:
            shape = [1, c.key_heads, HEADS // c.key_heads, self.tokens, DEPTH]
            k, v = (
                m.Reshape(m.Expand(m.Unsqueeze(t, [2]), shape), [1, HEADS, self.tokens, DEPTH])
                for t in (k, v)
            )
        scores = m.Div(m.MatMul(q, m.Transpose(k, perm=[0, 1, 3, 2])), float(np.sqrt(DEPTH)))
        if c.windows:
            scores = m.Add(scores, m.random(HEADS, 4, 4))
        p = m.Softmax(self.masked(scores), axis=-1)
        if c.mask == "guarded":
            p = m.Where(m.IsNaN(p), 0.0, p)
        mixed = m.Transpose(m.MatMul(p, v), perm=[0, 2, 1, 3])
        if c.windows:
            mixed = self.swap_windows(mixed)
        return self.dense(m.Reshape(mixed, [1, self.tokens, WIDTH]), WIDTH, WIDTH)

    def heads(self, x, count):
        shape = [4, 4] if self.c.windows else [1, self.tokens]
        x = self.swap_windows(x) if self.c.windows else x
        return self.m.Transpose(self.m.Reshape(x, [*shape, count, DEPTH]), perm=[0, 2, 1, 3])

    def swap_windows(self, x):
        return self.m.Transpose(self.m.Reshape(x, [2, 2, 2, 2, WIDTH]), perm=[0, 2, 1, 3, 4])

    def rotated(self, x):
        m, half = self.m, DEPTH // 2
        angles = np.outer(np.arange(self.tokens), np.tile(100.0 ** -(np.arange(half) / half), 2))
        turned = m.Concat(
            m.Neg(m.Slice(x, [half], [DEPTH], [3])), m.Slice(x, [0], [half], [3]), axis=3
        )
        cos, sin = (f(angles).astype(np.float32) for f in (np.cos, np.sin))
        return m.Add(m.Mul(x, cos), m.Mul(turned, sin))

    def masked(self, scores):
        m, spelling = self.m, self.c.mask
        if spelling is None:
            return scores
        if spelling == "causal":
            return m.Where(np.tri(self.tokens, dtype=bool), scores, -np.inf)
        keep = m.Reshape(self.mask, [1, 1, 1, self.tokens])
        hide = m.Sub(1.0, m.Cast(keep, to=1))
        if spelling == "added":
            return m.Add(scores, m.Mul(hide, LOWEST))
        if spelling == "subtracted":
            return m.Sub(scores, m.Mul(hide, 1e9))
        if spelling == "selected":
            return m.Where(m.Equal(keep, 0), LOWEST, scores)
        return m.Add(scores, m.Where(m.Cast(keep, to=9), 0.0, -np.inf))

    def feed_forward(self, x, is_first):
        c, m, wide = self.c, self.m, 4 * WIDTH
        sizes = np.where(np.arange(wide) < 2, 1 + c.large_neurons, 1).astype(np.float32)
        hidden = m.Mul(self.dense(x, WIDTH, wide, True), sizes)
        if c.gated:
            hidden = m.Mul(m.Mul(hidden, m.Sigmoid(hidden)), self.dense(x, WIDTH, wide, True))
        else:
            hidden = m.Gelu(hidden)
        weights = m.random(wide, WIDTH) / np.float32(np.sqrt(wide)) / sizes[:, None]
        result = m.Add(m.MatMul(hidden, weights), 0.1 * m.random(WIDTH))
        if c.massive_token and is_first:
            weights = np.zeros((8, WIDTH), np.float32)
            weights[0] = c.massive_token / 4 * m.random(WIDTH)
            result = m.Add(
                result, m.Pad(m.MatMul(self.x, weights), [0, int(c.class_token), 0, 0, 0, 0])
            )
        return result
