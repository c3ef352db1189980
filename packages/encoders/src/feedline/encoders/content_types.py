"""The names of media types."""

JSON = "application/json"
CSV = "text/csv"
NPY = "application/x-npy"
RECORDIO_PROTOBUF = "application/x-recordio-protobuf"
OCTET_STREAM = "application/octet-stream"
ANY = "*/*"
UTF8_TYPES = [JSON, CSV]
