"""Hugging Face transformers as the reference, and a small seeded model that needs no network."""

import pytest
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

SMALL_CONTEXT = 96
CORPUS = "the quick brown fox and the lazy dog met at the café, 12 times in 2024 🙂  then they left"


class Reference:
    def __init__(self, folder):
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32)

    def generate(self, prompt, **options):
        """The output of transformers, and its sequences without the prompt."""
        ids = torch.tensor([self.tokenizer.encode(prompt)])
        fixed = {"do_sample": False, "return_dict_in_generate": True, "output_scores": True}
        output = self.model.generate(ids, attention_mask=torch.ones_like(ids), **fixed, **options)
        return output, output.sequences[:, ids.shape[1] :].tolist()

    def greedy(self, prompt, **options):
        return self.generate(prompt, **options)[1][0]

    def check_beams(self, prompts, completions, width, **options):
        tokens, scores = [], []
        for prompt in prompts:
            output, padded = self.generate(
                prompt, num_beams=width, num_return_sequences=width, **options
            )
            lengths = (output.beam_indices >= 0).sum(-1)
            tokens += [row[:length] for row, length in zip(padded, lengths, strict=True)]
            scores += output.sequences_scores.tolist()
        assert [got["token_ids"] for got in completions] == tokens
        assert [got["score"] for got in completions] == pytest.approx(scores, abs=1e-3)

    @torch.no_grad()
    def logits(self, completion):
        """The row that each token of the completion was drawn from."""
        prompt, tokens = completion["prompt_ids"], completion["token_ids"]
        return self.model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]

    def check_logprobs(self, completion):
        rows = self.logits(completion).double().log_softmax(-1)

        def check(reported, expected):
            torch.testing.assert_close(torch.tensor(reported).double(), expected, rtol=0, atol=1e-3)

        check(completion["logprobs"], rows[range(len(rows)), completion["token_ids"]])
        for top, row in zip(completion["top_logprobs"], rows, strict=True):
            logprobs = [entry["logprob"] for entry in top]
            check(logprobs, row.topk(len(top)).values)
            check(logprobs, row[[entry["id"] for entry in top]])


def write_small_model(folder, dtype=torch.float32, context=SMALL_CONTEXT, **config):
    """Its sizes are no multiples of a warp, and its vocabulary has ids without a token."""
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        [CORPUS], min_frequency=1, special_tokens=["<|endoftext|>"], show_progress=False
    )
    torch.manual_seed(1)
    model = GPT2LMHeadModel(
        GPT2Config(
            vocab_size=tokenizer.get_vocab_size() + 3,
            n_positions=context,
            n_embd=120,
            n_head=3,
            n_layer=2,
            bos_token_id=0,
            eos_token_id=0,
            **config,
        )
    )
    # Fresh biases are 0 and gains 1, which would hide a forward pass that ignores them.
    for parameter in model.parameters():
        parameter.data += 0.15 * torch.randn_like(parameter)
    model.to(dtype).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
