"""The first SigLIP's tokenizer, which transformers saves only as spiece.model, in the form of tokenizer.json."""

from typing import Any

from sentencepiece import sentencepiece_model_pb2
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

_ASCII_PUNCTUATION = r"[!-/:-@\[-`{-~]"
# Python lowers this letter in its own way at the end of a word.
_FINAL_SIGMA = r"(?<=\p{L})Σ(?!\p{L})"


def converted(reader: Any) -> Tokenizer:
    """`reader` is a SiglipTokenizer of transformers."""
    form = sentencepiece_model_pb2.ModelProto  # type: ignore[attr-defined]
    stored = form.FromString(reader.sp_model.serialized_model_proto())
    trainer = stored.trainer_spec
    if trainer.model_type != trainer.UNIGRAM:
        raise ValueError("its spiece.model is no unigram model, so it needs a tokenizer.json")
    pieces = [(piece.piece, piece.score) for piece in stored.pieces]
    tokenizer = Tokenizer(models.Unigram(pieces, trainer.unk_id, trainer.byte_fallback))
    steps: list[Any] = []
    if reader.do_lower_case:
        steps += [normalizers.Replace(Regex(_FINAL_SIGMA), "ς"), normalizers.Lowercase()]
    steps.append(normalizers.Replace(Regex(_ASCII_PUNCTUATION), ""))
    if stored.normalizer_spec.precompiled_charsmap:
        steps.append(normalizers.Precompiled(stored.normalizer_spec.precompiled_charsmap))
    steps += [normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()]
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.add_tokens([token for _, token in sorted(reader.added_tokens_decoder.items())])
    tokenizer.post_processor = processors.TemplateProcessing(
        single=["$A", reader.eos_token], special_tokens=[(reader.eos_token, reader.eos_token_id)]
    )
    return tokenizer
