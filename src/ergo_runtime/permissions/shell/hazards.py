"""Commands that plainly destroy or reach out. The sandbox, not this list, is what confines."""

import os
import re

from .git import options_of, subcommand_of
from .line import Step
from .words import UNKNOWN, Match

_DESTROYS = re.compile(
    r"(?:sudo|doas|su|dd|mkfs\S*|fdisk|parted|wipefs|shred|truncate|kill|pkill|killall|reboot"
    r"|shutdown|halt|poweroff|u?mount|chown|systemctl|launchctl|crontab|dropdb) "
    r"|rm (?:.* )?(?:-[a-zA-Z]*[rR]|--r)|chmod (?:.* )?-[a-zA-Z]*R|find .* -delete "
    r"|git (?:.* )?(?:reset|clean|push|restore|checkout|rebase|rm|filter-\w+|gc|prune|drop|clear"
    r"|-[dDf]|--force\S*|--delete|--amend|--discard-changes) "
    r"|\S+ (?:publish|unpublish|destroy|delete|prune) ",
    re.DOTALL,
)
_REACHES_OUT = re.compile(
    r"(?:curl|wget|ssh|scp|sftp|rsync|nc|ncat|socat|telnet|ftp|ping|dig|nslookup|gh|glab|aws|az"
    r"|gcloud|kubectl|helm|terraform|docker|podman|apt|apt-get|dnf|yum|apk|pacman|brew|uvx|pipx"
    r"|twine|open|xdg-open) |yarn $"
    r"|(?:python\S* -m )?(?:pip[\d.]*|uv|poetry|pdm|pipenv|conda|(?:micro)?mamba|npm|pnpm|yarn|bun"
    r"|cargo|go|gem|bundle|composer|rustup)(?: pip| mod| tool| -\S+)*"
    r" (?:install|i|ci|add|get|sync|lock|update|upgrade|download|fetch|tidy|dlx|uninstall|remove) "
)
_CHANGES_ONLY_FILES = ("apply",)
_ONLY_LOOKS = ("blame", "cat-file", "diff", "for-each-ref", "grep", "log", "show", "status")


def _text(step: Step) -> str:
    return " ".join((os.path.basename(step.program), *step.arguments[1:], ""))


def destroys(step: Step) -> bool:
    text = _text(step)
    many = any(isinstance(word, Match) or UNKNOWN in word for word in step.arguments)
    return bool(_DESTROYS.match(text)) or (many and text.startswith("rm "))


def hazard_of(step: Step) -> str:
    """Why a human should see this command even where there is a sandbox."""
    text = _text(step)
    if destroys(step):
        return "may destroy something"
    if _REACHES_OUT.match(text):
        return "needs the network, or installs something"
    if text.startswith("git "):
        _, name, words = subcommand_of(step)
        if name not in (*_CHANGES_ONLY_FILES, *_ONLY_LOOKS) and not options_of(name, words):
            return "may change git's state"
    return ""
