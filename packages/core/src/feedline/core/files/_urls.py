"""URLs as servers must get them, and as people may see them."""

import re

_SCHEME = r"[a-zA-Z][\w+.-]*://"
# The second form is a password with "/" or "?" in it. A port has only digits.
_CREDENTIALS = re.compile(rf"^({_SCHEME})(?:[^/:@\[]*:(?!\d*(?:[/?#]|$))[^@]*(?=@))?(?:[^/?]*@)?")


def split_http(url: str) -> tuple[str, str]:
    """Return the start of a chain such as "zip://a.csv::", and the HTTP address that ends it.

    Either may be empty. A "::" within the address, as in an IPv6 host, is no link of the chain.
    """
    found = re.search(r"(?:^|(?<=::))https?://", url, re.IGNORECASE)
    return (url[: found.start()], url[found.start() :]) if found else (url, "")


def redacted(url: str) -> str:
    """Return a path or URL without its user name, password and query, to be shown or stored.

    Args:
        url: A local path, which is returned as it is, a URL, or a chain of URLs.

    Example:
        >>> from feedline.core.files import redacted
        >>> redacted("zip://a.csv::https://me:password@example.com/my data.zip?signature=1234")
        'zip://a.csv::https://example.com/my data.zip'
    """
    if "://" not in url:
        return url
    chain, address = split_http(url)
    links = [_without_credentials(link) for link in chain.split("::")]
    # Outside HTTP, a "?" that begins no `key=value` belongs to a pattern.
    links = [re.sub(r"(?s)\?[^/]*=.*", "", link) if "://" in link else link for link in links]
    return "::".join(links) + re.split("[?#]", _without_credentials(address))[0]


def _without_credentials(url: str) -> str:
    return _CREDENTIALS.sub(r"\1", url)


def scrubbed(message: str, url: str = "") -> str:
    """Return another library's message without the credentials and queries of the URLs in it.

    The password of `url` is also taken out where it stands alone, as in "Invalid bucket 'a:b@c'".
    """
    for password in re.findall(r"://[^/:@]*:([^@]+)@", url):
        message = message.replace(password, "...")
    return re.sub(r"\?[\w%.-]+=\S*", "", re.sub(r"://[^/\s]*@", "://", message))


def escaped(url: str) -> str:
    """Escape only what a request cannot hold, since a signature covers the exact spelling."""
    from urllib.parse import quote

    url = re.sub(r"%(?![0-9a-fA-F]{2})", "%25", url)
    return re.sub(r'[^!-~]|["<>]', lambda found: quote(found[0], errors="surrogateescape"), url)
