"""The built-in problem files."""

from pathlib import Path


def catalogue() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
