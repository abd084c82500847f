"""Makes cmcore take the CPU's arrays for an accelerator's, so that they go a GPU's way."""

import importlib

ARRAYS = {
    "torch": ("ops", "TorchArrays"),
    "jax": ("arrays", "JaxArrays"),
    "tensorflow": ("arrays", "TensorFlowArrays"),
}


def play_accelerator(framework, monkeypatch):
    file, name = ARRAYS[framework]
    module = importlib.import_module(f"cmcore_backends.{framework}_adapter.{file}")
    arrays = getattr(module, name)
    real = arrays.place

    def place(self, x):
        found = real(self, x)
        return found._replace(residence="device") if found.residence == "host" else found

    monkeypatch.setattr(arrays, "place", place)
    if framework == "tensorflow":
        eager = module._eager_place
        monkeypatch.setattr(module, "_eager_place", lambda x: eager(x)._replace(residence="device"))
