"""The hooks that make transformers, diffusers, accelerate, PEFT and timm load through headrace."""
