"""Checks and times the CUDA back end against PyTorch. scripts/gpu-check packs it as the package `gpu`."""
