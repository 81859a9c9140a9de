#!/usr/bin/env python3
"""Checks each link and anchor in the Markdown files, and that the README leads to every page."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page: Path) -> set[str]:
    """Those that GitHub gives the page's headings."""
    found: set[str] = set()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        words = re.sub(r"\]\(.*?\)", "", heading).lower()
        anchor = first = re.sub(r"[^\w\- ]", "", words).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{first}-{repeats}"
        found.add(anchor)
    return found


def main() -> int:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.md"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    faults, listed, count = [], set(), 0
    for name in names:
        page = ROOT / name
        for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
            if re.match(r"[a-z]+:", link):
                continue
            count += 1
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if not target.exists():
                faults.append(f"{name}: {link} leads to no file")
            elif anchor and anchor not in anchors(target):
                faults.append(f"{name}: {link} leads to no heading")
            if name == "README.md":
                listed.add(target)
    unlisted = [
        name for name in names if name.startswith("docs/") and ROOT / name not in listed
    ]
    faults += [f"README.md has no link to {name}" for name in unlisted]
    print("\n".join(faults) or f"{count} links in {len(names)} files: ok")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
