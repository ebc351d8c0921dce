"""Small randomly initialised checkpoints of the real architectures, saved as users' folders would be."""

import torch
import transformers as T
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

ALTERNATING = (
    "{{ bos_token }}{% for m in messages %}{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}"
    "{{ raise_exception('roles must alternate') }}{% endif %}"
    "{{ '[INST] ' + m.content + ' [/INST]' if m.role == 'user' else m.content + eos_token }}{% endfor %}"
)
TOKENS = {"vocab_size": 258, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
LAYERS = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
GROUPED = LAYERS | {"num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 16384}
CAUSAL = {
    "mistral": GROUPED | {"sliding_window": 24},
    "gemma": GROUPED,
    "llama": GROUPED,
    "qwen2": GROUPED,
    "qwen3": GROUPED,
    "opt": {**LAYERS, "ffn_dim": 64, "word_embed_proj_dim": 16, "init_std": 0.2},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
    "gpt_neo": {
        "hidden_size": 32,
        "num_layers": 2,
        "num_heads": 4,
        "attention_types": [[["global", "local"], 1]],
        "window_size": 24,
    },
    "gptj": {"n_embd": 32, "n_layer": 2, "n_head": 4, "rotary_dim": 4},
}
WINDOWED = GROUPED | {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]}
PER_LAYER = WINDOWED | {"vocab_size_per_layer_input": 258, "hidden_size_per_layer_input": 8, "pad_token_id": 1}
LINEAR = {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 2}
FAMILIES = CAUSAL | {
    **dict.fromkeys(["smollm3", "olmo2", "granite", "phi3", "mixtral"], GROUPED),
    **dict.fromkeys(["gemma2", "gemma3_text"], WINDOWED),
    **dict.fromkeys(["phi", "gpt_neox", "falcon"], LAYERS),
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4},
    "qwen3_moe": GROUPED | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "gemma3n_text": PER_LAYER
    | {"num_kv_shared_layers": 0, "laurel_rank": 4, "activation_sparsity_pattern": [0.0, 0.0]},
    "gemma4_text": PER_LAYER,
    "qwen3_5_text": GROUPED | LINEAR | {"layer_types": ["linear_attention", "full_attention"]},
    "lfm2": GROUPED | {"layer_types": ["conv", "full_attention"]},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
}


def byte_tokenizer(**options):
    """One token a byte. It adds a start token, has no pad token, and its template insists on alternating turns."""
    vocabulary = {token: i for i, token in enumerate(["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())])}
    core = Tokenizer(models.BPE(vocabulary, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return T.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=ALTERNATING, **options
    )


def save(folder, make, *parts):
    torch.manual_seed(0)
    for part in (make(), *parts):
        part.save_pretrained(folder)
    return str(folder)


def causal_config(family, **changes):
    return T.AutoConfig.for_model(family, **TOKENS | FAMILIES[family] | {"initializer_range": 0.2} | changes)


def causal(folder, family, **changes):
    return save(folder, lambda: T.AutoModelForCausalLM.from_config(causal_config(family, **changes)), byte_tokenizer())


def t5(folder):
    config = T.T5Config(d_model=16, d_kv=4, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0)
    return save(
        folder, lambda: T.T5ForConditionalGeneration(config), T.AutoTokenizer.from_pretrained("google/flan-t5-base")
    )


def bert_tokenizer():
    return T.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")


def blip(folder, kind):
    text = {"hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 12, "num_attention_heads": 12}
    vision = LAYERS | {"num_hidden_layers": 1, "image_size": 384, "initializer_range": 0.2}
    config = T.BlipConfig(text_config=text, vision_config=vision, image_text_hidden_size=8, initializer_range=0.2)
    return save(folder, lambda: kind(config), T.BlipProcessor(T.BlipImageProcessor(), bert_tokenizer()))


def blip2(folder, instruct=False):
    images, tokenizer = T.BlipImageProcessor(size={"height": 28, "width": 28}), byte_tokenizer(pad_token="</s>")
    parts = {
        "vision_config": LAYERS | {"image_size": 28, "initializer_range": 0.2},
        "qformer_config": LAYERS,
        "text_config": causal_config("llama" if instruct else "opt", vocab_size=259, pad_token_id=1).to_dict(),
        "num_query_tokens": 4,
        "image_token_index": 258,
    }
    if instruct:
        processor = T.InstructBlipProcessor(images, tokenizer, bert_tokenizer(), num_query_tokens=4)
        return save(folder, lambda: T.InstructBlipForConditionalGeneration(T.InstructBlipConfig(**parts)), processor)
    processor = T.Blip2Processor(images, tokenizer, num_query_tokens=4)
    return save(folder, lambda: T.Blip2ForConditionalGeneration(T.Blip2Config(**parts)), processor)


def smolvlm(folder):
    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    config = T.AutoConfig.from_pretrained(name)
    config.text_config.update(GROUPED | {"initializer_range": 0.2})
    config.vision_config.update(LAYERS | {"num_hidden_layers": 1, "num_attention_heads": 1})
    return save(
        folder, lambda: T.AutoModelForImageTextToText.from_config(config), T.AutoProcessor.from_pretrained(name)
    )


def llava(folder):
    template = (
        "{% for m in messages %}USER: {% for c in m.content %}{{ c.text or '<image>\n' }}{% endfor %}{% endfor %} A:"
    )
    processor = T.LlavaProcessor(
        T.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32),
        byte_tokenizer(extra_special_tokens={"image_token": "<image>"}),
        patch_size=4,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=template,
    )
    vision = T.CLIPVisionConfig(**LAYERS, image_size=32, patch_size=4)
    config = T.LlavaConfig(
        vision_config=vision, text_config=causal_config("llama", vocab_size=259), image_token_index=258
    )
    return save(folder, lambda: T.LlavaForConditionalGeneration(config), processor)


def yolos(folder):
    config = T.YolosConfig(**LAYERS, image_size=[64, 64], num_detection_tokens=5, num_labels=3)
    images = T.YolosImageProcessor(size={"shortest_edge": 64, "longest_edge": 96})
    return save(folder, lambda: T.YolosForObjectDetection(config), images)


def _parts(tokens, template_image):
    """A tokenizer with these special tokens, a chat template, and the configuration's vocabulary size."""
    tokenizer = byte_tokenizer(extra_special_tokens=tokens)
    template = (
        "{% for m in messages %}user\n{% for c in m.content %}{{ c.text or '" + template_image + "' }}{% endfor %}"
        "{% endfor %}{{ '\nmodel\n' }}"
    )
    ids = {name: tokenizer.convert_tokens_to_ids(token) for name, token in tokens.items()}
    return tokenizer, template, ids, TOKENS | GROUPED | {"vocab_size": len(tokenizer), "initializer_range": 0.2}


def gemma3(folder):
    tokens = {"boi_token": "<boi>", "eoi_token": "<eoi>", "image_token": "<soft>"}
    tokenizer, template, ids, text = _parts(tokens, "<boi>")
    config = T.Gemma3Config(
        text_config=text | WINDOWED,
        vision_config=LAYERS | {"image_size": 32, "patch_size": 4},
        mm_tokens_per_image=16,
        **{f"{name}_index": i for name, i in ids.items()},
    )

    def make():
        model = T.Gemma3ForConditionalGeneration(config)
        torch.nn.init.normal_(model.model.multi_modal_projector.mm_input_projection_weight)  # it starts at zero
        return model

    images = T.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    return save(folder, make, T.Gemma3Processor(images, tokenizer, template, image_seq_length=16))


def _qwen_vl(folder, family, processor, videos, vision):
    tokens = {f"{name}_token": f"<|{name}|>" for name in ("image", "video", "vision_start", "vision_end")}
    tokenizer, template, ids, text = _parts(tokens, "<|vision_start|><|image|><|vision_end|>")
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    vision |= {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
    config = T.AutoConfig.for_model(
        family,
        text_config=text,
        vision_config=vision | {"patch_size": 14, "initializer_range": 0.2},
        **{f"{name}_id": i for name, i in ids.items()},
    )
    images = T.Qwen2VLImageProcessor(size={"shortest_edge": 56**2, "longest_edge": 112**2})
    parts = processor(images, tokenizer, videos(), chat_template=template)
    return save(folder, lambda: T.AutoModelForImageTextToText.from_config(config), parts)


def qwen2_5_vl(folder):
    return _qwen_vl(
        folder, "qwen2_5_vl", T.Qwen2_5_VLProcessor, T.Qwen2VLVideoProcessor, {"fullatt_block_indexes": [1]}
    )


def qwen3_vl(folder):
    vision = {"deepstack_visual_indexes": [0], "num_position_embeddings": 16}
    return _qwen_vl(folder, "qwen3_vl", T.Qwen3VLProcessor, T.Qwen3VLVideoProcessor, vision)


def llava_next(folder):
    tokenizer, template, ids, text = _parts({"image_token": "<image>"}, "<image>\n")
    grids = [[16, 32], [32, 16], [32, 32]]
    images = T.LlavaNextImageProcessor(size={"shortest_edge": 16}, crop_size=16, image_grid_pinpoints=grids)
    config = T.LlavaNextConfig(
        vision_config=T.CLIPVisionConfig(**LAYERS, image_size=16, patch_size=4),
        text_config=T.MistralConfig(**text),
        image_token_index=ids["image_token"],
        image_grid_pinpoints=grids,
    )
    processor = T.LlavaNextProcessor(images, tokenizer, 4, "default", template, num_additional_image_tokens=1)
    return save(folder, lambda: T.LlavaNextForConditionalGeneration(config), processor)


def internvl(folder):
    tokens = {f"{name}_token": f"<{name}>" for name in ("start_image", "end_image", "context_image", "video")}
    tokenizer, template, ids, text = _parts(tokens, "<context_image>\n")
    config = T.InternVLConfig(
        vision_config=LAYERS | {"image_size": 16, "patch_size": 4},
        text_config=T.Qwen2Config(**text),
        image_token_id=ids["context_image_token"],
        image_seq_length=4,
    )
    images = T.GotOcr2ImageProcessor(size={"height": 16, "width": 16}, crop_to_patches=True)
    processor = T.InternVLProcessor(images, tokenizer, T.InternVLVideoProcessor(), 4, template)
    return save(folder, lambda: T.InternVLForConditionalGeneration(config), processor)


VISION = {"idefics3": smolvlm, "llava": llava, "llava_next": llava_next, "gemma3": gemma3}
VISION |= {"qwen2_5_vl": qwen2_5_vl, "qwen3_vl": qwen3_vl, "internvl": internvl}
