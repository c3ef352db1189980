"""The members of a tar archive: V7, ustar, GNU and PAX."""

from libc.stdint cimport int8_t, uint8_t, uint64_t
from libc.string cimport memchr, memcmp
from libcpp.string cimport string

from feedline.parse._wire cimport Span, span_size


cdef enum:
    BLOCK = 512
    LONGEST_EXTENSION = 1048576  # of a long name or a PAX header
    # Where the fields of a header lie.
    SIZE_AT = 124
    CHECKSUM_AT = 148
    TYPE_AT = 156
    MAGIC_AT = 257
    PREFIX_AT = 345

cdef enum Found:
    FILE
    HARD_LINK
    SPARSE_FILE
    OTHER_MEMBER  # a folder, a symbolic link, or whatever else belongs to no sample
    ZEROS  # a block of the archive's end mark
    INCOMPLETE
    BAD_HEADER
    LONG_EXTENSION
    TOO_LARGE


cdef inline size_t text_length(const uint8_t* text, size_t most) noexcept nogil:
    cdef const uint8_t* end = <const uint8_t*>memchr(text, 0, most)
    return end - text if end else most


cdef inline bint starts_with(Span text, const char* word, size_t length) noexcept nogil:
    return span_size(text) >= length and not memcmp(text.at, word, length)


cdef inline bint read_digits(Span* text, uint8_t base, uint64_t* number) noexcept nogil:
    """Take a run of digits from the front. Returns whether the number is small enough."""
    number[0] = 0
    while text.at < text.end and <uint8_t>(text.at[0] - c"0") < base and not number[0] >> 58:
        number[0] = number[0] * base + (text.at[0] - c"0")
        text.at += 1
    return not number[0] >> 58


cdef inline bint read_number(const uint8_t* field, size_t width, uint64_t* number) noexcept nogil:
    """A header's number is octal, or binary after a first byte of 0x80."""
    cdef Span text = Span(field, field + width)
    cdef size_t i
    if field[0] == 0x80:
        number[0] = 0
        for i in range(1, width):
            if number[0] >> 50:
                return False
            number[0] = number[0] << 8 | field[i]
        return True
    while text.at < text.end and text.at[0] == c" ":
        text.at += 1
    read_digits(&text, 8, number)
    return text.at == text.end or text.at[0] in b" \0"


cdef inline Found check_header(const uint8_t* header) noexcept nogil:
    """The checksum counts its own bytes as spaces. Some old writers took the bytes as signed."""
    cdef int total = 0, signed_total = 0, own = 0, i
    cdef uint64_t stored = 0
    for i in range(BLOCK):
        total += header[i]
    if not total:
        return ZEROS
    if not read_number(header + CHECKSUM_AT, 8, &stored):
        return BAD_HEADER
    for i in range(CHECKSUM_AT, CHECKSUM_AT + 8):
        own += header[i] - c" "
    if stored == <uint64_t>(total - own):
        return FILE
    for i in range(BLOCK):
        signed_total += <int8_t>header[i]
    return FILE if stored == <uint64_t>(signed_total - own) else BAD_HEADER


cdef struct Extensions:
    Span name
    bint has_size
    uint64_t size
    bint is_sparse


cdef inline bint read_pax(Span records, Extensions* found) noexcept nogil:
    """Each record is `LENGTH key=value` and a line end."""
    cdef uint64_t length = 0
    cdef Span record
    while records.at < records.end and records.at[0]:
        record = records
        if not read_digits(&record, 10, &length) or length > span_size(records):
            return False
        records.at += length
        if records.at - record.at < 2 or record.at[0] != c" " or (records.at - 1)[0] != c"\n":
            return False
        record = Span(record.at + 1, records.at - 1)
        if starts_with(record, b"path=", 5):
            found.name = Span(record.at + 5, record.end)
        elif starts_with(record, b"size=", 5):
            record.at += 5
            found.has_size = True
            if not read_digits(&record, 10, &found.size) or record.at != record.end:
                return False
        elif starts_with(record, b"GNU.sparse.", 11):
            found.is_sparse = True
    return True


cdef inline int copy_name(const uint8_t* header, Span long_name, string* name) except -1 nogil:
    name.clear()
    if long_name.at:
        name.append(<const char*>long_name.at, span_size(long_name))
        return 0
    if header[PREFIX_AT] and not memcmp(header + MAGIC_AT, b"ustar\0", 6):
        name.append(<const char*>header + PREFIX_AT, text_length(header + PREFIX_AT, 155))
        name.push_back(c"/")
    name.append(<const char*>header, text_length(header, 100))
    return 0


cdef inline int next_member(
    Span* archive, string* name, Span* contents, uint64_t largest
) except -1 nogil:
    """Take a member from the front, with the headers that extend it, and return a `Found`.

    If it is incomplete or damaged, `archive` stays as it was.
    """
    cdef Span rest = archive[0]
    cdef Extensions extensions = Extensions(Span(NULL, NULL), False, 0, False)
    cdef const uint8_t* header
    cdef uint64_t size = 0, padded
    cdef uint8_t kind
    cdef bint extends = True
    cdef Found found
    while extends:
        if span_size(rest) < BLOCK:
            return INCOMPLETE
        header, kind, found = rest.at, rest.at[TYPE_AT], check_header(rest.at)
        if found == ZEROS and header == archive.at:
            archive.at += BLOCK
            return ZEROS
        if found != FILE or not read_number(header + SIZE_AT, 12, &size):
            return BAD_HEADER
        extends = kind in b"LKxX"
        if extends and size > LONGEST_EXTENSION:
            return LONG_EXTENSION
        if kind in b"123456":  # These have no contents, whatever their size says.
            size = 0
        elif extensions.has_size and not extends:
            size = extensions.size
        if size > largest:
            return TOO_LARGE
        padded = (size + BLOCK - 1) // BLOCK * BLOCK
        if padded > span_size(rest) - BLOCK:
            return INCOMPLETE
        contents[0] = Span(header + BLOCK, header + BLOCK + size)
        rest.at += BLOCK + padded
        if kind == c"L":
            extensions.name = Span(contents.at, contents.at + text_length(contents.at, size))
        elif kind in b"xX" and not read_pax(contents[0], &extensions):
            return BAD_HEADER
    archive[0] = rest
    copy_name(header, extensions.name, name)
    if kind == c"S" or extensions.is_sparse:
        return SPARSE_FILE
    if kind == c"1":
        return HARD_LINK
    return FILE if kind in b"07\0" else OTHER_MEMBER
