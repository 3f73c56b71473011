"""Finds the files that ship beside the code, without asking ROS."""

from pathlib import Path

from surgical_perception.errors import UserError

PACKAGE = "surgical_perception"


def share_path(*parts: str) -> Path:
    """The path of a shipped file, such as `share_path("config", "fastdds.xml")`."""
    code = Path(__file__).resolve().parent
    # A checkout (which editable and symlink installs resolve to), then each possible install prefix.
    for root in (code.parent, *(prefix / "share" / PACKAGE for prefix in code.parents)):
        if (root / "package.xml").is_file():
            return root.joinpath(*parts)
    raise UserError(f"no share/{PACKAGE} folder was installed above {code}; install the package again")
