"""Copying rows together, a cache-sized tile at a time, and cutting them into cells."""

from libc.string cimport memcpy, memmove, memset

from feedline.parse._scan cimport ROW_LIMIT, QuoteState, is_blank, resolve_quotes, syntax_of
from feedline.parse.simd cimport BATCH_CELLS, PADDING, Masks, __builtin_prefetch, kernels

cdef enum:
    TILE_BYTES = 16384
    # Wide rows get a larger tile, so that a column still has several cells in it.
    FEW_ROWS = 16
    WIDE_TILE_BYTES = 524288
    PREFETCHED_BYTES = 1024


cdef class Rows:
    """Rows that lie anywhere in some buffers: row i is `buffers[which[i]][starts[i]:stops[i]]`.

    Each span starts at a row that `find_rows` found, and may run on over blank lines.

    Args:
        buffers: The texts, as bytes or uint8 arrays.
        starts: The offset of each row in its buffer.
        stops: The offset at which each row ends.
        which: The number of each row's buffer. By default all are in the first.
        limit: The most bytes that a row has, without the blank lines after it.
    """

    def __init__(
        self, buffers, const int64_t[::1] starts, const int64_t[::1] stops,
        const int64_t[::1] which=None, int64_t limit=ROW_LIMIT,
    ):
        cdef const uint8_t[::1] view
        cdef vector[const uint8_t*] bases
        cdef vector[int64_t] lengths
        cdef size_t count = starts.shape[0], i, buffer = 0
        cdef bint several = which is not None
        if stops.shape[0] != starts.shape[0] or (several and which.shape[0] != starts.shape[0]):
            raise ValueError("starts, stops and which must be equally long")
        self.views = []
        for view in buffers:
            self.views.append(view)
            bases.push_back(&view[0] if view.shape[0] else <const uint8_t*>b"")
            lengths.push_back(view.shape[0])
        self.addresses.resize(count)
        self.sizes.resize(count)
        for i in range(count):
            if several:
                buffer = which[i]
            if buffer >= bases.size() or not 0 <= starts[i] <= stops[i] <= lengths[buffer]:
                raise ValueError(f"row {i} lies outside its buffer")
            self.addresses[i] = bases[buffer] + starts[i]
            self.sizes[i] = min(stops[i] - starts[i], limit)

    def __len__(self):
        return self.sizes.size()


cdef class Tile:
    """A cursor over `Rows`. After `advance`, rows `first` to `first + count` are cut into fields.

    A row must have `width` fields, of which those past `filled_width` are blank. One that does
    not has its `problems` entry set, and empty cells.
    """

    def __init__(self, Rows rows not None, dialect, size_t width, size_t filled_width):
        if not 0 < filled_width <= width:
            raise ValueError("a row has at least one field")
        self.rows, self.syntax = rows, syntax_of(dialect)
        self.width, self.filled_width = width, filled_width
        self.doubts_quotes = dialect.doubts_quotes
        self.starts.resize(BATCH_CELLS + PADDING)
        self.ends.resize(BATCH_CELLS + PADDING)

    cdef int advance(self) except -1 nogil:
        """Move to the next rows, at most BATCH_CELLS of them. Returns whether there are any."""
        self.first += self.count
        if self.first == self.rows.sizes.size():
            self.count = 0
            return False
        cdef size_t size = self.copy_rows(), blocks = (size + 63) // 64
        cdef size_t room = blocks + blocks // 16  # The next tile may be a little larger.
        if self.masks.size() < 4 * blocks:
            self.masks.resize(4 * room)
            self.bounds.resize(64 * room + self.width + 2 * PADDING)
            self.line_ends.resize(64 * room + PADDING)
            self.marks.resize(32 * room + PADDING)
        cdef uint64_t* words = self.masks.data()
        cdef Masks masks = Masks(words, words + blocks, words + 2 * blocks)
        cdef uint64_t* strays = words + 3 * blocks
        cdef QuoteState state = QuoteState(0, 1, 0)
        # Where few fields are converted, most of the time goes here, so memory must not be idle.
        cdef size_t share = self.count // 4
        self.prefetch(share)
        self.quoted = kernels.classify(self.text, blocks, self.syntax.delimiter, masks)
        self.quoted &= self.syntax.quoting
        if self.quoted:
            resolve_quotes(masks, strays, blocks, &state)
        self.is_utf8 = self.check_utf8 and kernels.is_utf8(self.text, size)
        self.prefetch(share)

        # Field k lies between bounds[k] and bounds[k + 1].
        self.bounds[0] = <uint32_t>-1
        cdef size_t separators = kernels.many_positions(masks.separators, blocks, &self.bounds[1])
        self.line_ends[kernels.few_positions(masks.line_ends, blocks, self.line_ends.data())] = size
        self.bounds[separators + 1] = size
        self.prefetch(share)
        self.split_rows(separators)
        if self.quoted:
            if self.doubts_quotes:
                self.check_merged_lines()
            self.check_strays(kernels.few_positions(strays, blocks, self.marks.data()))
            self.undouble_quotes(kernels.few_positions(masks.quotes, blocks, self.marks.data()))
        return True

    cdef size_t copy_rows(self) except 0 nogil:
        cdef const uint8_t** addresses = &self.rows.addresses[self.first]
        cdef const uint32_t* sizes = &self.rows.sizes[self.first]
        cdef size_t most = min(self.rows.sizes.size() - self.first, <size_t>BATCH_CELLS)
        cdef size_t count = 0, size = 0, row
        while count < most and size < (WIDE_TILE_BYTES if count < FEW_ROWS else TILE_BYTES):
            size += sizes[count] + 1
            count += 1
        if self.buffer.size() < size + 3 * PADDING:
            self.buffer.resize(size + size // 4 + 3 * PADDING, c"\n")
        self.row_starts.resize(count + 1)
        self.count, self.text, size = count, self.buffer.data() + PADDING, 0
        if self.prefetched < self.first + count:
            self.prefetch(self.first + count - self.prefetched)
        cdef uint8_t* text = self.text
        cdef size_t first = 0  # of the rows that lie end to end, and so are copied in one go
        cdef const uint8_t* end
        cdef bint ends_a_line
        for row in range(count):
            self.row_starts[row] = size
            size += sizes[row]
            end = addresses[row] + sizes[row]
            ends_a_line = sizes[row] and (end - 1)[0] == c"\n"
            if ends_a_line and row + 1 < count and addresses[row + 1] == end:
                continue
            memcpy(text + self.row_starts[first], addresses[first], size - self.row_starts[first])
            text[size] = c"\n"  # a file's last row may have no line end
            size += not ends_a_line
            first = row + 1
        self.row_starts[count] = size
        memset(text + size, c"0", PADDING)
        return size

    cdef void prefetch(self, size_t rows) noexcept nogil:
        """Ask for the memory of the next rows, so that it arrives while these are converted."""
        # Rows past the next tile would leave the caches again before they are used.
        cdef size_t stop = min(self.prefetched + rows, self.first + 2 * self.count)
        stop = min(stop, self.rows.sizes.size())
        cdef size_t row, offset, size
        cdef const uint8_t* address
        for row in range(self.prefetched, stop):
            address = self.rows.addresses[row]
            offset, size = 0, min(self.rows.sizes[row], <uint32_t>PREFETCHED_BYTES)
            while offset < size:
                __builtin_prefetch(address + offset, 0, 2)
                offset += 64
            __builtin_prefetch(address + size, 0, 2)
        self.prefetched = max(self.prefetched, stop)

    cdef int split_rows(self, size_t separators) except -1 nogil:
        self.row_bounds.resize(self.count)
        self.problems.assign(self.count, NONE)
        cdef uint32_t* bounds = self.bounds.data()
        cdef const uint32_t* line_end = self.line_ends.data()
        cdef size_t width = self.width, nowhere = separators + 2, bound = 0, row, i
        cdef uint32_t start
        cdef bint complete, any_problem = False
        for row in range(self.count):
            start = self.row_starts[row]
            while bounds[bound] + 1 < start:
                bound += 1
            while line_end[0] < start:
                line_end += 1
            complete = (
                bound + width <= separators and bounds[bound + width] == line_end[0]
                and bounds[bound] + 1 == start
            )
            if complete and width != self.filled_width:
                complete = is_blank(
                    self.text + bounds[bound + self.filled_width], self.text + line_end[0],
                    self.syntax.delimiter,
                )
            if complete:
                self.row_bounds[row] = bound
                bound += width
            else:
                self.row_bounds[row], self.problems[row], any_problem = nowhere, FIELD_COUNT, True
        if any_problem:
            # Empty cells in the zeros after the text, where every kernel can safely read.
            if self.buffer.size() < self.row_starts[self.count] + width + 4 * PADDING:
                self.buffer.resize(self.row_starts[self.count] + width + 4 * PADDING)
                self.text = self.buffer.data() + PADDING
            memset(self.text + self.row_starts[self.count], c"0", width + 2)
            for i in range(width + 1):
                bounds[nowhere + i] = self.row_starts[self.count] + i
        return 0

    cdef void check_strays(self, size_t count) noexcept nogil:
        """Text after a closing quote most often means that an earlier quote was never closed."""
        cdef size_t row = 0, i
        cdef const uint8_t* byte
        for i in range(count):
            byte = self.text + self.marks[i]
            while byte[0] == c" " and byte[0] != self.syntax.delimiter:
                byte += 1
            if byte[0] != self.syntax.delimiter and byte[0] != c"\n" and byte[0] != c"\r":
                while row + 1 < self.count and self.row_starts[row + 1] <= self.marks[i]:
                    row += 1
                self.problems[row] = AFTER_QUOTE

    cdef void check_merged_lines(self) noexcept nogil:
        """Find the rows of several lines that each have as many fields as a row."""
        cdef size_t row, lines, fields
        cdef uint32_t start, end, i
        for row in range(self.count):
            if self.problems[row]:
                continue
            start, end = self.row_starts[row], self.bounds[self.row_bounds[row] + self.width]
            lines, fields = 0, 1
            for i in range(start, end + 1):
                fields += self.text[i] == self.syntax.delimiter
                if self.text[i] in b"\r\n":
                    if i > start and fields != self.width:
                        lines = 0
                        break
                    start, lines, fields = i + 1, lines + (i > start), 1
            if lines > 1:
                self.problems[row] = MERGED_LINES

    cdef void undouble_quotes(self, size_t count) noexcept nogil:
        """Close up each field that has doubled quotes, and fill the room at its end with spaces."""
        cdef uint32_t* marks = self.marks.data()
        cdef const uint32_t* bound = &self.bounds[1]
        cdef size_t i = 0, removed, size
        marks[count] = <uint32_t>-1
        while i < count:
            while bound[0] < marks[i]:
                bound += 1
            removed = 0
            while marks[i] < bound[0]:
                size = min(marks[i + 1], bound[0]) - marks[i] - 1
                memmove(self.text + marks[i] - removed, self.text + marks[i] + 1, size)
                removed += 1
                i += 1
            memset(self.text + bound[0] - removed, c" ", removed)

    cdef void by_row(
        self, const int32_t* fields, size_t columns, size_t first, size_t stop
    ) noexcept nogil:
        """Choose the cells of consecutive `fields`, row after row."""
        kernels.by_row(
            &self.bounds[fields[0]], &self.row_bounds[first], stop - first, columns,
            self.starts.data(), self.ends.data(),
        )
        self.finish(columns * (stop - first))

    cdef void by_column(self, const int32_t* fields, size_t columns) noexcept nogil:
        """Choose the cells of any `fields`, column after column."""
        cdef size_t count = self.count, first = 0, stop
        for stop in range(1, columns + 1):
            if stop == columns or fields[stop] != fields[stop - 1] + 1:
                kernels.by_column(
                    &self.bounds[fields[first]], self.row_bounds.data(), count, stop - first,
                    &self.starts[first * count], &self.ends[first * count],
                )
                first = stop
        self.finish(columns * count)

    cdef void finish(self, size_t count) noexcept nogil:
        cdef uint32_t* starts = self.starts.data()
        cdef uint32_t* ends = self.ends.data()
        cdef const uint8_t* text = self.text
        cdef uint32_t end
        cdef size_t i
        if self.quoted:
            for i in range(count):
                if text[starts[i]] == c'"':
                    starts[i] += 1
                    end = ends[i] - 1
                    while end > starts[i] and text[end] != c'"':
                        end -= 1
                    ends[i] = max(end, starts[i])
        for i in range(count, count + 8):
            starts[i], ends[i] = starts[0], ends[0]
        self.cells.text, self.cells.starts, self.cells.ends = text, starts, ends
        self.cells.count, self.cells.is_utf8 = count, self.is_utf8

    cdef bint copy_problems(self, uint8_t* of_all_rows) noexcept nogil:
        """Copy the problems of the tile's rows to their places. Returns whether there is one."""
        cdef uint8_t found = NONE
        cdef size_t row
        for row in range(self.count):
            found |= self.problems[row]
        memcpy(of_all_rows + self.first, self.problems.data(), self.count)
        return found != NONE
