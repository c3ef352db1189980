// Headers and regions of JPEG files, through libjpeg-turbo.
//
// Every function answers false for a file that is unusual or damaged, and for all files in a
// build without the library. Pillow then decodes the file, or says what is wrong with it.
#pragma once

#include "exif.h"
#include "jpeg_check.h"
#include "pixels.h"

namespace feedline {

struct JpegHeader {
    int64_t height, width;
    int channels, orientation, colour_stretch;
};

}  // namespace feedline

#ifdef FEEDLINE_TURBO

#include <csetjmp>
#include <cstdio>

#include <jpeglib.h>

namespace feedline {

constexpr int TURBO_VERSION = LIBJPEG_TURBO_VERSION_NUMBER;

// One use of the library on one file. Errors arrive by longjmp, so the methods that call setjmp
// hold no object with a destructor.
class Jpeg {
  public:
    Jpeg(const uint8_t* data, size_t size) : data_(data), size_(size) {
        info_.err = jpeg_std_error(&errors_);
        info_.client_data = &escape_;
        errors_.error_exit = give_up;
        errors_.emit_message = [](j_common_ptr info, int level) {
            if (level < 0) give_up(info);  // A warning means that the data is damaged.
        };
    }
    Jpeg(const Jpeg&) = delete;
    ~Jpeg() { jpeg_destroy_decompress(&info_); }

    bool read_header(JpegHeader& header) {
        if (setjmp(escape_)) return false;
        open();
        jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
        jpeg_read_header(&info_, TRUE);
        const auto [least, most] = std::minmax(info_.max_h_samp_factor, info_.max_v_samp_factor);
        header = {info_.image_height, info_.image_width, info_.num_components, orientation(),
                  most / least};
        const bool is_usual = header.channels == 1 || header.channels == 3;
        return is_usual && info_.data_precision == 8 && !info_.arith_code;
    }

    // Decode at least `rows` and `columns` of the image as it is at 1 / `reduction` of its size.
    bool read_region(Span rows, Span columns, int reduction, int channels, Buffer<uint8_t>& buffer,
                     View& view) {
        if (setjmp(escape_)) return false;
        start(reduction, channels);
        const int64_t left = crop(columns), row_bytes = int64_t(info_.output_width) * channels;
        uint8_t* pixels = buffer.reserve(rows.size() * row_bytes);
        if (rows.start) jpeg_skip_scanlines(&info_, rows.start);
        view = {pixels, row_bytes, rows.start, left};
        return read_rows(pixels, rows.stop, row_bytes) && is_intact();
    }

    bool read_whole(int channels, uint8_t* pixels) {
        if (setjmp(escape_)) return false;
        start(1, channels);
        return read_rows(pixels, info_.output_height, int64_t(info_.output_width) * channels) &&
               is_intact();
    }

  private:
    [[noreturn]] static void give_up(j_common_ptr info) {
        std::longjmp(*static_cast<std::jmp_buf*>(info->client_data), 1);
    }

    void open() {
        jpeg_create_decompress(&info_);
        jpeg_mem_src(&info_, data_, size_);
    }

    void start(int reduction, int channels) {
        open();
        jpeg_read_header(&info_, TRUE);
        has_zeros_ = has_blank_sector(info_.src->next_input_byte, info_.src->bytes_in_buffer);
        info_.out_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_EXT_RGB;
        info_.scale_num = 1;
        info_.scale_denom = reduction;
        jpeg_start_decompress(&info_);
    }

    // Return the first column that will be decoded, which is at the edge of a block.
    int64_t crop(Span columns) {
        // Before 3.0, the library crops wrongly where colour is subsampled by more than two.
        if (info_.max_h_samp_factor > 2 || info_.max_v_samp_factor > 2) return 0;
        // Subsampled colour is interpolated from its neighbours.
        const int64_t margin = info_.max_h_samp_factor > 1 ? 6 : 0;
        JDIMENSION left = std::max<int64_t>(columns.start - margin, 0);
        JDIMENSION width = std::min<int64_t>(columns.stop + margin, info_.output_width) - left;
        if (width >= 4) jpeg_crop_scanline(&info_, &left, &width);
        return width >= 4 ? left : 0;
    }

    bool read_rows(uint8_t* row, int64_t stop, int64_t row_bytes) {
        while (info_.output_scanline < stop) {
            JSAMPROW rows[16];
            const int count = std::min<int64_t>(stop - info_.output_scanline, 16);
            for (int i = 0; i < count; i++) rows[i] = row + i * row_bytes;
            const int done = jpeg_read_scanlines(&info_, rows, count);
            if (!done) return false;
            row += done * row_bytes;
        }
        return true;
    }

    // Damage within a region may show only where the data ends. But the library also warns of
    // the padding that cameras leave there.
    bool is_intact() {
        return (!has_zeros_ && ends_cleanly()) || JpegCheck().of(data_, size_) == INTACT;
    }

    bool ends_cleanly() {
        if (setjmp(escape_)) return false;
        for (int number = 0; number < info_.num_components; number++) {
            if (!info_.comp_info[number].quant_table) return false;  // No scan has held it.
            const int* missing_bits = info_.progressive_mode ? info_.coef_bits[number] : nullptr;
            if (missing_bits && std::count(missing_bits, missing_bits + 64, 0) < 64) return false;
        }
        if (jpeg_has_multiple_scans(&info_)) return true;  // They have all been read.
        if (const JDIMENSION left = info_.output_height - info_.output_scanline) {
            // Asked to skip the last row too, the library would not look at the data.
            if (left > 1) jpeg_skip_scanlines(&info_, left - 1);
            const auto common = reinterpret_cast<j_common_ptr>(&info_);
            const JDIMENSION bytes = info_.output_width * info_.output_components;
            jpeg_read_scanlines(&info_, info_.mem->alloc_sarray(common, JPOOL_IMAGE, bytes, 1), 1);
        }
        return jpeg_finish_decompress(&info_);
    }

    int orientation() const {
        Orientation found;
        for (auto marker = info_.marker_list; marker; marker = marker->next) {
            found.add_segment(marker->data, marker->data_length);
        }
        return found.value();
    }

    const uint8_t* data_;
    size_t size_;
    bool has_zeros_ = false;
    jpeg_decompress_struct info_ = {};
    jpeg_error_mgr errors_;
    std::jmp_buf escape_;
};

}  // namespace feedline

#else

namespace feedline {

constexpr int TURBO_VERSION = 0;

struct Jpeg {
    Jpeg(const uint8_t*, size_t) {}
    bool read_header(JpegHeader&) { return false; }
    bool read_region(Span, Span, int, int, Buffer<uint8_t>&, View&) { return false; }
    bool read_whole(int, uint8_t*) { return false; }
};

}  // namespace feedline

#endif

namespace feedline {

inline bool read_jpeg_header(const uint8_t* data, size_t size, JpegHeader& header) {
    return Jpeg(data, size).read_header(header);
}

inline bool read_whole_jpeg(const uint8_t* data, size_t size, int channels, uint8_t* pixels) {
    return Jpeg(data, size).read_whole(channels, pixels);
}

}  // namespace feedline
