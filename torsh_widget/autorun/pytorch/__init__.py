"""Finding the model, the optimizers, the loss and the loader of a plain PyTorch loop."""
