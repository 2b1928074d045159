import subprocess
import sys

from improbable_book.paths import ROOT


def test_gpu_benchmark_runs_without_cuda(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [sys.executable, ROOT / "benchmarks" / "bench_gpu.py"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr[-3000:]
    assert "minicons" in process.stdout
