"""Real CLIP, SigLIP and OWL architectures with few, random weights."""

import json
import string

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors


def save_checkpoint(family, folder, seed=0, width=32):
    letters = ["<pad>", "<unk>", "<bos>", "<eos>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({letter: number for number, letter in enumerate(letters)}, [], unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.TemplateProcessing("$A <eos>", special_tokens=[("<eos>", 3)])
    special = {f"{name}_token": f"<{name}>" for name in ("pad", "unk", "bos", "eos")}
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)

    tower = {"hidden_size": width, "intermediate_size": 2 * width, "num_hidden_layers": 3, "num_attention_heads": 2}
    ids = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    text = {**tower, **ids, "vocab_size": len(letters), "max_position_embeddings": 64}
    torch.manual_seed(seed)
    if family == "siglip":
        # 34 is no multiple of the patch, as in some published checkpoints.
        config = transformers.SiglipConfig(text_config=text, vision_config={**tower, "image_size": 34, "patch_size": 4})
        model = transformers.SiglipModel(config)
        processor = transformers.SiglipImageProcessor(size={"height": 34, "width": 34})
    else:
        vision = {**tower, "image_size": 32, "patch_size": 8}
        model = transformers.CLIPModel(
            transformers.CLIPConfig(text_config=text, vision_config=vision, projection_dim=24)
        )
        processor = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    with torch.no_grad():
        # Fresh biases are zero and fresh norms are one, which would hide mistakes in them.
        for weight in model.parameters():
            weight.add_(0.1 * (32 / width) ** 0.5 * torch.randn_like(weight))
        model.logit_scale.fill_(3)
        if family == "siglip":
            model.logit_bias.fill_(-6)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def save_detector(family, folder, width=16):
    """Like the published ones, it has vocab.json and merges.txt, and no tokenizer.json."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = ["p h", "ph o", "t o</w>", "pho to</w>", "o f</w>"]
    pieces = [*letters, *(f"{letter}</w>" for letter in letters), *(merge.replace(" ", "") for merge in merges)]
    pieces += ["<|startoftext|>", "<|endoftext|>"]
    special = {"bos_token": pieces[-2], "eos_token": pieces[-1], "unk_token": pieces[-1], "pad_token": "!"}
    folder.mkdir(exist_ok=True)
    (folder / "vocab.json").write_text(json.dumps({piece: number for number, piece in enumerate(pieces)}))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *merges, ""]))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "CLIPTokenizer", "model_max_length": 16, **special})
    )

    tower = {"hidden_size": width, "intermediate_size": 2 * width, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = {**tower, "vocab_size": len(pieces), "bos_token_id": len(pieces) - 2, "eos_token_id": len(pieces) - 1}
    config, model, processor = (
        getattr(transformers, {"owlvit": "OwlViT", "owlv2": "Owlv2"}[family] + part)
        for part in ("Config", "ForObjectDetection", "ImageProcessor")
    )
    torch.manual_seed(0)
    vision = {**tower, "image_size": 32, "patch_size": 8}
    model = model(config(text_config=text, vision_config=vision, projection_dim=width))
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if "_head." in name:
                weight.zero_()  # Fresh heads are so large that every box is empty or whole.
            weight.add_((0.2 if "_head." in name else 0.1) * torch.randn_like(weight))
    model.save_pretrained(folder)
    processor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return folder


def save_resnet(folder):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 24, 32], depths=[1, 1, 1, 1], layer_type="basic"
    )
    model = transformers.ResNetModel(config)
    with torch.no_grad():
        # Gives the batch norms statistics of their own.
        for _ in range(20):
            model(torch.randn(4, 3, 1, 1).expand(4, 3, 32, 32) + torch.randn(4, 3, 32, 32))
    model.save_pretrained(folder)
    return folder


def save_bert(folder):
    letters = string.ascii_lowercase
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "-", *letters, *(f"##{letter}" for letter in letters)]
    transformers.BertTokenizer(vocab={piece: number for number, piece in enumerate(pieces)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(pieces), **sizes)).save_pretrained(folder)
    return folder
