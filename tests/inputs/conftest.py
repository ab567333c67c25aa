"""Tiny random models in local folders, and pictures to give them."""

import string

import numpy as np
import pytest
import torch
from PIL import Image


def _save(folder, model_class, config, preprocessor):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model_class(config).save_pretrained(folder)
    preprocessor.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    import transformers as t

    root = tmp_path_factory.mktemp("models")
    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    patches = {**small, "image_size": 32, "patch_size": 8}
    squash = t.ViTImageProcessorPil(size={"height": 32, "width": 32})
    crop = t.ConvNextImageProcessorPil(size={"shortest_edge": 32})
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
    tokenizer = t.BertTokenizer(vocab={word: number for number, word in enumerate(words)})
    text = {**small, "vocab_size": len(words), "max_position_embeddings": 12}
    resnet = t.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])
    registers = t.Dinov2WithRegistersConfig(**patches, num_register_tokens=4)
    kin = {**text, "intermediate_size": 16, "pad_token_id": 1}
    hashed = {"attn_layers": ["lsh"], "lsh_attn_chunk_length": 2, "num_buckets": 4}
    reformer = t.ReformerConfig(**hashed, vocab_size=len(words), axial_pos_embds=False)
    xlnet = t.XLNetConfig(vocab_size=len(words), d_model=16, n_layer=1, n_head=2, d_inner=16)
    mpt = t.MptConfig(vocab_size=len(words), d_model=16, n_layers=1, n_heads=2, max_seq_len=12)
    recipes = {
        "mae": (t.ViTMAEModel, t.ViTMAEConfig(**patches), squash),
        "roberta": (t.RobertaModel, t.RobertaConfig(**kin), tokenizer),
        "mpnet": (t.MPNetModel, t.MPNetConfig(**kin), tokenizer),
        "longformer": (t.LongformerModel, t.LongformerConfig(**kin, attention_window=4), tokenizer),
        "xlnet": (t.XLNetModel, xlnet, tokenizer),
        "mpt": (t.MptModel, mpt, tokenizer),
        "reformer": (t.ReformerModel, reformer, tokenizer),
        "vit": (t.ViTForImageClassification, t.ViTConfig(**patches), squash),
        "registers": (t.Dinov2WithRegistersModel, registers, squash),
        "resnet": (t.ResNetModel, resnet, crop),
        "bert": (t.BertModel, t.BertConfig(**text), tokenizer),
    }
    return {name: _save(root / name, *recipe) for name, recipe in recipes.items()}


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Paths of 70 distinct pictures of mixed sizes: several batches and a bit."""
    folder, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    paths = np.array([str(folder / f"{number}.png") for number in range(70)], dtype=object)
    for path in paths:
        shape = (*rng.integers(20, 50, size=2), 3)
        Image.fromarray(rng.integers(256, size=shape, dtype=np.uint8)).save(path)
    return paths
