// The one tag of a photo's metadata that changes its pixels: which way is up.
#pragma once

#include <cstdint>
#include <iterator>
#include <string_view>

namespace feedline {

// Collects the orientation from the APP1 segments of a JPEG file.
class Orientation {
  public:
    static constexpr int UNKNOWN = 0, UPRIGHT = 1;

    void add_segment(const uint8_t* data, size_t size) {
        const std::string_view segment(reinterpret_cast<const char*>(data), size);
        if (segment.substr(0, 6) == std::string_view("Exif\0\0", 6)) {
            if (has_exif_ || !read_tiff(segment.substr(6))) is_unusual_ = true;
            has_exif_ = true;
        } else if (segment.find("tiff:Orientation") != segment.npos) {
            has_xmp_tag_ = true;
        }
    }

    // EXIF's number from 1 to 8, or UNKNOWN where only Pillow can tell.
    int value() const {
        if (is_unusual_ || (!tag_ && has_xmp_tag_)) return UNKNOWN;
        return tag_ ? tag_ : UPRIGHT;
    }

  private:
    bool read_tiff(std::string_view tiff) {
        constexpr uint32_t TAG = 0x0112, SHORT = 3, ENTRY_BYTES = 12;
        constexpr int TYPE_BYTES[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8};
        const bool is_little = tiff.substr(0, 4) == std::string_view("II*\0", 4);
        const bool is_big = tiff.substr(0, 4) == std::string_view("MM\0*", 4);
        if (tiff.size() < 8 || !(is_little || is_big)) return false;
        const auto number = [&](uint64_t at, int bytes) {
            uint64_t value = 0;
            for (int i = 0; i < bytes; i++) {
                value = value << 8 | uint8_t(tiff[at + (is_little ? bytes - 1 - i : i)]);
            }
            return value;
        };
        const uint64_t directory = number(4, 4);
        if (directory + 2 > tiff.size()) return false;
        const uint64_t end = directory + 2 + number(directory, 2) * ENTRY_BYTES;
        if (end > tiff.size()) return false;
        for (uint64_t entry = directory + 2; entry < end; entry += ENTRY_BYTES) {
            const uint64_t type = number(entry + 2, 2), count = number(entry + 4, 4);
            const uint64_t bytes = type < std::size(TYPE_BYTES) ? count * TYPE_BYTES[type] : 0;
            if (bytes > 4 && number(entry + 8, 4) + bytes > tiff.size()) return false;
            if (number(entry, 2) != TAG) continue;
            if (type != SHORT || count != 1) return false;
            const int value = number(entry + 8, 2);
            tag_ = value >= 1 && value <= 8 ? value : UPRIGHT;
        }
        return true;
    }

    int tag_ = 0;
    bool has_exif_ = false, has_xmp_tag_ = false, is_unusual_ = false;
};

}  // namespace feedline
