"""Tiny models with random weights, one for each kind of architecture and tokenizer."""

import json
import string

import torch
import transformers as tf
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from improbable_book.paths import DATA_DIRECTORY

ENGLISH_TEXT = (DATA_DIRECTORY / "samples" / "english.txt").read_text(encoding="utf-8")
CORPUS = [
    ENGLISH_TEXT,
    "It isn't cheap. He said “no” twice: Hi, Hello sun-dried dog.\n\n 佢哋 搭 車 佢哋",
]
MODEL_KINDS = ["gpt2", "neox", "llama", "qwen", "wordpiece"]
EOS_TOKEN = "<|endoftext|>"
DIMENSIONS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA_DIMENSIONS = DIMENSIONS | {"intermediate_size": 64, "num_key_value_heads": 2}
# Words that are prefixes of others, by one token and by several; two spellings that WordPiece
# merges; and a word with an unknown character.
LEXICON = {"佢": "PRON", "佢哋": "PRON", "佢哋搭車": "VERB", "佢哋搭車佢": "NOUN", "搭": "VERB"}
LEXICON |= {
    "搭車": "NOUN",
    "車哋": "NOUN",
    "車佢哋": "ADJ",
    "the": "DET",
    "The": "ADJ",
    "𨋢": "NOUN",
}
CONTEXTS = ["", "佢哋", "搭車佢哋搭車 the 車"]


def _train_byte_level_bpe(special_tokens):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=500, special_tokens=special_tokens, initial_alphabet=alphabet
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def _get_vocab_and_merges(tokenizer):
    model = json.loads(tokenizer.to_str())["model"]
    return {"vocab": model["vocab"], "merges": [tuple(pair) for pair in model["merges"]]}


def _build_sentencepiece_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    reserved = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer.train_from_iterator(
        CORPUS, trainers.BpeTrainer(vocab_size=550, special_tokens=reserved)
    )
    return tf.LlamaTokenizer(**_get_vocab_and_merges(tokenizer), add_bos_token=True)


def _build_wordpiece_tokenizer(extra_characters):
    letters = sorted(set("".join([*CORPUS, extra_characters]).lower()) - set(" \n"))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    tokens += ["the", "book", "said", "##ing", "##ed"]
    return tf.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


def _build_suffix_bpe_tokenizer():
    tokenizer = Tokenizer(models.BPE(end_of_word_suffix="</w>"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    options = {"special_tokens": ["<unk>"], "end_of_word_suffix": "</w>"}
    corpus = [*CORPUS, " ".join(string.ascii_lowercase)]
    tokenizer.train_from_iterator(corpus, trainers.BpeTrainer(vocab_size=300, **options))
    return tf.OpenAIGPTTokenizer(**_get_vocab_and_merges(tokenizer))


def _build_character_tokenizer():
    """Return a tokenizer with a token for each character and the space, and no unknown token."""
    tokens = [EOS_TOKEN, *sorted(set("".join(CORPUS)))]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, []))
    tokenizer.post_processor = processors.TemplateProcessing(
        f"{EOS_TOKEN} $A", special_tokens=[(EOS_TOKEN, 0)]
    )
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=EOS_TOKEN, eos_token=EOS_TOKEN
    )


def build_model(kind, context_length=1024, seed=0, extra_characters=""):
    """Return a model of this `kind` with random weights from `seed`, and its tokenizer.

    `context_length` is its maximum number of positions. A WordPiece vocabulary also gets the
    characters in the last argument.
    """
    tokenizer = tf.GPT2Tokenizer(**_get_vocab_and_merges(_train_byte_level_bpe([EOS_TOKEN])))
    special_ids = {"bos_token_id": 0, "eos_token_id": 0}
    if kind == "gpt2":
        config = tf.GPT2Config(**DIMENSIONS, **special_ids)
    elif kind == "neox":
        tokenizer = tf.GPTNeoXTokenizer(
            **_get_vocab_and_merges(_train_byte_level_bpe([EOS_TOKEN, "<|padding|>"]))
        )
        tokenizer.add_tokens(["  ", "   "])  # as in Pythia
        config = tf.GPTNeoXConfig(**DIMENSIONS, **special_ids, intermediate_size=64)
    elif kind == "llama":
        tokenizer, config = _build_sentencepiece_tokenizer(), tf.LlamaConfig(**LLAMA_DIMENSIONS)
    elif kind == "qwen":  # as in the chat models: no BOS, and the start differs from the end
        pieces = _get_vocab_and_merges(_train_byte_level_bpe([EOS_TOKEN, "<|im_end|>"]))
        tokenizer = tf.Qwen2Tokenizer(**pieces, eos_token="<|im_end|>")
        config = tf.Qwen2Config(**LLAMA_DIMENSIONS, bos_token_id=0, eos_token_id=1)
    elif kind == "wordpiece":
        tokenizer = _build_wordpiece_tokenizer(extra_characters)
        config = tf.GPT2Config(**DIMENSIONS, bos_token_id=None, eos_token_id=None)
    elif kind == "characters":
        tokenizer, config = _build_character_tokenizer(), tf.GPT2Config(**DIMENSIONS, **special_ids)
    elif kind == "gpt":
        tokenizer, config = _build_suffix_bpe_tokenizer(), tf.OpenAIGPTConfig(**DIMENSIONS)
    elif kind == "capped":
        capping = {"final_logit_softcapping": 2.0, "attn_logit_softcapping": None}
        config = tf.Gemma2Config(
            **LLAMA_DIMENSIONS, **special_ids, **capping, head_dim=8, sliding_window=8
        )
    elif kind == "capped_attention":
        capping = {"attn_logit_softcapping": 0.1, "query_pre_attn_scalar": 1}
        config = tf.Gemma2Config(**LLAMA_DIMENSIONS, **special_ids, **capping, head_dim=8)
    elif kind == "scaled":
        config = tf.GraniteConfig(**LLAMA_DIMENSIONS, **special_ids, logits_scaling=3.0)
    elif kind == "alibi":
        config = tf.BloomConfig(**DIMENSIONS, **special_ids)
    elif kind == "recurrent":
        config = tf.MambaConfig(hidden_size=32, num_hidden_layers=2, state_size=4, **special_ids)
    if kind not in ("alibi", "recurrent"):
        config.max_position_embeddings = context_length
    padding = 7 * (kind in ("neox", "qwen"))  # as in the released models
    config.vocab_size = len(tokenizer) + padding
    config.initializer_range = 0.2  # large enough for context to matter
    torch.manual_seed(seed)
    return tf.AutoModelForCausalLM.from_config(config).eval(), tokenizer


def save_model(directory, kind, **options):
    """Save a model of this `kind`, built with `options`, to `directory`, and return that path."""
    for component in build_model(kind, **options):
        component.save_pretrained(directory)
    return directory
