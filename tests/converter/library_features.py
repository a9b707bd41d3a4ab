"""Run where librosa and torchaudio are. `CASES` comes before it, and signal.npy holds the samples."""

import sys
from unittest import mock

import numpy as np

# Importing librosa would compile for half a minute, and its functions run as plain Python too.
plain = dict.fromkeys(
    ("jit", "guvectorize", "vectorize"), lambda *_, **__: lambda function: function
)
sys.modules["numba"] = mock.MagicMock(**plain)
# Its compiled part is built for CUDA, and none of these transforms uses that.
sys.modules["torchaudio._extension"] = mock.MagicMock(_IS_TORCHAUDIO_EXT_AVAILABLE=False)

import librosa  # noqa: E402
import torch  # noqa: E402
from torchaudio import transforms  # noqa: E402

y = np.load("signal.npy") / 32768
names = {
    "np": np,
    "y": y,
    "x": torch.tensor(y, dtype=torch.float32),
    "librosa": librosa,
    **vars(librosa.feature),
    **vars(transforms),
}
names |= {name: getattr(librosa.feature, name) for name in ("melspectrogram", "mfcc")}
np.savez("features.npz", *(np.asarray(eval(call, names)) for call in CASES))  # noqa: F821
