"""Random-weight encoders of the real classes, small enough to build in a moment."""

import io
import re
import string

import sentencepiece
import torch
import transformers as tf

from sarcasm_pipeline.data import synthetic
from sarcasm_pipeline.encoders.families import FAMILIES

CORPUS = [
    *(mood for moods in synthetic.MOODS.values() for mood in moods),
    *synthetic._SUBJECTS,
    *synthetic._SENTENCES,
    *synthetic._ENDINGS,
    " ".join(string.ascii_lowercase + string.digits + string.punctuation),
]
BODY = {"hidden_size": 96, "intermediate_size": 64, "num_hidden_layers": 3, "num_attention_heads": 2}
EYES = {**BODY, "image_size": 32, "patch_size": 4}
SQUARE = {"height": 32, "width": 32}


def text_model(folder, model_type="bert", seed=0):
    words = sorted({word for line in CORPUS for word in re.findall(r"\w+|\S", line)})
    pieces = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *words, *(f"##{c}" for c in string.ascii_lowercase)]
    tf.BertTokenizer(vocab={piece: number for number, piece in enumerate(pieces)}).save_pretrained(folder)
    body = {**BODY, "vocab_size": len(pieces), "pad_token_id": 1, "max_position_embeddings": 100}
    torch.manual_seed(seed)
    tf.AutoModel.from_config(tf.AutoConfig.for_model(model_type, **body)).save_pretrained(folder)
    return folder


def image_model(folder, model_type="resnet"):
    if model_type in ("resnet", "convnext"):
        body = {"embedding_size": 8, "hidden_sizes": [16, 24], "depths": [1, 1], "num_stages": 2}
        processor = tf.ConvNextImageProcessorPil(size={"shortest_edge": 32})
    else:
        body, processor = EYES, tf.ViTImageProcessorPil(size=SQUARE)
    torch.manual_seed(0)
    tf.AutoModel.from_config(tf.AutoConfig.for_model(model_type, **body)).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def clip(folder, seed=0, body=None, projection=40):
    tokenizer = tf.CLIPTokenizer().train_new_from_iterator(CORPUS * 3, 900, show_progress=False)
    tokenizer.save_pretrained(folder)
    tf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=SQUARE).save_pretrained(folder)
    special = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    text, vision = {**BODY, **special, "vocab_size": len(tokenizer), **(body or {})}, {**EYES, **(body or {})}
    torch.manual_seed(seed)
    tf.CLIPModel(tf.CLIPConfig(text_config=text, vision_config=vision, projection_dim=projection)).save_pretrained(
        folder
    )
    return folder


def siglip(folder):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        model_type="char",
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        minloglevel=2,
    )
    (folder / "spiece.model").write_bytes(model.getvalue())
    tokenizer = tf.SiglipTokenizer(str(folder / "spiece.model"))
    tokenizer.save_pretrained(folder)
    tf.SiglipImageProcessorPil(size=SQUARE).save_pretrained(folder)
    text = {**BODY, "vocab_size": len(tokenizer), "bos_token_id": None, "eos_token_id": 1}
    torch.manual_seed(0)
    tf.SiglipModel(tf.SiglipConfig(text_config=text, vision_config=EYES)).save_pretrained(folder)
    return folder


def model(folder, model_type):
    folder.mkdir()
    if model_type in ("clip", "siglip"):
        return {"clip": clip, "siglip": siglip}[model_type](folder)
    return (text_model if "text" in FAMILIES[model_type].towers else image_model)(folder, model_type)
