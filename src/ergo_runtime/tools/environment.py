"""The environment that child processes get."""

import os
import re
from collections.abc import Mapping, Sequence

# Names only, no prefixes but the locale's: a tool's prefix tends to cover its token too.
_ALLOWED = frozenset(
    """
    PATH HOME USER LOGNAME SHELL TMPDIR TMP TEMP TZ LANG LANGUAGE CI
    XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_RUNTIME_DIR
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS
    VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYENV_VERSION PYTHONPATH NVM_DIR GOPATH GOROOT
    CARGO_HOME RUSTUP_HOME JAVA_HOME LD_LIBRARY_PATH SYSTEMROOT
    """.split()  # noqa: SIM905
)

VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^{}]*))?\}", re.ASCII)
"""`${NAME}`, `${env:NAME}` or `${NAME:-default}`, in the settings of a child process."""
KEY_NAME = re.compile(
    r"key|token|secret|credential|cookie|bearer|(?<!by)pass(?!thr)|[_-]pwd|(?<![a-z])pat$"
    r"|auth(?!or(?!i[sz]ation))|sig(?:nature|(?![a-z]))",
    re.IGNORECASE,
)
"""Found in the name of a variable, header or option whose value is to be kept out of logs."""


def child_environment(env: Mapping[str, str], extra: Sequence[str]) -> dict[str, str]:
    child = {
        name: value
        for name, value in env.items()
        if name in _ALLOWED or name in extra or name.startswith("LC_")
    }
    for name in child.keys() & {"PATH", "LD_LIBRARY_PATH"}:
        # These two mean "here", where any program or library could have been written.
        folders = (folder for folder in child[name].split(os.pathsep) if folder not in ("", "."))
        if not (kept := os.pathsep.join(folders)):
            del child[name]
        else:
            child[name] = kept
    return child
