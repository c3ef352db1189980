// Stepping through the Huffman codes of a JPEG scan, without computing what they stand for.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

namespace feedline {

// Whether the bytes hold a long run of zeros, as they do where a disk or a download has lost some.
inline bool has_blank_sector(const uint8_t* data, size_t size) {
    constexpr uint8_t ZEROS[128] = {};
    for (size_t at = 0; at + sizeof ZEROS <= size; at += sizeof ZEROS) {
        if (!data[at] && !std::memcmp(data + at, ZEROS, sizeof ZEROS)) return true;
    }
    return false;
}

// The bits between two markers. Zeros follow their end.
class Bits {
  public:
    // Take the data from `at` on, and return where the marker that ends it has its number.
    const uint8_t* open(const uint8_t* at, const uint8_t* end) {
        bytes_.clear();
        while (at < end) {
            const auto* mark = static_cast<const uint8_t*>(std::memchr(at, 0xFF, end - at));
            bytes_.insert(bytes_.end(), at, mark ? mark : end);
            at = std::find_if(mark ? mark : end, end, [](uint8_t byte) { return byte != 0xFF; });
            if (at == end || *at) break;
            bytes_.push_back(0xFF);  // In the file, a zero follows it to tell it from a marker.
            at++;
        }
        size_ = bytes_.size();
        bytes_.resize(size_ + 8);
        position_ = 0;
        skip(0);
        return at;
    }

    // `count` is at most 16.
    uint32_t peek(int count) const { return window_ >> 32 >> (32 - count); }

    // `count` is at most 32. The load does not depend on it, and so need not wait for it.
    void skip(int count) {
        uint64_t word;
        std::memcpy(&word, &bytes_[std::min(position_ / 8, size_)], 8);
        window_ = __builtin_bswap64(word) << position_ % 8 << count;
        position_ += count;
    }

    void skip_many(int count) {
        position_ += count;
        skip(0);
    }

    // It is negative once more bits have been used than there are.
    int64_t left() const { return 8 * int64_t(size_) - int64_t(position_); }

    // Whether the rest of the current byte is ones, with which the last byte is to be filled.
    bool has_ones_to_byte() const { return peek(left() & 7) + 1 == 1u << (left() & 7); }

    bool has_used_blank_sector() const { return has_blank_sector(bytes_.data(), position_ / 8); }

    // Whether the last `count` bits that were used lie in bytes that are all zero.
    bool follows_zeros(uint64_t count) const {
        if (position_ < count) return false;
        const auto is_zero = [](uint8_t byte) { return byte == 0; };
        return std::all_of(&bytes_[(position_ - count) / 8], &bytes_[(position_ + 7) / 8], is_zero);
    }

    // Whether the bytes that have not been used are all the same.
    bool has_even_rest() const {
        const uint8_t *first = &bytes_[(position_ + 7) / 8], *end = &bytes_[size_];
        return std::all_of(first, end, [&](uint8_t byte) { return byte == *first; });
    }

  private:
    std::vector<uint8_t> bytes_;
    uint64_t size_ = 0, position_ = 0, window_ = 0;
};

// A symbol stands for `run` zeros, and then a coefficient whose `size` bits follow the code.
struct Symbol {
    uint8_t run, size;
    uint8_t length;  // of its code, or 0 if the bits are no code
    uint8_t bits;    // of its code and its coefficient
    bool ends_block() const { return !size && run < 15; }
};

// As many symbols of one block as the next bits show, so that one step passes them all.
struct Leap {
    uint8_t bits, coefficients;
    bool ends_block;
    bool is_possible;  // It is not if the first code is longer than those bits, or is no code.
};

class HuffmanTable {
  public:
    bool is_defined() const { return !symbols_.empty(); }

    bool reads_zeros_as_coefficient() const { return symbols_[0].size; }

    // Read 16 counts and their symbols. Return where they end, or null if they make no table.
    const uint8_t* define(const uint8_t* counts, const uint8_t* end) {
        if (end - counts < 16) return nullptr;
        symbols_.clear();
        leaps_.clear();
        std::memset(short_codes_, 0, sizeof short_codes_);
        const uint8_t* at = counts + 16;
        for (int length = 1, code = 0; length <= 16; length++, code *= 2) {
            const int count = counts[length - 1];
            if (count > end - at || code + count > 1 << length) return nullptr;
            shifts_[length] = int(symbols_.size()) - code;
            for (int i = 0; i < count; i++, code++, at++) {
                const uint8_t run = *at >> 4, size = *at & 15;
                symbols_.push_back({run, size, uint8_t(length), uint8_t(length + size)});
                if (const int spare = SHORT - length; spare >= 0) {
                    std::fill_n(&short_codes_[code << spare], 1 << spare, symbols_.back());
                }
            }
            limits_[length] = code;
        }
        return at;
    }

    // Return the symbol whose code comes next, without using its bits.
    Symbol next(const Bits& bits) const {
        if (const Symbol symbol = short_codes_[bits.peek(SHORT)]; symbol.length) return symbol;
        for (int length = SHORT + 1; length <= 16; length++) {
            const int code = bits.peek(length);
            if (code < limits_[length]) return symbols_[code + shifts_[length]];
        }
        return {};
    }

    // The leap for the `width` bits `value` is at `1 << width | value`. It is their first symbol,
    // and then the leap for the bits that this leaves.
    void prepare_leaps() {
        if (!leaps_.empty()) return;
        leaps_.resize(2 << LEAP);
        for (int width = 1; width <= LEAP; width++) {
            Leap* leap = &leaps_[1 << width];
            for (const Symbol symbol : symbols_) {
                if (symbol.length > width) break;
                const bool ends = symbol.ends_block();
                const int rest = ends ? 0 : std::max(width - symbol.bits, 0);
                const int own = ends ? 0 : symbol.run + 1;
                for (int value = 0; value < 1 << (width - symbol.length); value++) {
                    const Leap then = leaps_[(1 << rest) + (value & ((1 << rest) - 1))];
                    *leap++ = {uint8_t(symbol.bits + then.bits), uint8_t(own + then.coefficients),
                               ends || then.ends_block, true};
                }
            }
        }
    }

    Leap next_leap(const Bits& bits) const { return leaps_[(1 << LEAP) + bits.peek(LEAP)]; }

  private:
    static constexpr int SHORT = 10, LEAP = 11;
    std::vector<Symbol> symbols_;
    std::vector<Leap> leaps_;
    Symbol short_codes_[1 << SHORT];
    int limits_[17], shifts_[17];
};

// Steps over the codes of one block of 8 by 8 pixels. Each method says whether they were valid.
struct BlockCodes {
    Bits bits;
    int first, last;       // the coefficients that the scan holds
    int64_t empty_blocks;  // how many more blocks a progressive scan has said it leaves out

    bool skip_average(const HuffmanTable& table) {
        const Symbol symbol = table.next(bits);
        bits.skip(symbol.bits);
        return symbol.length && !symbol.run;
    }

    bool skip_all_details(const HuffmanTable& table) {
        for (int at = 1; at < 64; at++) {
            // A leap must not pass the last coefficient, after which the next block begins.
            Leap leap;
            while ((leap = table.next_leap(bits)).is_possible && at + leap.coefficients < 64) {
                bits.skip(leap.bits);
                if (leap.ends_block) return true;
                at += leap.coefficients;
            }
            const Symbol symbol = table.next(bits);
            bits.skip(symbol.bits);
            if (symbol.ends_block()) return symbol.length;
            if ((at += symbol.run) > 63) return !symbol.size;
        }
        return true;
    }

    // `known` has a bit for each coefficient that is not zero. A scan that `refines` has one more
    // bit for each of those, and does not count them in its runs.
    bool skip_some_details(const HuffmanTable& table, bool refines, uint64_t& known) {
        uint64_t ahead = (~0ull << first) & (~0ull >> (63 - last));
        const uint64_t refined = refines ? known : 0;
        while (ahead && !empty_blocks) {
            const Symbol symbol = table.next(bits);
            if (!symbol.length || (refines && symbol.size > 1)) return false;
            bits.skip(symbol.bits);
            if (symbol.ends_block()) {
                empty_blocks = (1 << symbol.run) + bits.peek(symbol.run);
                bits.skip(symbol.run);
                break;
            }
            uint64_t zeros = ahead & ~refined;
            for (int i = 0; i < symbol.run; i++) zeros &= zeros - 1;
            if (symbol.size && !zeros) return false;
            const uint64_t passed = zeros ^ (zeros - 1);
            if (refines) bits.skip_many(__builtin_popcountll(ahead & passed & refined));
            if (symbol.size) known |= zeros & passed;
            ahead &= ~passed;
        }
        if (empty_blocks) {
            bits.skip_many(__builtin_popcountll(ahead & refined));
            empty_blocks--;
        }
        return true;
    }
};

}  // namespace feedline
