"""Removing credentials from URIs, and from any text that quotes them."""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

PUBLIC_PARAMETERS = {
    # S3 and GCS
    *("region", "scheme", "endpoint_override", "allow_bucket_creation", "allow_bucket_deletion"),
    *("allow_delayed_open", "smart_defaults", "tls_ca_file_path", "tls_ca_dir_path"),
    *("tls_verify_certificates", "location", "project_id", "retry_limit_seconds"),
    # Azure
    *("blob_storage_authority", "dfs_storage_authority", "enable_tls", "credential_kind"),
    *("tenant_id", "client_id"),
    # HDFS and local files
    *("user", "replication", "buffer_size", "default_block_size", "use_mmap"),
}
PUBLIC_USER_SCHEMES = {"abfs", "abfss", "gs", "gcs", "hdfs", "viewfs"}
"""In these, a user with no password names an account, a container or `anonymous`."""

URI = re.compile(r"[A-Za-z][\w+.-]*://[^\s'\"]*")
HOST = r"[\w.-]+(?::\d+)?(?:[/?]|$)"
USERINFO = re.compile(rf"(?:[^/?:]*:.*?|[^/?]*)@(?={HOST}|[^@]*$)")
"""A password may hold an unescaped `/`, `?` or `@`."""


def redact_uri(uri: str) -> str:
    """`uri` without its password, and with only the PUBLIC_PARAMETERS of its query."""
    return _split_secrets(uri)[0]


def redact_text(text: str, sources: Iterable[str] = ()) -> str:
    """Redact each URI in `text`, and mask the secrets of the URIs in `sources` anywhere else."""
    secrets = set()
    for source in sources:
        if match := URI.search(source):
            uri = source[match.start() :].rstrip("'\"")
            public_uri, values = _split_secrets(uri)
            text = text.replace(uri, public_uri)
            secrets |= {*values, *map(unquote, values), *(quote(v, safe="") for v in values)}
    text = URI.sub(lambda match: redact_uri(match[0]), text)
    for secret in sorted(secrets - {""}, key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return text


def _split_secrets(uri: str) -> tuple[str, list[str]]:
    """The public part of `uri`, and the values that were removed from it."""
    scheme, separator, location = uri.partition("://")
    if not separator:
        return uri, []
    secrets = []
    has_port = scheme in PUBLIC_USER_SCHEMES and re.match(HOST, location)
    if not has_port and (match := USERINFO.match(location)):
        userinfo = match[0].removesuffix("@")
        if ":" in userinfo or scheme not in PUBLIC_USER_SCHEMES:
            secrets.append(userinfo.split(":", 1)[-1])
            location = location[match.end() :]
    location, _, query = location.partition("?")
    parameters = []
    for parameter in query.split("&"):
        name, _, value = parameter.partition("=")
        if name in PUBLIC_PARAMETERS and not re.search(r"[@;?#=]", unquote(value)):
            parameters.append(parameter)
        else:
            secrets.append(value or name)
    query = "?" + "&".join(parameters) if parameters else ""
    return scheme + separator + location + query, secrets
