#include "format/codec.h"

#include <arrow/util/compression.h>

#include "base/fail.h"
#include "support/compressed.h"
#include "support/fenced_bytes.h"
#include "support/files.h"

namespace pqfeed::codec_test {

constexpr std::array<std::pair<Codec, arrow::Compression::type>, 7> kWritten = {{
    {Codec::kSnappy, arrow::Compression::SNAPPY},
    {Codec::kGzip, arrow::Compression::GZIP},
    {Codec::kBrotli, arrow::Compression::BROTLI},
    {Codec::kZstd, arrow::Compression::ZSTD},
    {Codec::kLz4Raw, arrow::Compression::LZ4},
    {Codec::kLz4Hadoop, arrow::Compression::LZ4_HADOOP},
    {Codec::kLz4Hadoop, arrow::Compression::LZ4},
}};

std::string Decompressed(Codec codec, const std::string& stored, size_t size) {
  const FencedBytes input(stored);
  CheckUncompressedSize(codec, input.span(), size);
  const FencedBytes out(size);
  Decompress(codec, input.span(), out.span());
  return out.str();
}

std::optional<std::string> Start(Codec codec, const std::string& stored, size_t size) {
  const FencedBytes out(size);
  return DecompressStart(codec, FencedBytes(stored).span(), out.span()) ? std::optional(out.str())
                                                                        : std::nullopt;
}

std::string RepetitiveText(size_t size) {
  std::string text;
  for (std::mt19937 random(1); text.size() < size;) {
    text += RandomBytes(1 + random() % 90, 1 + random() % 2000);
  }
  return text.substr(0, size);
}

TEST(Codecs, ReadWhatArrowWritesAndNothingElse) {
  for (const size_t size : {1, 300, 300'000}) {
    const std::string text = RepetitiveText(size);
    for (const auto& [codec, written] : kWritten) {
      SCOPED_TRACE(Cat(Name(codec), ", ", size));
      const std::string stored = Compressed(written, text);
      EXPECT_EQ(Decompressed(codec, stored, size), text);
      EXPECT_ERROR(Decompressed(codec, stored, size + 1), kCorrupt, "header says");
      EXPECT_ERROR(Decompressed(codec, stored.substr(0, stored.size() - 1), size), kCorrupt,
                   "damaged");
      if (size > 1) {
        EXPECT_ERROR(Decompressed(codec, stored, size - 1), kCorrupt, "header says");
      }
      EXPECT_EQ(Start(codec, stored, size), text);
      EXPECT_EQ(Start(codec, stored, size / 3), text.substr(0, size / 3));
      EXPECT_EQ(Start(codec, stored.substr(0, stored.size() / 2), size), std::nullopt);
      if (size > 300) {
        EXPECT_EQ(Start(codec, stored.substr(0, stored.size() * 3 / 4), 999), text.substr(0, 999));
      }
    }
  }
}

TEST(Codecs, JoinedStreamsAreOne) {
  const std::string text = RepetitiveText(5000);
  for (const auto& [codec, written] : {kWritten[1], kWritten[3], kWritten[5]}) {
    const std::string stored =
        Compressed(written, text.substr(0, 2000)) + Compressed(written, text.substr(2000));
    EXPECT_EQ(Decompressed(codec, stored, text.size()), text) << Name(codec);
    EXPECT_EQ(Start(codec, stored, 3000), text.substr(0, 3000)) << Name(codec);
  }
}

TEST(Codecs, GzipMayHaveZlibsFraming) {
  arrow::util::GZipCodecOptions options;
  options.gzip_format = arrow::util::GZipFormat::ZLIB;
  const std::string stored = Compressed(arrow::Compression::GZIP, "abcdef", options);
  EXPECT_EQ(Decompressed(Codec::kGzip, stored, 6), "abcdef");
  EXPECT_EQ(Start(Codec::kGzip, stored, 2), "ab");
}

TEST(Codecs, AFalseSizeIsSeenBeforeItIsAllocated) {
  for (const auto& [codec, written] : kWritten) {
    const FencedBytes stored(Compressed(written, RandomBytes(100'000)));
    if (codec != Codec::kBrotli) {
      EXPECT_ERROR(CheckUncompressedSize(codec, stored.span(), INT32_MAX), kCorrupt, "2147483647");
    }
  }
  EXPECT_ERROR(Decompressed(Codec::kLzo, "x", 1), kUnsupported, "lzo");
}

TEST(Codecs, ChecksumIsGzips) { EXPECT_EQ(Crc32(FencedBytes("123456789").span()), 0xcbf43926); }

}  // namespace pqfeed::codec_test
