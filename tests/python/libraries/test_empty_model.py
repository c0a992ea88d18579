"""The way to an empty model that load_into's error advises."""

import pytest
import torch
import transformers
from hook_support import logits, save, stock
from transformers.initialization import no_init_weights

import headrace


@pytest.mark.parametrize("tied", [False, True])
def test_a_meta_model_is_refused_with_advice_that_gives_the_right_logits(tmp_path, tied):
    config = transformers.AutoConfig.from_pretrained(save(tmp_path, tie_word_embeddings=tied))
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    with pytest.raises(headrace.HeadraceError, match=r"import no_init_weights.*tie_weights") as caught:
        headrace.load_into(model, tmp_path)
    assert "to_empty" not in str(caught.value)

    with torch.device("cpu"), no_init_weights():
        model = transformers.AutoModelForCausalLM.from_config(config)
    model.tie_weights()
    headrace.load_into(model, tmp_path)
    assert torch.equal(logits(model.eval()), logits(stock(tmp_path)))
