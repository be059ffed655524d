name: handkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - accelerate>=1.0
  - anywidget
  - hypothesis
  - ipywidgets>=8
  - jaxtyping
  - jupyterlab>=4.2
  - mypy
  - nbval
  - numba>=0.62
  - numpy>=2.2
  - pandas
  - plotly>=6
  - pytest
  - pytorch>=2.9
  - ruff
  - safetensors
  - scipy
  - timm>=1.0
  - torchvision
  - tqdm
  - trimesh>=4.6
  - tyro
  - pip
  # handkit itself, and with it the rest of pyproject.toml: geoopt, smplx, roma and a few small tools.
  - pip:
      - -e .[dev]
