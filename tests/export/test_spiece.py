import shutil

import pytest
import sentencepiece
import transformers

from ovczsl import ModelError, OvczslError, installs
from ovczsl.arrays import cosines
from ovczsl.export import export_pretrained, references
from ovczsl.export.checkpoint import Checkpoint
from ovczsl.inputs.images.probes import probe_sentences
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from tests.export.test_export import original_embeddings

PROMPTS = ["red apple", "Short-Sleeved  T-shirt!", " - a (wet)\tdog. ", "ﬁne ｒｅｄ", "ΟΔΟΣ", "新鲜 猫", "cafe\u0301"]


@pytest.fixture(scope="module")
def fine_tuned(checkpoints, tmp_path_factory):
    """As `save_pretrained` leaves the first SigLIP."""
    root = tmp_path_factory.mktemp("spiece")
    folder = shutil.copytree(checkpoints["siglip"], root / "tuned", ignore=shutil.ignore_patterns("*token*"))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*probe_sentences(200, 0), "οδος café"]),
        model_prefix=root / "pieces",
        vocab_size=55,
        character_coverage=1,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    transformers.SiglipTokenizer(str(root / "pieces.model")).save_pretrained(folder)
    config = transformers.AutoConfig.from_pretrained(folder)
    config.text_config.vocab_size = 55
    transformers.set_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    assert not (folder / "tokenizer.json").exists()
    return folder


def test_tokens_equal_the_original_tokenizers(fine_tuned):
    original = transformers.AutoTokenizer.from_pretrained(fine_tuned)
    tokenizer = Checkpoint(fine_tuned, reader=original).tokenizer
    for prompt in [*PROMPTS, *probe_sentences(50, 1)]:
        assert tokenizer.encode(prompt).ids == original(prompt).input_ids, prompt


@pytest.mark.slow
def test_the_export_gives_the_originals_vectors(fine_tuned, tmp_path):
    export_pretrained(str(fine_tuned), tmp_path / "out", ["fp32"])
    found = Model.load(tmp_path / "out", LoadOptions("cpu", "fp32")).text.encode(PROMPTS[:3])
    assert cosines(found, original_embeddings(fine_tuned, PROMPTS[:3])[1].numpy()).min() > 0.9999


def test_without_torch_it_gets_the_install_line(fine_tuned, tmp_path, monkeypatch):
    monkeypatch.setattr(installs, "is_installed", lambda _: False)
    with pytest.raises(OvczslError, match=r"no tokenizer\.json.*pip install"):
        export_pretrained(str(fine_tuned), tmp_path / "out")


@pytest.mark.parametrize("has_torch", [True, False])
@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "preprocessor_config.json"])
def test_a_damaged_folder_is_never_to_be_deleted(checkpoints, name, has_torch, tmp_path, monkeypatch):
    folder = shutil.copytree(checkpoints["siglip"], tmp_path / "mine")
    (folder / name).write_text("{")
    monkeypatch.setattr(references, "is_installed", lambda _: has_torch)
    with pytest.raises(ModelError, match="Check that its files are whole") as caught:
        export_pretrained(str(folder), tmp_path / "out")
    assert "delete" not in str(caught.value).lower()
