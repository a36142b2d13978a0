"""Which settings apply to each array of a file."""

import math
from dataclasses import dataclass, field, replace

from nnlpzip.container.parts import ArraySource
from nnlpzip.limits import MAX_SLAB_BYTES
from nnlpzip.pipeline.patterns import matches
from nnlpzip.settings import Settings, Target
from nnlpzip.system.parallel import ONE_THREAD, Workers


@dataclass(frozen=True)
class Recipe:
    """How to code the arrays of a file."""

    settings: Settings
    overrides: tuple[tuple[str, Target], ...] = ()  # Patterns for array names; the last that matches wins.
    slab_bytes: int = MAX_SLAB_BYTES
    workers: Workers = ONE_THREAD
    path: str = ""  # Of the member, in an archive.
    matched: set[str] = field(default_factory=set)  # The patterns that have found an array so far.

    @property
    def has_budget(self) -> bool:
        """The published codec has a fixed rate, so its `bits` is no budget."""
        targets = (self.settings.target, *(target for _, target in self.overrides))
        return not self.settings.code and any(target.metric == "bits" for target in targets)

    def target_for(self, name: str) -> Target:
        """A variable answers to its own name, to that with its groups, and to those after its member's path."""
        names = {name, name.lstrip("/"), name.rpartition("/")[2], self.path, f"{self.path}/{name.lstrip('/')}"}
        target = self.settings.target
        for pattern, override in self.overrides:
            if any(matches(one, pattern) for one in names):
                self.matched.add(pattern)
                target = override
        return target

    def settings_for(self, array: ArraySource) -> Settings:
        target = self.target_for(array.spec.name) if self.overrides else self.settings.target
        error_scale = array.unit * array.slack
        if error_scale != 1 and target.metric in ("rmse", "max_error"):
            target = replace(target, value=target.value / error_scale)
        elif array.slack != 1 and target.metric in ("snr", "psnr"):
            target = replace(target, value=target.value + 20 * math.log10(array.slack))
        if target is self.settings.target:
            return self.settings
        code = self.settings.code if target.metric == "bits" else None  # The published codec has no other target.
        return replace(self.settings, target=target, code=code)
