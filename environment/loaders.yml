# What benchmarks/loaders.py needs beside the test group. PyPI's torchvision needs PyTorch for CUDA.
dependencies:
  - torchvision=*=cpu*
