"""SAM 2 as two modules to export. They give what ``transformers`` gives, with less arithmetic.

Everything is channels last. The encoder projects cells before it pads them into windows, and joins projections that
follow each other. A prompt has about eight tokens and an image a thousand cells, so the decoder's cross-attention
moves each projection from the cells to the tokens, which halves its cost.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Encoder(nn.Module):
    """From pixels (1, S, S, 3) to the embedding (S/16, S/16, 256) and the details at strides 8 and 4.

    The details are grouped by the embedding's cell, as the decoder's upscaling makes them.
    """

    def __init__(self, model: Any, input_px: int) -> None:
        super().__init__()
        backbone, decoder = model.vision_encoder.backbone, model.mask_decoder
        if list(model.vision_encoder.neck.fpn_top_down_levels) != [2, 3]:
            raise ValueError("The model's feature pyramid is not SAM 2's usual one.")
        self.patches, self.stage_ends = backbone.patch_embed, backbone.stage_ends
        self.positions = backbone._get_pos_embed((input_px // 4,) * 2).contiguous()
        self.blocks = nn.ModuleList(_Block(block) for block in backbone.blocks)
        coarse, grid, middle, fine = model.vision_encoder.neck.convs
        self.coarse, self.grid = _linear(coarse.weight, coarse.bias), _linear(grid.weight, grid.bias)
        self.grid.bias.add_(model.no_memory_embedding.flatten())
        self.middle, self.fine = _joined(middle, decoder.conv_s1), _joined(fine, decoder.conv_s0)
        self.middle.bias.add_(decoder.upscale_conv1.bias)
        self.fine.bias.add_(decoder.upscale_conv2.bias)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        cells, stages = self.patches(pixels.permute(0, 3, 1, 2)) + self.positions, []
        for index, block in enumerate(self.blocks):
            cells = block(cells)
            if index in self.stage_ends:
                stages.append(cells[0])
        fine, middle, grid, coarse = stages
        side = grid.shape[0]
        grid = self.grid(grid).reshape(side // 2, 2, side // 2, 2, -1) + self.coarse(coarse)[:, None, :, None]
        middle = self.middle(middle).reshape(side, 2, side, 2, -1).permute(0, 2, 1, 3, 4)
        fine = self.fine(fine).reshape(side, 2, 2, side, 2, 2, -1).permute(0, 3, 1, 4, 2, 5, 6)
        return grid.reshape(side, side, -1), middle.reshape(side**2, -1), fine.reshape(4 * side**2, -1)


class _Block(nn.Module):
    """One of the backbone's blocks, on cells (1, side, side, C).

    The softmax drops the keys' bias and passes on the values'. Without them, the keys and values of padding are 0.
    """

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block, attention = block, block.attn
        weights, biases = attention.qkv.weight.chunk(3), attention.qkv.bias.chunk(3)
        self.queries = _linear(weights[0] * attention.scale, biases[0] * attention.scale)
        self.keys, self.values = _linear(weights[1], None), _linear(weights[2], None)
        self.output = _linear(attention.proj.weight, attention.proj(biases[2]))

    def forward(self, cells: Tensor) -> Tensor:
        block, normed = self.block, self.block.layer_norm1(cells)
        window, stride = block.window_size or cells.shape[1], block.query_stride[0] if block.query_stride else 1
        if block.dim != block.dim_out:
            cells = _pooled(block.proj(normed), stride)
        queries = self._windows(_pooled(self.queries(normed), stride), window // stride)
        keys, values = self._windows(self.keys(normed), window), self._windows(self.values(normed), window)
        read = (queries @ keys.transpose(2, 3)).softmax(dim=-1) @ values
        side, window = cells.shape[1], window // stride
        count = -(-side // window)
        read = read.reshape(count, count, read.shape[1], window, window, -1).permute(0, 3, 1, 4, 2, 5)
        cells = cells + self.output(read.reshape(1, count * window, count * window, -1)[:, :side, :side])
        mixed: Tensor = cells + block.mlp(block.layer_norm2(cells))
        return mixed

    def _windows(self, cells: Tensor, window: int) -> Tensor:
        """Cells as (windows, heads, window * window, width)."""
        if padding := -cells.shape[1] % window:
            cells = functional.pad(cells, (0, 0, 0, padding, 0, padding))
        count, heads = cells.shape[1] // window, self.block.attn.num_attention_heads
        cells = cells.reshape(count, window, count, window, heads, -1).permute(0, 2, 4, 1, 3, 5)
        return cells.reshape(count**2, heads, window**2, -1)


def _pooled(cells: Tensor, stride: int) -> Tensor:
    if stride == 1:
        return cells
    side = cells.shape[1] // stride
    rows = cells.reshape(side, stride, -1).amax(dim=1)
    return rows.reshape(side**2, stride, -1).amax(dim=1).reshape(1, side, side, -1)


def _linear(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    """A layer with a copy of these weights, which may be those of a 1 x 1 convolution."""
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=bias is not None).requires_grad_(False)
    layer.weight.copy_(weight.flatten(1))
    if bias is not None:
        layer.bias.copy_(bias)
    return layer


def _joined(first: Any, second: Any) -> nn.Linear:
    """Two 1 x 1 convolutions as one layer."""
    after = second.weight.flatten(1)
    return _linear(after @ first.weight.flatten(1), after @ first.bias + second.bias)


class Decoder(nn.Module):
    """From the encoder's outputs, points (B, N, 2) and their kinds (B, N) to logits and scores.

    It returns the single mask's logits (B, 1, S/4, S/4) and scores (B, 1), then those of the three alternatives.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.prompts, self.decoder = model.prompt_encoder, model.mask_decoder
        self.positions = model.get_image_wide_positional_embeddings().flatten(2).transpose(1, 2).contiguous()
        self.kernels = [
            layer.weight.permute(0, 2, 3, 1).flatten(1).contiguous()
            for layer in (self.decoder.upscale_conv1, self.decoder.upscale_conv2)
        ]

    def forward(self, grid: Tensor, middle: Tensor, fine: Tensor, points: Tensor, kinds: Tensor) -> tuple[Tensor, ...]:
        decoder, count, side = self.decoder, points.shape[0], grid.shape[0]
        outputs = torch.cat([decoder.obj_score_token.weight, decoder.iou_token.weight, decoder.mask_tokens.weight])
        prompts = self.prompts(points[None], kinds[None], None, None)[0][0]
        tokens, cells = self._attend(
            torch.cat([outputs.expand(count, -1, -1), prompts], dim=1),
            grid.reshape(1, side**2, -1) + self.prompts.no_mask_embed.weight,
        )
        norm = decoder.upscale_layer_norm
        cells = (cells @ self.kernels[0] + middle).reshape(count, 4 * side**2, -1)
        cells = decoder.activation(functional.layer_norm(cells, norm.weight.shape, norm.weight, norm.bias, norm.eps))
        cells = decoder.activation(cells @ self.kernels[1] + fine).reshape(count, 16 * side**2, -1)
        filters = torch.stack([mlp(tokens[:, 2 + i]) for i, mlp in enumerate(decoder.output_hypernetworks_mlps)], 1)
        logits = (filters @ cells.transpose(1, 2)).reshape(count, -1, side, side, 2, 2, 2, 2)
        logits = logits.permute(0, 1, 2, 4, 6, 3, 5, 7).reshape(count, -1, 4 * side, 4 * side)
        scores = decoder.iou_prediction_head(tokens[:, 1])
        return *self._single(logits, scores), logits[:, 1:], scores[:, 1:]

    def _attend(self, prompts: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        """SAM's two-way transformer."""
        transformer, tokens = self.decoder.transformer, prompts
        for layer in transformer.layers:
            if layer.skip_first_layer_pe:
                tokens = _among_tokens(layer.self_attn, tokens, tokens)
            else:
                tokens = tokens + _among_tokens(layer.self_attn, tokens + prompts, tokens)
            tokens, placed = layer.layer_norm1(tokens), cells + self.positions
            tokens = tokens + _read_cells(layer.cross_attn_token_to_image, tokens + prompts, placed, cells)
            tokens = layer.layer_norm2(tokens)
            tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
            cells = cells + _read_tokens(layer.cross_attn_image_to_token, placed, tokens + prompts, tokens)
            cells = layer.layer_norm4(cells)
        read = _read_cells(transformer.final_attn_token_to_image, tokens + prompts, cells + self.positions, cells)
        return transformer.layer_norm_final_attn(tokens + read), cells

    def _single(self, logits: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """SAM 2 answers with its first mask if that is stable, and with the best of the others if not."""
        decoder = self.decoder
        if not decoder.dynamic_multimask_via_stability:
            return logits[:, :1], scores[:, :1]
        first, delta = logits[:, 0].flatten(1), decoder.dynamic_multimask_stability_delta
        least, most = ((first > level).float().sum(dim=1) for level in (delta, -delta))
        stable = least >= decoder.dynamic_multimask_stability_thresh * most
        choice = torch.where(stable, 0, scores[:, 1:].argmax(dim=1) + 1)
        rows = choice + scores.shape[1] * torch.arange(scores.shape[0])
        return logits.flatten(0, 1).index_select(0, rows)[:, None], scores.flatten().index_select(0, rows)[:, None]


def _heads(attention: Any, tokens: Tensor) -> Tensor:
    """(B, T, heads * width) as (B, heads, T, width)."""
    return torch.unflatten(tokens, 2, (attention.num_attention_heads, -1)).transpose(1, 2)


def _by_head(attention: Any, weight: Tensor) -> Tensor:
    """(heads * width, C) as (heads, width, C)."""
    return torch.unflatten(weight, 0, (attention.num_attention_heads, -1))


def _among_tokens(attention: Any, keys: Tensor, values: Tensor) -> Tensor:
    read: Tensor = attention(query=keys[:, None], key=keys[:, None], value=values[:, None])[0]
    return read[:, 0]


def _read_cells(attention: Any, tokens: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Tokens attend to cells. The keys' bias is the same for every cell, so the softmax drops it."""
    queries = _heads(attention, attention.q_proj(tokens) * attention.scaling)
    probes = (queries @ _by_head(attention, attention.k_proj.weight)).flatten(1, 2)
    read = ((probes @ keys.transpose(1, 2)).softmax(dim=-1) @ values).unflatten(1, queries.shape[1:3])
    read = read @ _by_head(attention, attention.v_proj.weight).transpose(1, 2)
    answer: Tensor = attention.o_proj(read.transpose(1, 2).flatten(2) + attention.v_proj.bias)
    return answer


def _read_tokens(attention: Any, cells: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Cells attend to tokens. Each head's weights sum to 1, so the heads can share the output's bias."""
    keys = _heads(attention, attention.k_proj(keys) * attention.scaling)
    probes = (keys @ _by_head(attention, attention.q_proj.weight)).flatten(1, 2)
    offsets = keys @ _by_head(attention, attention.q_proj.bias[:, None])
    affinity = (probes @ cells.transpose(1, 2)).unflatten(1, keys.shape[1:3]) + offsets
    # A softmax written out, since the runtime's own is slow across so short an axis.
    weights = (affinity - affinity.amax(dim=2, keepdim=True)).exp()
    weights = weights / weights.sum(dim=2, keepdim=True)
    answers = _heads(attention, attention.v_proj(values)) @ _by_head(attention, attention.o_proj.weight.T)
    answers = answers + attention.o_proj.bias / attention.num_attention_heads
    read: Tensor = weights.flatten(1, 2).transpose(1, 2) @ answers.flatten(1, 2)
    return read
