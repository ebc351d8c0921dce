"""Runs in LAVIS's environment: its real classes, small and random. As a script, saves weights and outputs."""

import sys

import numpy as np
import torch
from lavis.models.blip_models.blip_caption import BlipCaption
from lavis.models.blip_models.blip_image_text_matching import BlipITM
from lavis.models.img2prompt_models.img2prompt_vqa import Img2PromptVQA
from lavis.models.med import XBertEncoder, XBertLMHeadDecoder
from lavis.models.vit import VisionTransformerEncoder
from lavis.processors.blip_processors import BlipImageEvalProcessor
from PIL import Image
from transformers import AutoTokenizer, BertConfig, T5Config, T5ForConditionalGeneration


def eyes():
    encoder = VisionTransformerEncoder(img_size=384, patch_size=16, embed_dim=32, depth=1, num_heads=4, mlp_ratio=2)
    encoder.vision_width = 32
    return encoder


def text():
    shape = {"hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 12, "num_attention_heads": 12}
    return BertConfig(**shape, vocab_size=30524, encoder_width=32, add_cross_attention=True, add_type_embeddings=False)


def load(device):
    torch.manual_seed(0)
    matcher = BlipITM(eyes(), XBertEncoder(config=text(), add_pooling_layer=False), embed_dim=8)
    captioner = BlipCaption(eyes(), XBertLMHeadDecoder(config=text()), prompt="a picture of ")
    for name, parameter in [*matcher.named_parameters(), *captioner.named_parameters()]:
        parameter.data.normal_(float("norm" in name.lower() and name.endswith("weight")), 0.15)
    config = T5Config(d_model=16, d_kv=4, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0)
    writer, tokenizer = T5ForConditionalGeneration(config), AutoTokenizer.from_pretrained("google-t5/t5-small")
    writer.config.suppress_tokens = [0, 1]  # or a random T5 writes nothing
    return Img2PromptVQA(matcher, captioner, writer, tokenizer).to(device).eval(), BlipImageEvalProcessor(384)


if __name__ == "__main__":
    photo, question, out = sys.argv[1:]
    model, prepare = load("cpu")
    matcher, captioner = model.image_question_matching_model, model.image_captioning_model
    samples = model.forward_itm({"image": prepare(Image.open(photo))[None], "text_input": [question]})
    matcher.text_encoder.encoder.layer[7].crossattention.self.save_attention = False
    with torch.no_grad():
        patches = captioner.forward_encoder(samples)[:, 1 + torch.arange(0, 576, 29)]
        ids = captioner.tokenizer("a picture of a red cup", return_tensors="pt").input_ids
        ids[:, 0] = captioner.tokenizer.bos_token_id
        seen = torch.ones(1, 20, dtype=torch.long)
        logits = captioner.text_decoder(ids[:, :-1], encoder_hidden_states=patches, encoder_attention_mask=seen).logits
        found = {
            "relevance": samples["gradcams"][0],
            "logits": logits[0],
            "match": matcher.itm_rank(patches, seen, ids),
        }
    for side, part in [("matcher", matcher), ("captioner", captioner)]:
        found |= {f"{side}/{name}": value for name, value in part.state_dict().items()}
    np.savez(out, **{name: value.numpy() for name, value in found.items()})
