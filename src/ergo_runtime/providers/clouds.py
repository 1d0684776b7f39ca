"""Azure, Vertex and Bedrock, whose addresses and credentials come from the user's account."""

import re
from collections.abc import Callable, Mapping
from functools import partial

from msgspec import Struct

from ..errors import InputError
from .endpoint import Signer

_AWS_REGION = re.compile(r"(?:bedrock:|bedrock-runtime(?:-fips)?\.)([a-z]{2}(?:-[a-z]+)+-\d+)")
_AWS_IDENTITIES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_PROFILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)


class Account(Struct, frozen=True):
    model: str
    """What the server calls the model."""
    base_url: str = ""
    lacks: str = ""
    """What to set, if there is no base URL."""
    project: str = ""
    """Its part of a request's path."""
    signer: Callable[[], Signer] | None = None
    """Stands in for a key."""
    identity: str = ""
    """The variable which shows that the signer has credentials to find."""
    region: str = ""


def account(api: str, model: str, env: Mapping[str, str], url: str, keyed: bool) -> Account:
    """`url` is any base URL that the user gave, and `keyed` says whether they have a key."""
    if api == "azure-openai-responses":
        return _azure(model, env)
    if api == "google-vertex":
        return _vertex(model.removeprefix("models/"), env, keyed)
    if api == "bedrock-converse-stream":
        return _bedrock(model, env, url, keyed)
    return Account(model.removeprefix("models/") if api == "google-generative-ai" else model)


def _azure(model: str, env: Mapping[str, str]) -> Account:
    pairs = (
        pair.partition("=") for pair in env.get("AZURE_OPENAI_DEPLOYMENT_NAME_MAP", "").split(",")
    )
    deployments = {name.strip(): deployment.strip() for name, _, deployment in pairs}
    resource = _name(env, "AZURE_OPENAI_RESOURCE_NAME")
    return Account(
        deployments.get(model) or model,
        resource and f"https://{resource}.openai.azure.com/openai/v1",
        "AZURE_OPENAI_ENDPOINT or AZURE_OPENAI_RESOURCE_NAME",
    )


def _vertex(model: str, env: Mapping[str, str], keyed: bool) -> Account:
    if keyed:  # a key belongs to one project, and is served at the global address
        return Account(model, "https://aiplatform.googleapis.com")
    variable = "GOOGLE_CLOUD_PROJECT" if env.get("GOOGLE_CLOUD_PROJECT") else "GCLOUD_PROJECT"
    project = _name(env, variable, pattern=r"[\w.:-]+")
    if not project:
        return Account(model, lacks="GOOGLE_CLOUD_PROJECT or GOOGLE_CLOUD_API_KEY")
    location = _name(env, "GOOGLE_CLOUD_LOCATION").lower() or "global"
    wide = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    return Account(
        model,
        f"https://{wide.get(location, f'{location}-aiplatform')}.googleapis.com",
        project=f"/projects/{project}/locations/{location}",
        signer=partial(_google_signer, env),
        identity=variable,
        region=location,
    )


def _bedrock(model: str, env: Mapping[str, str], url: str, keyed: bool) -> Account:
    named = _AWS_REGION.search(f"{url} {model}")
    region = named[1] if named else _name(env, "AWS_REGION", "AWS_DEFAULT_REGION").lower()
    if not (region or url or keyed):  # a guess could send the data to another continent
        return Account(model, lacks="AWS_REGION, with AWS credentials or AWS_BEARER_TOKEN_BEDROCK")
    region = region or "us-east-1"
    return Account(
        model,
        f"https://bedrock-runtime.{region}.amazonaws.com",
        signer=partial(_aws_signer, env, region),
        identity=next((name for name in _AWS_IDENTITIES if env.get(name)), ""),
        region=region,
    )


def _google_signer(env: Mapping[str, str]) -> Signer:
    from .credentials import google_signer

    return google_signer(env)


def _aws_signer(env: Mapping[str, str], region: str) -> Signer:
    from .credentials import aws_signer

    return aws_signer(env, region)


def _name(env: Mapping[str, str], *variables: str, pattern: str = r"[\w-]+") -> str:
    """The first that is set. It becomes part of an address, so it must be only a name."""
    for variable in variables:
        if value := env.get(variable, "").strip():
            if not re.fullmatch(pattern, value, re.ASCII):
                raise InputError(f"{variable} is not a name.", "Use letters, digits and hyphens.")
            return value
    return ""
