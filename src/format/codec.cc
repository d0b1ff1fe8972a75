#include "format/codec.h"

#include <brotli/decode.h>
#include <libdeflate.h>
#include <lz4.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <memory>
#include <utility>

#include "base/fail.h"
#include "format/kernels.h"
#include "format/snappy_stream.h"

namespace pqfeed {
namespace {

using Output = std::span<std::byte>;

struct CodecFacts {
  std::string_view name;
  /// The most bytes that one stored byte can yield; 0 where there is no useful bound.
  uint64_t greatest_ratio;
};

/// In the order of Codec.
constexpr std::array<CodecFacts, 8> kCodecs = {{
    {"none", 1},
    {"snappy", 32},
    {"gzip", 1040},
    {"lzo", 0},
    {"brotli", 0},
    {"lz4_hadoop", 256},
    {"zstd", 44'000},
    {"lz4_raw", 256},
}};

CodecFacts FactsOf(Codec codec) {
  const auto index = static_cast<size_t>(codec);
  return index < kCodecs.size() ? kCodecs[index] : CodecFacts{"unknown", 0};
}

const char* Chars(Bytes bytes) { return reinterpret_cast<const char*>(bytes.data()); }
char* Chars(Output bytes) { return reinterpret_cast<char*>(bytes.data()); }
int IntSize(Bytes bytes) { return static_cast<int>(std::min<size_t>(bytes.size(), INT_MAX)); }

template <typename Context, typename Result>
auto OwnContext(Context* context, Result (*free)(Context*)) {
  if (context == nullptr) {
    Fail(ErrorKind::kMemory, "there is no memory for a decompressor");
  }
  return std::unique_ptr<Context, Result (*)(Context*)>(context, free);
}

[[noreturn]] void FailDamaged(Codec codec) {
  Corrupt("the page's ", Name(codec),
          " data is damaged, or does not decompress to the size that its header says");
}

[[noreturn]] void FailUnsupportedCodec(Codec codec) {
  Fail(ErrorKind::kUnsupported, "the ", Name(codec), " codec is not supported");
}

void CheckYield(uint64_t yield, uint64_t claimed) {
  if (yield != claimed) {
    Corrupt("the page decompresses to ", yield, " bytes, but its header says ", claimed);
  }
}

void CheckSnappyYield(Bytes stored, uint64_t claimed) {
  const std::optional<uint32_t> yield = TakeSnappyYield(stored);
  if (!yield) {
    FailDamaged(Codec::kSnappy);
  }
  CheckYield(*yield, claimed);
}

bool StartSnappy(Bytes stored, Output out) {
  TakeSnappyYield(stored);
  const SnappyEnd end = DecodeSnappy(stored, out);
  if (end == SnappyEnd::kDamaged) {
    FailDamaged(Codec::kSnappy);
  }
  return end != SnappyEnd::kCutShort;
}

/// Some writers join several gzip members, and some write zlib's framing.
bool DecompressGzip(Bytes stored, Output out) {
  thread_local const auto context =
      OwnContext(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  while (!out.empty()) {
    const bool gzip = !stored.empty() && stored[0] == std::byte{0x1f};
    size_t read = 0;
    size_t written = 0;
    if ((gzip ? libdeflate_gzip_decompress_ex : libdeflate_zlib_decompress_ex)(
            context.get(), stored.data(), stored.size(), out.data(), out.size(), &read, &written) !=
        LIBDEFLATE_SUCCESS) {
      return false;
    }
    stored = stored.subspan(read);
    out = out.subspan(written);
  }
  return true;
}

/// With zlib, since libdeflate cannot stop early.
bool StartGzip(Bytes stored, Output out) {
  constexpr int kEitherFraming = 32;
  z_stream stream{};
  const auto owner = OwnContext(
      inflateInit2(&stream, MAX_WBITS + kEitherFraming) == Z_OK ? &stream : nullptr, inflateEnd);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<std::byte*>(stored.data()));
  stream.avail_in = static_cast<uInt>(IntSize(stored));
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(IntSize(out));
  int status = Z_OK;
  while ((status = inflate(&stream, Z_SYNC_FLUSH)) == Z_STREAM_END && stream.avail_out > 0) {
    inflateReset(&stream);
  }
  if (stream.avail_out > 0 && status != Z_OK && status != Z_BUF_ERROR) {
    FailDamaged(Codec::kGzip);
  }
  return stream.avail_out == 0;
}

/// Stops when `out` is full, and leaves in it what was not written.
BrotliDecoderResult RunBrotli(Bytes stored, Output& out) {
  const auto state = OwnContext(BrotliDecoderCreateInstance(nullptr, nullptr, nullptr),
                                BrotliDecoderDestroyInstance);
  size_t unread = stored.size();
  size_t room = out.size();
  const auto* next_in = reinterpret_cast<const uint8_t*>(stored.data());
  auto* next_out = reinterpret_cast<uint8_t*>(out.data());
  const BrotliDecoderResult result =
      BrotliDecoderDecompressStream(state.get(), &unread, &next_in, &room, &next_out, nullptr);
  out = out.last(room);
  return result;
}

bool DecompressZstd(Bytes stored, Output out) {
  thread_local const auto context = OwnContext(ZSTD_createDCtx(), ZSTD_freeDCtx);
  return ZSTD_decompressDCtx(context.get(), out.data(), out.size(), stored.data(), stored.size()) ==
         out.size();
}

/// Frames need not say how much they hold.
void CheckZstdYield(Bytes stored, uint64_t claimed) {
  uint64_t yield = 0;
  while (!stored.empty()) {
    const uint64_t content = ZSTD_getFrameContentSize(stored.data(), stored.size());
    if (content == ZSTD_CONTENTSIZE_UNKNOWN || yield + content == claimed) {
      return;
    }
    const size_t frame = ZSTD_findFrameCompressedSize(stored.data(), stored.size());
    if (content == ZSTD_CONTENTSIZE_ERROR || ZSTD_isError(frame) != 0 || frame > stored.size()) {
      FailDamaged(Codec::kZstd);
    }
    yield += content;
    stored = stored.subspan(frame);
  }
  CheckYield(yield, claimed);
}

bool StartZstd(Bytes stored, Output out) {
  // Not the thread's context, which would keep the window. Only its start is ever touched.
  const auto context = OwnContext(ZSTD_createDCtx(), ZSTD_freeDCtx);
  ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax, 31);
  ZSTD_inBuffer input{stored.data(), stored.size(), 0};
  ZSTD_outBuffer output{out.data(), out.size(), 0};
  while (output.pos < output.size && input.pos < input.size) {
    if (ZSTD_isError(ZSTD_decompressStream(context.get(), &output, &input)) != 0) {
      FailDamaged(Codec::kZstd);
    }
  }
  return output.pos == output.size;
}

enum class Extent { kWhole, kStart };

/// How many bytes a block yields; negative if it is damaged.
int DecodeLz4Block(Bytes stored, Output out, Extent extent) {
  if (extent == Extent::kStart) {
    return LZ4_decompress_safe_partial(Chars(stored), Chars(out), IntSize(stored), IntSize(out),
                                       IntSize(out));
  }
  return LZ4_decompress_safe(Chars(stored), Chars(out), IntSize(stored), IntSize(out));
}

bool DecodeLz4(Bytes stored, Output out, Extent extent) {
  return std::cmp_equal(DecodeLz4Block(stored, out, extent), out.size());
}

/// Hadoop's frames give their yield, and then blocks that each follow their own size.
bool DecodeHadoopFrames(Bytes stored, Output out, Extent extent) {
  const auto take_size = [&] {
    const uint32_t size = __builtin_bswap32(LoadUnaligned<uint32_t>(stored.data()));
    stored = stored.subspan(4);
    return size_t{size};
  };
  size_t frame_left = 0;
  while (!out.empty()) {
    if (stored.size() < (frame_left == 0 ? 8 : 4)) {
      return false;
    }
    frame_left = frame_left == 0 ? take_size() : frame_left;
    const size_t size = take_size();
    if (size > stored.size() && extent == Extent::kWhole) {
      return false;
    }
    const Bytes block = stored.first(std::min(size, stored.size()));
    const int yield = DecodeLz4Block(block, out.first(std::min(frame_left, out.size())), extent);
    if (yield < 0) {
      return false;
    }
    frame_left -= static_cast<size_t>(yield);
    out = out.subspan(static_cast<size_t>(yield));
    stored = stored.subspan(block.size());
  }
  return extent == Extent::kStart || (frame_left == 0 && stored.empty());
}

/// Old versions of Arrow wrote a bare block under this codec's number.
bool DecodeLz4Hadoop(Bytes stored, Output out, Extent extent) {
  // A bare block starts with a literal, and so with a byte of 16 or more. Of frames, only those
  // of 256 MiB and more do.
  const bool maybe_bare = stored[0] >= std::byte{16};
  return (maybe_bare && DecodeLz4(stored, out, extent)) || DecodeHadoopFrames(stored, out, extent);
}

bool TryDecompress(Codec codec, Bytes stored, Output out) {
  switch (codec) {
    case Codec::kNone:
      CheckYield(stored.size(), out.size());
      CopyBytes(stored, out.data());
      return true;
    case Codec::kSnappy:
      CheckSnappyYield(stored, out.size());
      return DecompressSnappy(stored, out);
    case Codec::kGzip:
      return DecompressGzip(stored, out);
    case Codec::kBrotli:
      return RunBrotli(stored, out) == BROTLI_DECODER_RESULT_SUCCESS && out.empty();
    case Codec::kLz4Hadoop:
      return DecodeLz4Hadoop(stored, out, Extent::kWhole);
    case Codec::kZstd:
      return DecompressZstd(stored, out);
    case Codec::kLz4Raw:
      return DecodeLz4(stored, out, Extent::kWhole);
    default:
      FailUnsupportedCodec(codec);
  }
}

}  // namespace

std::string_view Name(Codec codec) { return FactsOf(codec).name; }

void CheckExpansion(Codec codec, uint64_t stored, uint64_t uncompressed) {
  const uint64_t ratio = FactsOf(codec).greatest_ratio;
  if (codec != Codec::kNone && ratio != 0 && uncompressed / ratio > stored) {
    Corrupt(stored, " bytes of ", Name(codec), " cannot hold the ", uncompressed, " claimed");
  }
}

void CheckUncompressedSize(Codec codec, Bytes stored, uint64_t uncompressed) {
  CheckExpansion(codec, stored.size(), uncompressed);
  if (uncompressed == 0) {
    return;
  }
  if (codec == Codec::kNone) {
    CheckYield(stored.size(), uncompressed);
  } else if (codec == Codec::kSnappy) {
    CheckSnappyYield(stored, uncompressed);
  } else if (codec == Codec::kZstd) {
    CheckZstdYield(stored, uncompressed);
  }
}

void Decompress(Codec codec, Bytes stored, std::span<std::byte> out) {
  // For no values, some writers store an empty stream and some nothing at all.
  if (!out.empty() && (stored.empty() || !TryDecompress(codec, stored, out))) {
    FailDamaged(codec);
  }
}

bool DecompressStart(Codec codec, Bytes stored, std::span<std::byte> out) {
  if (out.empty() || stored.empty()) {
    return out.empty();
  }
  switch (codec) {
    case Codec::kNone:
      CopyBytes(stored.first(std::min(stored.size(), out.size())), out.data());
      return stored.size() >= out.size();
    case Codec::kSnappy:
      return StartSnappy(stored, out);
    case Codec::kGzip:
      return StartGzip(stored, out);
    case Codec::kBrotli:
      if (RunBrotli(stored, out) == BROTLI_DECODER_RESULT_ERROR) {
        FailDamaged(codec);
      }
      return out.empty();
    case Codec::kLz4Hadoop:
      return DecodeLz4Hadoop(stored, out, Extent::kStart);
    case Codec::kZstd:
      return StartZstd(stored, out);
    case Codec::kLz4Raw:
      return DecodeLz4(stored, out, Extent::kStart);
    default:
      FailUnsupportedCodec(codec);
  }
}

uint32_t Crc32(Bytes bytes) { return libdeflate_crc32(0, bytes.data(), bytes.size()); }

}  // namespace pqfeed
