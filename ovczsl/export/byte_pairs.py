"""CLIP's tokenizer, from the two files in which older checkpoints keep it."""

import json
from pathlib import Path

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

from ovczsl.export.listing import BYTE_PAIR_FILES

_START, _END = "<|startoftext|>", "<|endoftext|>"
_WORD = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


def clip_tokenizer(folder: Path) -> Tokenizer:
    listed, merged = ((folder / name).read_text(encoding="utf-8") for name in BYTE_PAIR_FILES)
    ids = json.loads(listed)
    merges = [(first, second) for first, second in map(str.split, merged.splitlines()) if first != "#version:"]
    if unknown := {piece for pair in merges for piece in (*pair, "".join(pair))} - set(ids):
        raise ValueError(f"vocab.json lacks {len(unknown):,} pieces of merges.txt")
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token=_END, end_of_word_suffix="</w>"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    words = pre_tokenizers.Split(Regex(_WORD), "removed", invert=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(add_prefix_space=False)])
    ends = [(token, ids[token]) for token in (_START, _END)]
    tokenizer.post_processor = processors.TemplateProcessing(f"{_START} $A {_END}", special_tokens=ends)
    return tokenizer
