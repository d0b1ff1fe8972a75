#include "write/chunk_scan.h"

#include <arrow/buffer.h>
#include <arrow/io/buffered.h>
#include <parquet/column_reader.h>
#include <parquet/metadata.h>

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "base/cancel.h"
#include "base/checked.h"
#include "base/fail.h"
#include "base/units.h"
#include "baselines/arrow_errors.h"

namespace pqfeed {
namespace {

/// Arrow's writer looks at a page's size only between calls, or every 1,024 values. Blobs therefore
/// go to it a few at a time.
constexpr uint64_t kBlobSlabBytes = 8 * kKiB;

/// A range of a file. What the file throws passes through Arrow's page reader as it is.
class RangeStream final : public arrow::io::InputStream {
 public:
  RangeStream(File& file, uint64_t offset, uint64_t size, arrow::MemoryPool& pool)
      : file_(file), pool_(pool), offset_(offset), left_(size) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return static_cast<int64_t>(offset_); }

  arrow::Result<int64_t> Read(int64_t wanted, void* out) override {
    const uint64_t size = std::min<uint64_t>(wanted, left_);
    file_.ReadAt(offset_, {static_cast<std::byte*>(out), size});
    offset_ += size;
    left_ -= size;
    return static_cast<int64_t>(size);
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t wanted) override {
    std::shared_ptr<arrow::Buffer> buffer =
        Unwrap(arrow::AllocateBuffer(std::min(wanted, static_cast<int64_t>(left_)), &pool_));
    return Read(buffer->size(), buffer->mutable_data()).Map([&](int64_t) { return buffer; });
  }

 private:
  File& file_;
  arrow::MemoryPool& pool_;
  uint64_t offset_;
  uint64_t left_;
};

std::unique_ptr<parquet::PageReader> OpenPages(const ChunkScanner::Source& source,
                                               const ChunkMetadata& chunk, int leaf) {
  const auto& [file, footer, pool, verify_checksums, read_bytes] = source;
  if (chunk.encrypted || !chunk.other_file.empty()) {
    Fail(ErrorKind::kUnsupported,
         "it is encrypted, or stored in another file; leave it out with --columns");
  }
  // In the order of Codec.
  constexpr std::array kCodecs = {arrow::Compression::UNCOMPRESSED, arrow::Compression::SNAPPY,
                                  arrow::Compression::GZIP,         arrow::Compression::LZO,
                                  arrow::Compression::BROTLI,       arrow::Compression::LZ4_HADOOP,
                                  arrow::Compression::ZSTD,         arrow::Compression::LZ4};
  if (chunk.codec < 0 || std::cmp_greater_equal(chunk.codec, kCodecs.size())) {
    Fail(ErrorKind::kUnsupported, "its codec, number ", chunk.codec, ", is not known");
  }
  const int64_t dictionary = chunk.dictionary_offset;
  const int64_t start =
      dictionary > 0 ? std::min(dictionary, chunk.data_offset) : chunk.data_offset;
  int64_t size = chunk.stored_bytes;
  if (start < 0 || size < 0 || std::cmp_greater(size, file.info().size)) {
    Corrupt("the footer puts ", size, " bytes at offset ", start);
  }
  // Some old writers left the dictionary's header out of a chunk's size.
  if (footer.writer_version().VersionLt(parquet::ApplicationVersion::PARQUET_816_FIXED_VERSION())) {
    size += std::clamp<int64_t>(static_cast<int64_t>(file.info().size) - size - start, 0, 100);
  }
  parquet::ReaderProperties properties(&pool);
  properties.set_page_checksum_verification(verify_checksums);
  const auto stream = Unwrap(arrow::io::BufferedInputStream::Create(
      std::clamp<int64_t>(size, 1, static_cast<int64_t>(read_bytes)), &pool,
      std::make_shared<RangeStream>(file, start, size, pool), size));
  // Old versions of Arrow marked compressed v2 pages as uncompressed.
  const bool always_compressed = footer.writer_version().VersionLt(
      parquet::ApplicationVersion::PARQUET_CPP_10353_FIXED_VERSION());
  return parquet::PageReader::Open(stream, chunk.entries, kCodecs[chunk.codec], properties,
                                   *footer.schema()->Column(leaf), always_compressed);
}

template <typename Physical>
class TypedChunkScanner final : public ChunkScanner {
 public:
  TypedChunkScanner(const Source& source, int leaf, const ChunkMetadata& chunk, int64_t chunk_rows)
      : source_(source),
        leaf_(leaf),
        chunk_(chunk),
        chunk_rows_(chunk_rows),
        column_(*source.footer.schema()->Column(leaf)),
        // Even, so that the levels are aligned after booleans.
        capacity_(static_cast<int64_t>(RoundUp(
            std::clamp<uint64_t>(chunk.entries, 1, kSlabValues * source.read_bytes / kLargestRead),
            2))) {}

  void Scan(int64_t rows, const SlabVisitor& visit) override {
    if (!reader_) {
      Open();
    }
    const int64_t end_row = rows_seen_ + rows;
    // The last call goes on to the end of the pages, to see any rows that should not be there.
    const bool to_end = end_row == chunk_rows_;
    while (Refill()) {
      const size_t entries = TakeRows(to_end ? INT64_MAX : end_row - rows_seen_);
      if (entries == 0) {
        break;
      }
      entries_seen_ += static_cast<int64_t>(entries);
      visit(TakeEntries(entries));
    }
    // Arrow skips a page whose type is damaged, and says nothing.
    if (rows_seen_ != end_row) {
      Corrupt("the pages hold ", rows_seen_, " rows, but the footer says ", chunk_rows_);
    }
  }

  void Release() override {
    reader_.reset();
    buffer_.reset();
    decoded_ = {};
  }

 private:
  using Value = typename Physical::c_type;

  void Open() {
    std::unique_ptr<parquet::PageReader> pages = OpenPages(source_, chunk_, leaf_);
    entries_to_skip_ = entries_seen_;
    pages->set_data_page_filter([this, skipping = true](const auto& page) mutable {
      skipping = skipping && page.num_values <= entries_to_skip_;
      entries_to_skip_ -= skipping ? page.num_values : 0;
      // Arrow writes pages without values, and its reader takes one for the end of the chunk.
      return skipping || page.num_values == 0;
    });
    reader_ = std::static_pointer_cast<parquet::TypedColumnReader<Physical>>(
        parquet::ColumnReader::Make(&column_, std::move(pages), &source_.pool));
    buffer_ = Unwrap(arrow::AllocateBuffer(
        capacity_ * static_cast<int64_t>(sizeof(Value) + 2 * sizeof(int16_t)), &source_.pool));
    while (entries_to_skip_ > 0 && Refill()) {
      entries_to_skip_ -= static_cast<int64_t>(
          TakeEntries(std::min<size_t>(entries_to_skip_, decoded_.entries)).entries);
    }
  }

  /// False at the end of the pages.
  bool Refill() {
    if (decoded_.entries > 0 || !reader_->HasNext()) {
      return decoded_.entries > 0;
    }
    ThrowIfCancelled();
    auto* values = buffer_->mutable_data_as<Value>();
    auto* levels = reinterpret_cast<int16_t*>(values + capacity_);
    int16_t* definition = column_.max_definition_level() > 0 ? levels : nullptr;
    int16_t* repetition = column_.max_repetition_level() > 0 ? levels + capacity_ : nullptr;
    int64_t count = 0;
    const int64_t entries = reader_->ReadBatch(step_, definition, repetition, values, &count);
    decoded_ = {static_cast<size_t>(entries), definition, repetition, values,
                static_cast<size_t>(count)};
    const uint64_t bytes = BlobBytes(decoded_, column_);
    step_ = std::clamp<int64_t>(bytes == 0 ? capacity_ : entries * kBlobSlabBytes / bytes, 1,
                                std::min(capacity_, step_ * 2));
    return entries > 0;
  }

  /// Counts up to `rows` further rows as seen, and returns how many decoded entries lie before the
  /// row after them.
  size_t TakeRows(int64_t rows) {
    if (decoded_.repetition == nullptr) {
      const int64_t taken = std::min(rows, static_cast<int64_t>(decoded_.entries));
      rows_seen_ += taken;
      return taken;
    }
    const std::span levels(decoded_.repetition, decoded_.entries);
    if (entries_seen_ == 0 && levels.front() != 0) {
      Corrupt("the first page does not begin a row");
    }
    auto end = std::ranges::find(levels, 0);
    for (; end != levels.end() && rows > 0; --rows, ++rows_seen_) {
      end = std::find(end + 1, levels.end(), 0);
    }
    return end - levels.begin();
  }

  Slab TakeEntries(size_t entries) {
    Slab taken = decoded_;
    if (entries < decoded_.entries) {
      taken.entries = taken.value_count = entries;
      if (taken.definition != nullptr) {
        taken.value_count = std::count(taken.definition, taken.definition + entries,
                                       column_.max_definition_level());
      }
    }
    const auto after = [&](const int16_t* levels) { return levels ? levels + entries : nullptr; };
    decoded_ = {decoded_.entries - entries, after(taken.definition), after(taken.repetition),
                static_cast<const Value*>(taken.values) + taken.value_count,
                decoded_.value_count - taken.value_count};
    return taken;
  }

  const Source& source_;
  const int leaf_;
  const ChunkMetadata chunk_;
  const int64_t chunk_rows_;
  const parquet::ColumnDescriptor& column_;
  /// The most entries that are decoded at once, and how many will be next.
  const int64_t capacity_;
  int64_t step_ = 1;
  int64_t rows_seen_ = 0;
  int64_t entries_seen_ = 0;
  int64_t entries_to_skip_ = 0;
  std::shared_ptr<parquet::TypedColumnReader<Physical>> reader_;
  std::unique_ptr<arrow::Buffer> buffer_;
  /// What of `buffer_` has not been shown yet.
  Slab decoded_;
};

}  // namespace

std::unique_ptr<ChunkScanner> ChunkScanner::Make(const Source& source, int leaf,
                                                 const ChunkMetadata& chunk, int64_t chunk_rows) {
  return VisitPhysical(source.footer.schema()->Column(leaf)->physical_type(),
                       [&]<typename Physical>(Physical) -> std::unique_ptr<ChunkScanner> {
                         return std::make_unique<TypedChunkScanner<Physical>>(source, leaf, chunk,
                                                                              chunk_rows);
                       });
}

struct ChunkDigest::Streams {
  enum Part { kDefinition, kRepetition, kValues, kCount };

  void Add(Part part, const void* bytes, size_t size) {
    if (bytes != nullptr) {
      XXH3_64bits_update(&states[part], bytes, size);
    }
  }

  std::array<XXH3_state_t, kCount> states{};
};

ChunkDigest::ChunkDigest(const parquet::ColumnDescriptor& column)
    : column_(column), streams_(std::make_unique<Streams>()) {
  for (XXH3_state_t& state : streams_->states) {
    XXH3_64bits_reset(&state);
  }
}

ChunkDigest::~ChunkDigest() = default;

void ChunkDigest::Add(const Slab& slab) {
  streams_->Add(Streams::kDefinition, slab.definition, slab.entries * sizeof(int16_t));
  streams_->Add(Streams::kRepetition, slab.repetition, slab.entries * sizeof(int16_t));
  VisitPhysical(column_.physical_type(), [&]<typename Physical>(Physical) {
    using Value = typename Physical::c_type;
    const std::span values(static_cast<const Value*>(slab.values), slab.value_count);
    if constexpr (std::is_same_v<Value, parquet::ByteArray>) {
      for (const Value& value : values) {
        streams_->Add(Streams::kValues, &value.len, sizeof value.len);
        streams_->Add(Streams::kValues, value.ptr, value.len);
      }
    } else if constexpr (std::is_same_v<Value, parquet::FLBA>) {
      for (const Value& value : values) {
        streams_->Add(Streams::kValues, value.ptr, column_.type_length());
      }
    } else {
      streams_->Add(Streams::kValues, values.data(), values.size_bytes());
    }
  });
}

uint64_t ChunkDigest::Finish() const {
  std::array<uint64_t, Streams::kCount> parts{};
  std::ranges::transform(streams_->states, parts.begin(),
                         [](const XXH3_state_t& state) { return XXH3_64bits_digest(&state); });
  return XXH3_64bits(parts.data(), sizeof parts);
}

}  // namespace pqfeed
