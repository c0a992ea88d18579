"""A convolution and its gradient, through cuDNN."""

import torch
from digests import numbers, show

torch.backends.cudnn.deterministic = True
images = torch.from_numpy(numbers(16, 32, 64, 64)).cuda().requires_grad_()
assert torch.backends.cudnn.is_acceptable(images)
result = torch.nn.functional.conv2d(images, torch.from_numpy(numbers(64, 32, 3, 3, seed=1)).cuda(), padding=1)
result.sum().backward()
show("convolution", result.detach().round().add(0.5).cpu().numpy())
show("gradient", images.grad.round().add(0.5).cpu().numpy())
