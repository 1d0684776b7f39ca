"""Keeping a model in the region that a host asked for."""

import re
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

from ..errors import InputError
from ..text import printable
from .route import Route


def route_in(
    region: str, model: str, make: Callable[[Mapping[str, str]], Route], env: Mapping[str, str]
) -> Route:
    """Raises unless the address itself shows that requests go there."""
    if not re.fullmatch(r"[a-z][a-z0-9-]{1,40}", region := region.lower()):
        raise InputError(f"'{printable(region)}' is not a region.", "Give one such as eu-west-1.")
    cause = f"{model} can't be kept in the region '{region}'."
    try:
        route = make({**env, "AWS_REGION": region, "GOOGLE_CLOUD_LOCATION": region})
    except InputError as error:
        raise InputError(cause, str(error)) from None
    account, host = route.account, route.address.host
    if route.api_name not in ("bedrock-converse-stream", "google-vertex"):
        fix = "Only Bedrock and Vertex take one. Give other servers a baseUrl in `models`."
    elif not account.region:
        fix = "An API key is served globally. Use GOOGLE_CLOUD_PROJECT and its credentials."
    elif account.region != region:
        fix = f"Its name or address is in {account.region}."
    elif account.model.rpartition("/")[2].startswith("global."):
        fix = "A global inference profile runs anywhere. Use the model's own ID."
    elif host != urlsplit(account.base_url).hostname and region not in host.split("."):
        fix = f"Its requests would go to {host}. Leave out that address, or the region."
    else:
        return route
    raise InputError(cause, fix)
