"""The one way out to the network, for models, the web tools and MCP: httpx2, with the user's proxy and certificates."""

import functools
import os
import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any, NoReturn, override
from urllib.request import getproxies, proxy_bypass

import httpx2

from sai.llm.addresses import is_loopback

AUTHORITY_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
CLIENT_VARIABLES = ("SSL_CLIENT_CERT", "SSL_CLIENT_KEY")
PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
IDLE_SECONDS = 120
"""A router may have forgotten an older connection without telling either end."""


class BadNetworkSetting(httpx2.TransportError):
    """A proxy or certificate variable cannot be used. The message names it."""


class Transport(httpx2.AsyncBaseTransport):
    """Keeps connections open, and sends each request through the proxy for its address. It serves one event loop."""

    def __init__(self) -> None:
        self._routes: dict[tuple[str | None, str], httpx2.AsyncHTTPTransport] = {}

    @override
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # A caller that has put an address in place of the name has already asked whether the name needs a proxy.
        proxy = None if request.extensions.get("direct") else proxy_for(request.url)
        route = proxy, request.url.scheme
        if route not in self._routes:
            self._routes[route] = _pool(*route)
        return await self._routes[route].handle_async_request(request)

    @override
    async def aclose(self) -> None:
        while self._routes:
            await self._routes.popitem()[1].aclose()


def client(**options: Any) -> httpx2.AsyncClient:
    """An httpx2 client on a Transport of its own. It does not read ~/.netrc, which would send passwords unasked."""
    return httpx2.AsyncClient(transport=Transport(), trust_env=False, **options)


def proxy_for(url: httpx2.URL) -> str | None:
    """The proxy that the environment or the system names for this address. This machine is never behind one."""
    if is_loopback(url.host):
        return None
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()) or _is_exempt(url.host, proxies.get("no", "")):
        return None
    # GNOME exports socks://, which curl reads as SOCKS too.
    return proxy.replace("socks://", "socks5://") if "://" in proxy else f"http://{proxy}"


def reason(error: BaseException) -> str:
    """What went wrong with a request, with the remedy where one is known."""
    causes = _causes(error)
    untrusted = next((each for each in causes if isinstance(each, ssl.SSLCertVerificationError)), None)
    if untrusted:
        return f"cannot trust its certificate: {untrusted}; set SSL_CERT_FILE to its authority"
    if any("CERTIFICATE_REQUIRED" in str(each) for each in causes):
        return "it wants a client certificate; set SSL_CLIENT_CERT, and SSL_CLIENT_KEY if the key is apart"
    if isinstance(error, httpx2.ProxyError):
        return f"the proxy refused it: {error}; check HTTPS_PROXY, ALL_PROXY and NO_PROXY"
    if any(isinstance(each, ConnectionRefusedError) for each in causes):
        return "refused"
    if isinstance(error, httpx2.TimeoutException):
        return "timed out"
    return next(filter(None, map(str, causes)), "the server closed it")


def is_about_certificates(error: BaseException) -> bool:
    """Whether one side refused the other's certificate, which no retry will change."""
    return any(isinstance(each, ssl.SSLError) and "certificate" in str(each).lower() for each in _causes(error))


def _causes(error: BaseException | None) -> list[BaseException]:
    causes: list[BaseException] = []
    while error is not None and error not in causes:
        causes.append(error)
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__ or error.__context__
    return causes


def _is_exempt(host: str, no_proxy: str) -> bool:
    """The forms of NO_PROXY that the standard library does not read: `10.0.0.0/8` and `*.example.com`."""
    for entry in map(str.strip, no_proxy.lower().split(",")):
        if entry.startswith("*.") and host.endswith(entry[1:]):
            return True
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry, strict=False):
                return True
    return False


def _pool(proxy_url: str | None, scheme: str) -> httpx2.AsyncHTTPTransport:
    # Loading the authorities takes 20 ms, and even an empty context a megabyte. A plain connection needs neither.
    context: Any = _certificates() if scheme == "https" else None
    proxy = None
    if proxy_url:
        try:
            proxy = httpx2.Proxy(proxy_url, ssl_context=_certificates() if proxy_url.startswith("https:") else None)
        except ValueError, httpx2.InvalidURL:  # Its message would quote the proxy's password.
            raise BadNetworkSetting(
                "the proxy's address is not valid; set HTTPS_PROXY or ALL_PROXY to http://HOST:PORT or socks5://HOST:PORT"
            ) from None
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=IDLE_SECONDS)
    return httpx2.AsyncHTTPTransport(verify=context, proxy=proxy, limits=limits)


def _certificates() -> ssl.SSLContext:
    return _context_for(tuple(os.environ.get(name, "") for name in (*AUTHORITY_VARIABLES, *CLIENT_VARIABLES)))


@functools.lru_cache(1)
def _context_for(values: tuple[str, ...]) -> ssl.SSLContext:
    """The system's authorities or those of SSL_CERT_FILE and SSL_CERT_DIR. The other variables add to them."""
    given = dict(zip((*AUTHORITY_VARIABLES, *CLIENT_VARIABLES), values, strict=True))
    variable, loaded = "SSL_CERT_FILE", {"", given["SSL_CERT_FILE"]}
    try:
        context = httpx2.create_ssl_context()
        _restore_the_other_default(context, given["SSL_CERT_FILE"], given["SSL_CERT_DIR"])
        for variable in AUTHORITY_VARIABLES:
            path = given[variable]
            # Node goes on without a file that is missing, so its users may never have noticed.
            if path in loaded or (variable == "NODE_EXTRA_CA_CERTS" and not os.path.exists(path)):
                continue
            loaded.add(path)
            if variable == "SSL_CERT_DIR" or os.path.isdir(path):
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(cafile=path)
        if certificate := given["SSL_CLIENT_CERT"]:
            variable = "SSL_CLIENT_CERT or SSL_CLIENT_KEY"
            context.load_cert_chain(certificate, given["SSL_CLIENT_KEY"] or None, password=_refuse_passphrase)
    except OSError as error:
        raise BadNetworkSetting(f"{variable} names no usable PEM file ({error}); correct it or unset it") from None
    return context


def _restore_the_other_default(context: ssl.SSLContext, file: str, folder: str) -> None:
    """For either variable, httpx2 leaves out both the system's file and its folder. OpenSSL leaves out only one."""
    usual = ssl.get_default_verify_paths()
    if folder and not file and usual.cafile:
        context.load_verify_locations(cafile=usual.cafile)
    if file and not folder and usual.capath:
        context.load_verify_locations(capath=usual.capath)


def _refuse_passphrase() -> NoReturn:
    """Without this, OpenSSL would ask on the terminal, in the middle of a request."""
    raise OSError("the key has a passphrase")
