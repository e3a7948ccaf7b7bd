"""The files that ship with the package."""

from pathlib import Path


def bundled_folder(name: str) -> Path:
    """One of the folders that ship with the package, from the wheel or from a checkout."""
    package = Path(__file__).parents[1]
    return (package / "_bundled" if (package / "_bundled").is_dir() else package.parent) / name
