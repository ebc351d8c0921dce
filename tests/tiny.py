"""Small randomly initialised checkpoints of the real architectures, saved as users' folders would be."""

import json
from functools import partial

import torch
import transformers as T
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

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
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
FAMILIES = CAUSAL | {
    **dict.fromkeys(["smollm3", "olmo2", "granite", "phi3", "mixtral", "ministral3"], GROUPED),
    **dict.fromkeys(["gemma2", "gemma3_text"], WINDOWED),
    **dict.fromkeys(["phi", "gpt_neox", "falcon"], LAYERS),
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4},
    "qwen3_moe": GROUPED | EXPERTS,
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


CORPUS = "A teddy bear. The cup is red. Tea. Green tea. What is it? Give a very brief answer. user model assistant"


def learnt(kind, specials, **options):
    """A tokenizer of a real class, whose merges are learnt from a few sentences."""
    core, is_bytes = Tokenizer(models.BPE()), kind is T.Qwen2Tokenizer
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False) if is_bytes else pre_tokenizers.Metaspace()
    alphabet = pre_tokenizers.ByteLevel.alphabet() if is_bytes else ["\n", *map(chr, range(33, 127))]
    fallback = [] if is_bytes else [f"<0x{n:02X}>" for n in range(256)]
    trainer = trainers.BpeTrainer(special_tokens=specials + fallback, initial_alphabet=alphabet, show_progress=False)
    core.train_from_iterator([CORPUS], trainer)
    found = json.loads(core.to_str())["model"]
    return kind(vocab=found["vocab"], merges=list(map(tuple, found["merges"])), **options)


def sentencepiece(**options):
    """Llama 2's kind, as in LLaVA-1.5, Mistral and Phi-3. It drops the space that a decoded text begins with."""
    return learnt(T.LlamaTokenizer, ["<s>", "</s>", "<unk>"], add_bos_token=True, **options)


def turns(opening, user, model, end, image, asked=None):
    """A chat template. `asked` is the opening of the model's turn before it has written anything."""
    user, model, end, image, asked = map(json.dumps, (user, model, end, image, asked or model))
    return (
        f"{opening}{{% for m in messages %}}{{{{ {user} if m.role == 'user' else {model} }}}}"
        f"{{% for c in m.content %}}{{{{ c.text or {image} }}}}{{% endfor %}}{{{{ {end} }}}}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}{{{{ {asked} }}}}{{% endif %}}"
    )


def save(folder, make, *parts):
    torch.manual_seed(0)
    for part in (make(), *parts):
        part.save_pretrained(folder)
    return str(folder)


def causal_config(family, **changes):
    return T.AutoConfig.for_model(family, **TOKENS | FAMILIES[family] | {"initializer_range": 0.2} | changes)


def causal(folder, family, make_tokenizer=byte_tokenizer, **changes):
    tokenizer = make_tokenizer()
    config = causal_config(family, **{"vocab_size": len(tokenizer)} | changes)
    return save(folder, lambda: T.AutoModelForCausalLM.from_config(config), tokenizer)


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
    if kind is T.BlipForQuestionAnswering:  # its decoder attends to the text through layers of the patches' width
        vision["hidden_size"] = text["hidden_size"]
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


def llava(folder, make_tokenizer=sentencepiece, template=None):
    tokenizer = make_tokenizer(extra_special_tokens={"image_token": "<image>"})
    processor = T.LlavaProcessor(
        T.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32),
        tokenizer,
        patch_size=4,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=template or turns("", "USER: ", "ASSISTANT: ", " ", "<image>\n", "ASSISTANT:"),
    )
    config = T.LlavaConfig(
        vision_config=T.CLIPVisionConfig(**LAYERS, image_size=32, patch_size=4),
        text_config=causal_config("llama", vocab_size=len(tokenizer)),
        image_token_index=tokenizer.image_token_id,
    )
    return save(folder, lambda: T.LlavaForConditionalGeneration(config), processor)


def yolos(folder):
    config = T.YolosConfig(**LAYERS, image_size=[64, 64], num_detection_tokens=5, num_labels=3)
    images = T.YolosImageProcessor(size={"shortest_edge": 64, "longest_edge": 96})
    return save(folder, lambda: T.YolosForObjectDetection(config), images)


def _parts(tokenizer, tokens):
    """The ids of a tokenizer's special `tokens`, and a text configuration for it."""
    ids = {name: tokenizer.convert_tokens_to_ids(token) for name, token in tokens.items()}
    own = {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id, "initializer_range": 0.2}
    return ids, TOKENS | GROUPED | own


def _gemma_parts(more=None):
    tokens = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    marks = {"sot_token": "<start_of_turn>", "eot_token": "<end_of_turn>"} | (more or {})
    specials = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>"]
    tokenizer = learnt(T.GemmaTokenizer, specials, add_bos_token=True, extra_special_tokens=tokens | marks)
    ids, text = _parts(tokenizer, tokens)
    ending = T.GenerationConfig(eos_token_id=[1, tokenizer.eot_token_id], cache_implementation="hybrid", do_sample=True)
    return tokenizer, ids, text, ending


def _gemma_template(image):
    return turns("{{ bos_token }}", "<start_of_turn>user\n", "<start_of_turn>model\n", "<end_of_turn>\n", image)


def gemma3(folder):
    tokenizer, ids, text, ending = _gemma_parts()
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
    processor = T.Gemma3Processor(images, tokenizer, _gemma_template("<start_of_image>"), image_seq_length=16)
    return save(folder, make, processor, ending)


def gemma4(folder):
    tokenizer, ids, text, ending = _gemma_parts({f"{name}_token": f"<{name}>" for name in ("audio", "boa", "eoa")})
    parts = T.Gemma4AudioFeatureExtractor(), T.Gemma4ImageProcessor(max_soft_tokens=70), tokenizer
    processor = T.Gemma4Processor(*parts, T.Gemma4VideoProcessor(), _gemma_template("<image_soft_token>"))
    sizes = dict.fromkeys(["vocab_size", "vocab_size_per_layer_input"], len(tokenizer))
    layers = {"num_hidden_layers": 4, "layer_types": WINDOWED["layer_types"] * 2, "num_kv_shared_layers": 2}
    config = T.Gemma4Config(
        text_config=text | PER_LAYER | sizes | layers | {"use_bidirectional_attention": "vision"},
        vision_config=GROUPED | {"num_hidden_layers": 1, "position_embedding_size": 64, "initializer_range": 0.2},
        **{f"{name}_id": i for name, i in ids.items()},
    )
    return save(folder, lambda: T.Gemma4ForConditionalGeneration(config), processor, ending)


def _chatml(tokens, image, thought=""):
    """Qwen's kind of tokenizer, and its template."""
    specials = ["<|endoftext|>", "<|im_end|>"]
    marks = tokens | {"turn_token": "<|im_start|>"}
    tokenizer = learnt(T.Qwen2Tokenizer, specials, eos_token="<|im_end|>", extra_special_tokens=marks)
    return tokenizer, turns("", "<|im_start|>user\n", f"<|im_start|>assistant\n{thought}", "<|im_end|>\n", image)


def _qwen_vl(folder, family, processor, videos, vision, more=None, thought=""):
    tokens = {f"{name}_token": f"<|{name}_pad|>" for name in ("image", "video")}
    tokens |= {f"{name}_token": f"<|{name}|>" for name in ("vision_start", "vision_end")}
    tokenizer, template = _chatml(tokens, "<|vision_start|><|image_pad|><|vision_end|>", thought)
    ids, text = _parts(tokenizer, tokens)
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    vision |= {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
    config = T.AutoConfig.for_model(
        family,
        text_config=text | (more or {}),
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


def qwen2_vl(folder):
    return _qwen_vl(folder, "qwen2_vl", T.Qwen2VLProcessor, T.Qwen2VLVideoProcessor, {"embed_dim": 32})


def qwen3_vl(folder, moe=""):
    vision, parts = (
        {"deepstack_visual_indexes": [0], "num_position_embeddings": 16},
        (T.Qwen3VLProcessor, T.Qwen3VLVideoProcessor),
    )
    return _qwen_vl(folder, f"qwen3_vl{moe}", *parts, vision, moe and EXPERTS)


def qwen3_5(folder, moe=""):
    vision, parts = {"num_position_embeddings": 16}, (T.Qwen3VLProcessor, T.Qwen3VLVideoProcessor)
    text = FAMILIES["qwen3_5_text"] | {"head_dim": 32} | (EXPERTS if moe else {})
    return _qwen_vl(folder, f"qwen3_5{moe}", *parts, vision, text, "<think>\n\n</think>\n\n")


def llava_next(folder):
    tokenizer = sentencepiece(extra_special_tokens=(tokens := {"image_token": "<image>"}))
    template = turns("", "[INST] ", "[/INST] ", " ", "<image>\n", "[/INST]")
    ids, text = _parts(tokenizer, tokens)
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
    tokenizer, template = _chatml(tokens, "<context_image>\n")
    ids, text = _parts(tokenizer, tokens)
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
VISION |= {"qwen2_5_vl": qwen2_5_vl, "qwen3_vl": qwen3_vl, "internvl": internvl, "qwen3_5": qwen3_5, "gemma4": gemma4}
VISION |= {
    "qwen2_vl": qwen2_vl,
    "qwen3_vl_moe": partial(qwen3_vl, moe="_moe"),
    "qwen3_5_moe": partial(qwen3_5, moe="_moe"),
}
