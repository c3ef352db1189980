"""What a server turns into its status codes."""

from feedline.schema.errors import DataError, FeedlineError, excerpt


class ClientError(DataError):
    """The payload is at fault: HTTP 400."""


class UnsupportedFormatError(FeedlineError):
    """No codec takes the content type: HTTP 415, or 406 for a response."""

    def __init__(self, content_type: object):
        super().__init__(content_type)
        self.content_type = content_type
        self.message = (
            f"Content type {excerpt(content_type)} is not supported. Use JSON, CSV, NPY or "
            "RecordIO-protobuf, or install a plugin for it under 'feedline.codecs'."
        )

    def __str__(self) -> str:
        return self.message


class CodecError(FeedlineError):
    """A plugin cannot be used. That is the server's fault: HTTP 500."""
