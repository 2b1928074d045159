"""Every matrix product kernel gives torch's result."""

import pytest
import torch
from transformers.pytorch_utils import Conv1D

from helpers.lm.fast import kernels


@pytest.mark.parametrize("avx512", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("rows", [1, kernels.MIN_UPCAST_ROWS, 64 * kernels.MIN_MKL_ROWS])
@pytest.mark.parametrize("bias", [False, True])
@torch.inference_mode()
def test_linear_matches_the_rounded_float64_product(monkeypatch, avx512, dtype, rows, bias):
    monkeypatch.setattr(kernels, "_HAS_AVX512", avx512)
    torch.manual_seed(0)
    layer, x = kernels.Linear(24, 40, bias, dtype=dtype), torch.randn(1, rows, 24, dtype=dtype)
    expected = x.double() @ layer.weight.double().T + (layer.bias if bias else 0)
    for packed in ({}, kernels.pack_weights(layer)):
        kernels.attach_packed_weights(packed)
        torch.testing.assert_close(layer(x), expected.to(dtype))


@pytest.mark.parametrize(("device", "is_swapped"), [("cpu", True), ("meta", False)])
def test_layers_are_swapped_only_on_cpu_and_cuda(device, is_swapped):
    model = torch.nn.Sequential(Conv1D(4, 3), torch.nn.Linear(4, 2)).to(device)
    kernels.optimise_layers(model)
    assert [type(layer) not in (Conv1D, torch.nn.Linear) for layer in model] == [is_swapped] * 2
