// Telling whether the data of a JPEG file fits its header. Decoders paint over what does not.
//
// A file holds one scan or more. A scan is a series of units, each with a few blocks of pixels,
// and restart markers may divide it into intervals.
#pragma once

#include <array>

#include "huffman.h"

namespace feedline {

// These are in the order of _PROBLEMS in _damage.py.
enum Damage {
    INTACT, NO_END, TOO_SHORT, TOO_LONG, BLANK, BAD_CODE, LOST_INTERVAL, LOST_SCAN, NO_TABLES,
};

class JpegCheck {
  public:
    // Tables are kept from one call to the next. A header that makes no sense counts as intact,
    // since the decoder refuses it, and so does a file that has no Huffman codes.
    Damage of(const uint8_t* data, size_t size) {
        at_ = data, end_ = data + size, interval_ = 0;
        components_.clear();
        for (at_ = codes_.bits.open(at_, end_); end_ - at_ > 2 && *at_ != END;) {
            const int marker = *at_++;
            if (marker >= FRAME && (marker < RESTART || marker > START)) {
                const uint8_t* body = at_ + 2;
                if (word(at_) > end_ - at_) break;
                at_ += std::max(word(at_), 2);
                if (marker == SCAN) {
                    if (!read_scan_header(body)) return INTACT;
                    if (const Damage damage = check_scan()) return damage;
                    if (is_complete()) return at_ == end_ ? NO_END : INTACT;
                    continue;
                }
                if (!read_segment(marker, body)) return INTACT;
            }
            at_ = codes_.bits.open(at_, end_);  // Cameras leave bytes between segments.
        }
        return LOST_SCAN;
    }

  private:
    enum Marker {
        FRAME = 0xC0, PROGRESSIVE_FRAME = 0xC2, TABLES = 0xC4, RESTART = 0xD0, START = 0xD8,
        END = 0xD9, SCAN = 0xDA, INTERVAL = 0xDD,
    };
    static constexpr int UNSEEN = 16, FEW_BITS = 40, MANY_ZEROS = 64;

    struct Component {
        int id, across, down;  // its blocks in a unit
        std::array<int, 64> missing_bits;  // for each coefficient
        HuffmanTable *averages, *details;
        std::vector<uint64_t> known;  // for each block
    };

    static int word(const uint8_t* at) { return at[0] << 8 | at[1]; }

    // The segment reaches from `body` to `at_`.
    bool read_segment(int marker, const uint8_t* body) {
        if (marker == INTERVAL && at_ - body >= 2) interval_ = word(body);
        if (marker == TABLES) {
            while (body && at_ - body > 16) {
                body = tables_[*body >> 4 & 1][*body & 3].define(body + 1, at_);
            }
            return body;
        }
        if (marker >= RESTART) return true;
        if (marker > PROGRESSIVE_FRAME || !components_.empty()) return false;
        if (at_ - body < 6 || at_ - body < 6 + 3 * body[5]) return false;
        is_progressive_ = marker == PROGRESSIVE_FRAME;
        height_ = word(body + 1), width_ = word(body + 3), across_ = down_ = 1;
        for (const uint8_t* at = body + 6; components_.size() < body[5]; at += 3) {
            Component& each = components_.emplace_back();
            each.id = at[0], each.across = at[1] >> 4, each.down = at[1] & 15;
            each.missing_bits.fill(UNSEEN);
            if (!each.across || !each.down) return false;
            across_ = std::max(across_, each.across), down_ = std::max(down_, each.down);
        }
        return height_ && width_;
    }

    bool read_scan_header(const uint8_t* body) {
        if (at_ - body < 6 || !body[0] || at_ - body < 4 + 2 * body[0]) return false;
        scanned_.clear();
        const uint8_t* at = body + 1;
        for (; scanned_.size() < body[0]; at += 2) {
            const auto found = std::find_if(components_.begin(), components_.end(), [&](auto& c) {
                return c.id == at[0] && !std::count(scanned_.begin(), scanned_.end(), &c);
            });
            if (found == components_.end()) return false;
            found->averages = &tables_[0][at[1] >> 4 & 3], found->details = &tables_[1][at[1] & 3];
            scanned_.push_back(&*found);
        }
        // Some phones write nonsense here, where only a progressive scan needs numbers.
        codes_.first = is_progressive_ ? at[0] : 0, codes_.last = is_progressive_ ? at[1] : 63;
        missed_bits_ = is_progressive_ && at[2] >> 4 ? at[2] >> 4 : UNSEEN;
        missing_bits_ = is_progressive_ ? at[2] & 15 : 0;
        if (codes_.first > codes_.last || codes_.last > 63) return false;
        if (missing_bits_ >= missed_bits_) return false;
        return !is_progressive_ || (codes_.first ? scanned_.size() == 1 : !codes_.last);
    }

    bool is_complete() const {
        return std::all_of(components_.begin(), components_.end(), [](const Component& each) {
            return each.missing_bits == std::array<int, 64>{};
        });
    }

    Damage check_scan() {
        for (Component* each : scanned_) {
            if (codes_.first && each->missing_bits[0] == UNSEEN) return LOST_SCAN;
            for (int at = codes_.first; at <= codes_.last; at++) {
                if (each->missing_bits[at] != missed_bits_) return LOST_SCAN;
                each->missing_bits[at] = missing_bits_;
            }
            if (!codes_.first && !refines() && !each->averages->is_defined()) return NO_TABLES;
            if (codes_.last && !each->details->is_defined()) return NO_TABLES;
            if (!is_progressive_) each->details->prepare_leaps();
        }
        // In a scan of one component, each block is a unit.
        Component& only = *scanned_[0];
        const bool is_alone = scanned_.size() == 1;
        const int64_t across = (width_ * (is_alone ? only.across : 1) - 1) / (8 * across_) + 1;
        const int64_t down = (height_ * (is_alone ? only.down : 1) - 1) / (8 * down_) + 1;
        const int64_t units = across * down;
        if (codes_.first) only.known.resize(units);
        for (int64_t unit = 0, number = 0; unit < units; number++) {
            if (number && (at_ == end_ || *at_ >> 3 != RESTART >> 3)) return TOO_SHORT;
            if (number && *at_++ != RESTART + (number - 1) % 8) return LOST_INTERVAL;
            at_ = codes_.bits.open(at_, end_);
            codes_.empty_blocks = 0;
            const int64_t stop = interval_ ? std::min(unit + interval_, units) : units;
            for (; unit < stop; unit++) {
                const bool is_valid = skip_unit(unit);
                if (codes_.bits.left() < (is_valid ? 0 : 16)) return TOO_SHORT;
                if (!is_valid) return BAD_CODE;
            }
            if (has_read_lost_data()) return BLANK;
            if (const Damage damage = check_rest(unit == units ? across : 0)) return damage;
        }
        return INTACT;
    }

    // Zeros are valid codes, so those that stand for lost data are taken for pixels. But a flat
    // or regular area may be written as zeros too, so there has to be another sign.
    bool has_read_lost_data() const {
        const Bits& bits = codes_.bits;
        // A download that broke off has zeros in the place of its end marker too.
        if (at_ == end_ && bits.left() && bits.follows_zeros(1)) return true;
        if (!bits.has_used_blank_sector()) return false;
        if (is_progressive_) return codes_.first && bits.left() >= FEW_BITS;
        return std::any_of(scanned_.begin(), scanned_.end(), [](const Component* each) {
            return each->details->reads_zeros_as_coefficient();
        });
    }

    // Cameras pad their data, and some write whole rows of units too many. But other units that
    // are left over show that those before them were misread.
    Damage check_rest(int64_t units_in_row) {
        Bits& bits = codes_.bits;
        if (bits.left() < FEW_BITS || bits.has_ones_to_byte()) return INTACT;
        if (bits.has_even_rest()) return bits.follows_zeros(MANY_ZEROS) ? BLANK : INTACT;
        // No camera writes such files, and their units cannot be counted any further.
        if (is_progressive_ || components_.size() > 3) return TOO_LONG;
        for (int64_t units = 1; bits.left() > 0 && skip_unit(0); units++) {
            if (bits.left() >= 0 && bits.left() < 8 && bits.has_ones_to_byte()) {
                return units_in_row && units % units_in_row == 0 ? INTACT : TOO_LONG;
            }
        }
        return INTACT;
    }

    bool skip_unit(int64_t unit) {
        if (codes_.first) {
            Component& only = *scanned_[0];
            return codes_.skip_some_details(*only.details, refines(), only.known[unit]);
        }
        for (const Component* each : scanned_) {
            for (int left = scanned_.size() == 1 ? 1 : each->across * each->down; left; left--) {
                if (refines()) {
                    codes_.bits.skip(1);
                } else if (!codes_.skip_average(*each->averages)) {
                    return false;
                }
                if (codes_.last && !codes_.skip_all_details(*each->details)) return false;
            }
        }
        return true;
    }

    bool refines() const { return missed_bits_ != UNSEEN; }

    const uint8_t *at_, *end_;
    HuffmanTable tables_[2][4];
    std::vector<Component> components_;
    std::vector<Component*> scanned_;
    BlockCodes codes_;
    int64_t height_, width_, interval_;
    int across_, down_;                // the most blocks that a component has in a unit
    int missed_bits_, missing_bits_;  // of each coefficient, before and after the scan
    bool is_progressive_;
};

}  // namespace feedline
