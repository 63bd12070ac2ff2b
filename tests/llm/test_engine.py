"""The embedded model's arithmetic, on a tiny model with random weights. These need the `local` extra."""

import pytest

from sai.llm.backend import Tuning

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

WORDS = [f"w{number}" for number in range(24)]
ASKING = [{"role": "user", "content": " ".join(WORDS[:12] * 3)}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    from tokenizers import Tokenizer, models, pre_tokenizers

    folder = tmp_path_factory.mktemp("model")
    words = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)}, "w0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    template = "{% for message in messages %}{{ message.content }} {% endfor %}"
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, chat_template=template).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 192, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.LlamaConfig(vocab_size=len(WORDS), eos_token_id=None, attention_bias=True, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return str(folder)


def engine_for(folder, monkeypatch, in_integers):
    from sai.llm.local import engine, int8

    monkeypatch.setattr(int8, "_has_bfloat16", lambda: not in_integers)
    return engine.Engine(folder)


def reply(engine, messages=ASKING, stop=(), limit=60):
    pieces = []
    usage, cut = engine.generate(messages, [], Tuning(temperature=0, max_tokens=limit), stop, pieces.append)
    return "".join(pieces), usage, cut


def test_guessing_ahead_saves_steps_and_changes_no_token(folder, monkeypatch):
    engine, steps = engine_for(folder, monkeypatch, in_integers=False), []
    prompt = torch.tensor([list(range(12)) * 3])
    expected = engine._model.generate(prompt, do_sample=False, max_new_tokens=60)[0, 36:]
    engine._model.register_forward_hook(lambda *_: steps.append(1))
    text, usage, cut = reply(engine)
    assert (text.split(), usage, cut) == ([WORDS[token] for token in expected], (36, 60, 0), True)
    assert len(steps) < 45


def test_the_cache_serves_the_next_prompt_whatever_was_guessed_last(folder, monkeypatch):
    engine = engine_for(folder, monkeypatch, in_integers=False)
    whole, _, _ = reply(engine)
    start, _, cut = reply(engine, stop=[whole.split()[20]])
    assert whole.startswith(start) and not cut
    longer = [*ASKING, {"role": "assistant", "content": start}, {"role": "user", "content": "w3 w4"}]
    text, usage, _ = reply(engine, longer)
    assert (text, usage.cached_tokens >= 36) == (reply(engine_for(folder, monkeypatch, False), longer)[0], True)


@pytest.mark.skipif("fbgemm" not in torch.backends.quantized.supported_engines, reason="not an x86 processor")
def test_integers_give_nearly_the_same_scores_also_from_a_kept_or_damaged_copy(folder, monkeypatch, home):
    def scores(in_integers):
        with torch.inference_mode():
            return engine_for(folder, monkeypatch, in_integers)._model(torch.arange(24)[None]).logits

    exact, rounded = scores(False), scores(True)
    assert 0 < (exact - rounded).norm() / exact.norm() < 0.05
    kept = list(home.rglob("*.safetensors"))
    kept[0].write_bytes(b"damaged")
    assert (len(kept), torch.equal(scores(True), rounded)) == (15, True)
