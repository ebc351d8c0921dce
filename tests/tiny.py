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
    return T.AutoConfig.for_model(family, **TOKENS | CAUSAL[family] | {"initializer_range": 0.2} | changes)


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
