"""The serving stacks that the runtime is compared with, on the same weights."""
