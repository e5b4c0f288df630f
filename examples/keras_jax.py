"""Keras 3 on JAX, with NumPy batches and no PyTorch.

KERAS_BACKEND=jax python examples/keras_jax.py CLASS_FOLDERS
"""

import sys

import keras

import pixmill as pm

data = pm.open(sys.argv[1])
loader = pm.Loader(
    data, transforms=[pm.RandomResizedCrop(32)], batch_size=4, shuffle=True, channels_last=True, output="numpy"
)


def batches():
    while True:
        x, y = loader.next_batch()
        yield x.transpose(0, 2, 3, 1), y  # with channels_last, this is contiguous (B, H, W, C) and no copy


model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(len(data.classes), "softmax")])
model.compile("sgd", "sparse_categorical_crossentropy")
history = model.fit(batches(), steps_per_epoch=len(loader), epochs=2, shuffle=False, verbose=0)
print("epochs:", len(history.history["loss"]))
