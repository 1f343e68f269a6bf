"""Programs that were written for PyTorch, and the change that ports them."""

import re

from support.project import ROOT

PROGRAMS = ROOT / "tests" / "porting" / "programs"
_IMPORTS = {
    r"^import torch$": "import singe as torch",
    r"^(from|import) (torch\.utils\.data|torchvision)\b": r"\1 singe.data",
    r"^(from|import) torch\b": r"\1 singe",
}


def with_our_imports(source):
    for pattern, replacement in _IMPORTS.items():
        source = re.sub(pattern, replacement, source, flags=re.MULTILINE)
    return source
