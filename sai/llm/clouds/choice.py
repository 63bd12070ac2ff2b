"""The endpoint of each provider. Only the cloud that is used gets loaded."""

from collections.abc import Mapping

from sai.llm.credentials import Key
from sai.llm.endpoint import Endpoint
from sai.llm.providers import Provider
lazy from sai.llm.clouds.bedrock import Bedrock
lazy from sai.llm.clouds.vertex import Vertex


def endpoint_for(provider: Provider, key: Key = None, headers: Mapping[str, str] | None = None) -> Endpoint:
    """The provider's endpoint. A cloud's has its own paths and signs its requests."""
    if provider.cloud == "aws":
        return Bedrock(provider, key, headers)
    if provider.cloud == "google":
        return Vertex(provider, key, headers)
    return Endpoint(provider, key, headers)
