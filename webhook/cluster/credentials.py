"""Where the API server is and who we are to it. The only module that uses the official Kubernetes client."""

import os
import ssl
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from kubernetes.aio import config
from kubernetes.aio.client import Configuration

from webhook.model.errors import InputError


@dataclass(frozen=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    # The context's own namespace, which kubectl uses where none is given.
    namespace: str
    authorization: str | None = field(repr=False)


async def load_credentials(kubeconfig: Path | None, context: str | None) -> Credentials:
    """Look where kubectl looks. Every call reads the files again, and so picks up a rotated token."""
    source = _kubeconfig_paths(kubeconfig)
    settings, namespace = Configuration(), "default"
    try:
        if source is None:
            config.load_incluster_config(client_configuration=settings, try_refresh_token=False)
        else:
            loader = await config.load_kube_config(source, context, settings, persist_config=False)
            namespace = loader.current_context["context"].get("namespace") or namespace
        files = (settings.ssl_ca_cert, settings.cert_file, settings.key_file)
        tls = _tls_context(*files, settings.verify_ssl, tuple(map(_version_of, files)))
    # The loader lets whatever a malformed file causes escape as it is.
    except Exception as error:
        what = "the pod's service account" if source is None else f"the kubeconfig {source}"
        raise InputError(f"cannot use {what}: {_without_content(error)}") from error
    if not str(settings.host).startswith(("https://", "http://")):
        raise InputError(f"cannot use the kubeconfig {source}: {settings.host!r} is not a server URL")
    token = settings.api_key.get("BearerToken")
    return Credentials(settings.host, tls, settings.tls_server_name, settings.proxy, namespace, token and token.strip())


def _kubeconfig_paths(given: Path | None) -> str | None:
    """None stands for the service account of the pod that we run in."""
    paths = str(given) if given else os.environ.get("KUBECONFIG")
    if paths:
        if not any(Path(path).expanduser().exists() for path in paths.split(os.pathsep) if path):
            raise InputError(f"the kubeconfig {paths} does not exist")
        return paths
    if (default := Path("~/.kube/config").expanduser()).exists():
        return str(default)
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return None
    raise InputError("no cluster: give --kubeconfig or set KUBECONFIG")


def _without_content(error: Exception) -> str:
    """A YAML error quotes the file, which holds secrets."""
    if (mark := getattr(error, "problem_mark", None)) is not None:
        return f"it is not valid YAML at line {mark.line + 1}"
    if isinstance(error, AttributeError | TypeError | KeyError):
        return "it does not have the form of a kubeconfig"
    return str(error)


def _version_of(path: str | None) -> int:
    return Path(path).stat().st_mtime_ns if path else 0


# Connections are pooled by context, so it is replaced only when its files change.
@lru_cache(maxsize=1)
def _tls_context(ca: str | None, cert: str | None, key: str | None, verify: bool, _: tuple[int, ...]) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=ca)
    # Python 3.13 demands key identifiers that the CAs of older clusters lack. The chain and name are still checked.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if cert:
        tls.load_cert_chain(cert, key)
    return tls
