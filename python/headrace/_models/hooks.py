"""The code of a model's own that `load_state_dict` runs."""

import torch

from headrace._models.naming import joined, plain, splits


def _home(function: object) -> str:
    return getattr(function, "__module__", None) or ""


def sees_values(module: torch.nn.Module) -> bool:
    """Whether the module may read or change the tensors that are loaded into it and its children."""
    # FSDP's hook only puts the sharded parameters back, as it did for state_dict().
    hooks = module._load_state_dict_pre_hooks.values()
    hooked = any(not _home(hook).startswith("torch.distributed.fsdp._fully_shard.") for hook in hooks)
    return hooked or not _home(module._load_from_state_dict).startswith("torch.nn.modules.")


def has_own_loader(model: torch.nn.Module) -> bool:
    return getattr(model.load_state_dict, "__func__", None) is not torch.nn.Module.load_state_dict


class Hooks:
    def __init__(self, model: object) -> None:
        self.exist = False
        self.extra_state: list[str] = []
        """The names that `set_extra_state` takes."""
        self._watchers: dict[str, str] = {}
        if not isinstance(model, torch.nn.Module):
            return
        for path, module in model.named_modules(remove_duplicate=False):
            if sees_values(module) or (module is model and has_own_loader(model)):
                self._watchers[plain(path)] = path
            if type(module).set_extra_state is not torch.nn.Module.set_extra_state:
                self.extra_state.append(joined(path, "_extra_state"))
            self.exist |= bool(module._load_state_dict_pre_hooks or module._load_state_dict_post_hooks)
        self.exist |= bool(self._watchers or self.extra_state)

    def seen_as(self, name: str) -> str | None:
        """The name under which a hook would see the tensor, or None if none would."""
        for prefix, rest in splits(plain(name)) if self._watchers else ():
            if prefix in self._watchers:
                return joined(self._watchers[prefix], rest)
        return None
