"""EpiCA's equations as printed, with torch's own LSTM and every attended cell built."""

import torch
from torch import nn
from torch.nn.functional import normalize


@torch.no_grad()
def literal_concepts(method, texts):
    encoder, width = method.concepts, method.settings.width
    lstm = nn.LSTM(texts.shape[1] // 2, width, bidirectional=True, batch_first=True)
    for from_word, from_state, end in zip(encoder.from_word, encoder.from_state, ("l0", "l0_reverse"), strict=True):
        getattr(lstm, f"weight_ih_{end}").copy_(from_word.weight)
        getattr(lstm, f"bias_ih_{end}").copy_(from_word.bias)
        getattr(lstm, f"weight_hh_{end}").copy_(from_state.weight)
        getattr(lstm, f"bias_hh_{end}").zero_()
    return lstm(texts.unflatten(1, (2, -1)))[0].unflatten(2, (2, width)).mean(dim=2)


@torch.no_grad()
def literal_scores(method, cells, concepts):
    """For one photo's embedded cells. Also the words' attention."""
    settings = method.settings

    def attend(queries, context, relevance):
        if not settings.cross_attention:
            return queries, None
        positive = relevance.relu()
        norms = (positive.square().sum(dim=2 if settings.norm_over == "context" else 1, keepdim=True) + 1e-4).sqrt()
        attention = (settings.sharpness * positive / norms).softmax(dim=2)
        return (attention @ context + queries if settings.residual else attention @ context), attention

    def pool(vectors, gate):
        return ((vectors @ gate).softmax(dim=1)[:, None] @ vectors)[:, 0] if settings.gated_pooling else vectors.mean(1)

    relevance = normalize(concepts, dim=2) @ normalize(cells).T
    cells = cells.expand(len(concepts), -1, -1)
    attended_cells, _ = attend(cells, concepts, relevance.mT)
    attended_words, attention = attend(concepts, cells, relevance)
    pooled = torch.cat([pool(attended_cells, method.gates.weight[0]), pool(attended_words, method.gates.weight[1])], 1)
    return method.output(method.hidden(pooled).relu())[:, 0], attention
