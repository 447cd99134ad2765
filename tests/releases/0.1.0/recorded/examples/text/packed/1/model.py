"""DistilBERT on a batch of mixed lengths: padded to the longest, or packed end to end."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from router_bls.models import Array, BadInput, BatchStage, Parameters, Tensors


def attend_within_texts(
    _: Any, query: Any, key: Any, value: Any, mask: Any, *, lengths: list[int], **__: Any
) -> tuple[Any, None]:
    """Attention is the only step that mixes tokens, so it alone must know where texts end."""
    texts = zip(*(tensor.split(lengths, dim=2) for tensor in (query, key, value)), strict=True)
    mixed = [torch.nn.functional.scaled_dot_product_attention(*text) for text in texts]
    return torch.cat(mixed, dim=2).transpose(1, 2), None


class TritonPythonModel(BatchStage[list[Array]]):
    def prepare(self) -> None:
        from transformers import AttentionInterface, DistilBertForSequenceClassification

        AttentionInterface.register("within_texts", attend_within_texts)
        self.packs = self.instance.setting("layout") == "packed"
        self.device = self.torch_device()
        self.network = DistilBertForSequenceClassification.from_pretrained(
            self.weights(), attn_implementation="within_texts" if self.packs else "sdpa"
        ).to(self.device)
        self.process_all([[np.zeros(8, np.int32), np.zeros(64, np.int32)]])

    def accept(self, inputs: Tensors, parameters: Parameters) -> list[Array]:
        ids, lengths, config = inputs["IDS"], inputs["LENGTH"].ravel(), self.network.config
        longest = min(ids.shape[1], config.max_position_embeddings)
        if lengths.min() < 1 or lengths.max() > longest:
            raise BadInput("each LENGTH must be from 1 to 512, and within its row of IDS")
        if not 0 <= ids.min() <= ids.max() < config.vocab_size:
            raise BadInput("IDS holds a token that is not in the vocabulary")
        return [row[:length] for row, length in zip(ids, lengths, strict=True)]

    def process_all(self, accepted: Sequence[list[Array]]) -> list[Tensors]:
        texts = [torch.tensor(text, device=self.device) for texts in accepted for text in texts]
        lengths = [len(text) for text in texts]
        with torch.inference_mode():
            logits = (self.packed if self.packs else self.padded)(texts, lengths).cpu().numpy()
        computed = np.array(lengths if self.packs else [max(lengths)] * len(texts), np.int32)
        cuts = np.cumsum([len(texts) for texts in accepted])[:-1]
        parts = zip(np.split(logits, cuts), np.split(computed[:, np.newaxis], cuts), strict=True)
        return [{"LOGITS": logits, "COMPUTED": computed} for logits, computed in parts]

    def padded(self, texts: list[Any], lengths: list[int]) -> Any:
        ids = torch.nn.utils.rnn.pad_sequence(texts, batch_first=True)
        real = torch.arange(ids.shape[1]) < torch.tensor(lengths).unsqueeze(1)
        return self.network(ids, attention_mask=real.to(self.device)).logits

    def packed(self, texts: list[Any], lengths: list[int]) -> Any:
        positions = torch.cat([torch.arange(length, device=self.device) for length in lengths])
        bert = self.network.distilbert
        hidden = bert.embeddings(torch.cat(texts)[None], position_ids=positions[None])
        for layer in bert.transformer.layer:
            hidden = layer(hidden, lengths=lengths)
        first_tokens = hidden[0, positions == 0]
        return self.network.classifier(self.network.pre_classifier(first_tokens).relu())
