"""Graph breaks in Hugging Face models, before and after `torchlift fix --unsafe --compile --select graph`.

usage: unshare --net python benchmarks/transformers_breaks.py SITE_PACKAGES

SITE_PACKAGES holds transformers 4.52.4 and what it needs. The package is copied; the models are small and random.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

LAYERS = {"num_hidden_layers": 2, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
BOTH_SIDES = {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in {"layers": 2, "attention_heads": 2, "ffn_dim": 32}.items()
}
LONGROPE = {"type": "longrope", "short_factor": [1.0] * 8, "long_factor": [2.0] * 8}
TOKENS = {"vocab_size": 64, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
MODELS = {
    "t5": ("T5ForConditionalGeneration", {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}),
    "bart": ("BartForConditionalGeneration", {"d_model": 32, **BOTH_SIDES}),
    "whisper": (
        "WhisperForConditionalGeneration",
        {"d_model": 32, "num_mel_bins": 8, "max_source_positions": 8, "decoder_start_token_id": 0, **BOTH_SIDES},
    ),
    "biogpt": ("BioGptForCausalLM", LAYERS),
    "longformer": ("LongformerModel", {"attention_window": 8, **LAYERS}),
    "phi3": (
        "Phi3ForCausalLM",
        {"rope_scaling": LONGROPE, "max_position_embeddings": 64, "original_max_position_embeddings": 32, **LAYERS},
    ),
}
SHARED = ("modeling_rope_utils.py", "modeling_attn_mask_utils.py", "modeling_utils.py", "cache_utils.py")


def observe(family: str, saved: Path) -> None:
    """Runs in a process of its own, which imports one version of the package."""
    import torch
    import transformers

    name, settings = MODELS[family]
    kind = getattr(transformers, name)
    torch.manual_seed(0)
    model = kind(kind.config_class(**TOKENS, **settings)).eval()
    tokens = torch.randint(3, 64, (1, 14))
    inputs = {"input_features": torch.randn(1, 8, 16)} if family == "whisper" else {"input_ids": tokens}
    if family != "whisper":
        inputs["attention_mask"] = torch.ones_like(tokens)
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = tokens[:, :5]
    graphs = []
    with torch.no_grad():
        compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph.forward)(**inputs)[0]
        torch.save({"graphs": len(graphs), "eager": model(**inputs)[0], "compiled": compiled}, saved)


def measure(family: str, packages: list[Path], saved: Path) -> dict:
    import torch

    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, packages)), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-B", __file__, "--observe", family, saved]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{family} failed: {done.stderr[-2000:]}")
    return torch.load(saved)


def main(installed: Path) -> None:
    import torch

    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(installed / "transformers", Path(scratch, "transformers"))
        targets = [*(f"models/{family}/modeling_{family}.py" for family in MODELS), *SHARED]
        torchlift = [sys.executable, "-m", "torchlift"]
        subprocess.run(
            [*torchlift, "fix", "--unsafe", "--compile", "--select", "graph", *targets], cwd=copy, capture_output=True
        )
        left = subprocess.run(
            [*torchlift, "check", "--select", "graph", "--format", "json", *targets], cwd=copy, capture_output=True
        )
        print("| Model | Breaks before | Breaks after | Outputs |\n|---|---|---|---|")
        for family in MODELS:
            before = measure(family, [installed], Path(scratch, "saved.pt"))
            after = measure(family, [Path(scratch), installed], Path(scratch, "saved.pt"))
            is_equal = all(torch.equal(before["eager"], after[mode]) for mode in ("eager", "compiled"))
            print(
                f"| {family} | {before['graphs'] - 1} | {after['graphs'] - 1} | {'equal' if is_equal else 'DIFFER'} |"
            )
        for each in json.loads(left.stdout)["findings"]:
            print(f"left: {each['path']}:{each['line']}: {each['message']}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--observe"]:
        observe(sys.argv[2], Path(sys.argv[3]))
    else:
        main(Path(sys.argv[1]).resolve()) if sys.argv[1:] else sys.exit(__doc__)
