#include "write/copy_size.h"

#include <arrow/io/memory.h>
#include <arrow/memory_pool.h>
#include <parquet/column_writer.h>
#include <parquet/exception.h>
#include <parquet/file_writer.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>

#include "base/checked.h"
#include "base/parallel.h"
#include "base/units.h"
#include "catalog/error_place.h"
#include "write/chunk_scan.h"
#include "write/rewritten_file.h"

namespace pqfeed {
namespace {

/// Whether PlainBytes is exact. Writers disagree on how to count the nulls of lists.
bool FooterSuffices(const ChunkMetadata& chunk, const parquet::ColumnDescriptor& column) {
  return column.physical_type() == parquet::Type::BYTE_ARRAY
             ? chunk.text_bytes > 0
             : column.max_definition_level() == 0 ||
                   (column.max_repetition_level() == 0 && chunk.nulls >= 0);
}

/// A copy is its values, which the footers give or a trial corrects; the levels, page headers and
/// indexes, which a trial gives for each row; and each file's schema and keys.
class CopyEstimate {
 public:
  explicit CopyEstimate(const RewriteJob& job) : job_(job) {}

  /// Returns the file's row groups. Thread-safe.
  uint64_t AddFooter(const SourceFile& file) {
    const SourceFooter footer(*job_.from->Open(file.info));
    uint64_t groups = 0;
    try {
      const RewrittenSchema schema = SchemaOf(file, footer);
      const uint64_t empty_bytes = Write(schema, [](parquet::ParquetFileWriter&) {});
      const std::lock_guard lock(mutex_);
      known_bytes_ += empty_bytes;
      footer.EachRowGroup(schema.source_leaves, [&](uint32_t, int64_t rows, auto chunks) {
        ++groups;
        rows_ += rows;
        for (size_t leaf = 0; leaf < chunks.size(); ++leaf) {
          const auto& column = *footer.head().schema()->Column(schema.source_leaves[leaf]);
          (FooterSuffices(chunks[leaf], column) ? known_bytes_
                                                : guesses_[schema.leaves[leaf].name].bytes) +=
              PlainBytes(chunks[leaf], column);
        }
      });
    } catch (...) {
      RethrowAt(file.info.path);
    }
    return groups;
  }

  /// Copies the start of one of the row groups that AddFooter counted.
  void AddTrial(const SourceFile& source, uint64_t group) {
    const std::shared_ptr<File> file = job_.from->Open(source.info);
    const SourceFooter footer(*file);
    try {
      const RewrittenSchema schema = SchemaOf(source, footer);
      uint64_t seen = 0;
      footer.EachRowGroup(schema.source_leaves, [&](uint32_t, int64_t rows, auto chunks) {
        if (seen++ == group) {
          TryGroup({*file, footer.head(), pool_, job_.options.verify_checksums}, schema, rows,
                   chunks);
        }
      });
    } catch (const parquet::ParquetStatusException& error) {
      // Where a page does not fit, the footers' word must do.
      if (!error.status().IsOutOfMemory()) {
        RethrowAt(source.info.path);
      }
    } catch (...) {
      RethrowAt(source.info.path);
    }
  }

  uint64_t Total() const {
    uint64_t bytes =
        known_bytes_ + (tried_rows_ == 0 ? 0 : Share(tried_overhead_, rows_, tried_rows_));
    for (const auto& [name, guess] : guesses_) {
      bytes += guess.tried == 0 ? guess.bytes : Share(guess.bytes, guess.found, guess.tried);
    }
    return bytes;
  }

 private:
  static constexpr uint64_t kTrialBytes = 16 * kMiB;
  /// Bounds a trial where the footer hides the size of strings.
  static constexpr uint64_t kTrialRows = uint64_t{1} << 16;

  /// Of a column's chunks whose footers do not suffice: PlainBytes in all, the part of that which
  /// was tried, and what that part came to.
  struct Guess {
    uint64_t bytes = 0;
    uint64_t tried = 0;
    uint64_t found = 0;
  };

  RewrittenSchema SchemaOf(const SourceFile& file, const SourceFooter& footer) const {
    return RewriteSchema(footer, job_.options.columns, {}, RewriteMarker(job_, file));
  }

  uint64_t Write(const RewrittenSchema& schema,
                 const std::function<void(parquet::ParquetFileWriter&)>& fill) {
    const auto nowhere = std::make_shared<arrow::io::MockOutputStream>();
    const auto writer = parquet::ParquetFileWriter::Open(
        nowhere, schema.root, CopyProperties(job_.options, schema, pool_), schema.keys);
    fill(*writer);
    writer->Close();
    return nowhere->GetExtentBytesWritten();
  }

  void TryGroup(const ChunkScanner::Source& source, const RewrittenSchema& schema, int64_t rows,
                std::span<const ChunkMetadata> chunks) {
    const auto column = [&](size_t leaf) -> auto& {
      return *source.footer.schema()->Column(schema.source_leaves[leaf]);
    };
    uint64_t group_bytes = 1;
    for (size_t leaf = 0; leaf < chunks.size(); ++leaf) {
      group_bytes += PlainBytes(chunks[leaf], column(leaf));
    }
    const uint64_t tried = std::clamp<uint64_t>(Share(rows, kTrialBytes, group_bytes), 1,
                                                std::min<uint64_t>(rows, kTrialRows));
    uint64_t not_overhead = Write(schema, [](parquet::ParquetFileWriter&) {});
    const uint64_t written = Write(schema, [&](parquet::ParquetFileWriter& writer) {
      parquet::RowGroupWriter& group = *writer.AppendRowGroup();
      for (size_t leaf = 0; leaf < chunks.size(); ++leaf) {
        parquet::ColumnWriter& output = *group.NextColumn();
        ChunkMetadata found{.entries = 0, .uncompressed_bytes = 0};
        const SlabVisitor count = [&](const Slab& slab) {
          found.entries += static_cast<int64_t>(slab.value_count);
          found.text_bytes += static_cast<int64_t>(BlobBytes(slab, column(leaf)));
        };
        const auto scanner =
            ChunkScanner::Make(source, schema.source_leaves[leaf], chunks[leaf], rows);
        scanner->Scan(static_cast<int64_t>(tried), [&](const Slab& slab) {
          WriteSlab(output, slab);
          count(slab);
        });
        not_overhead += PlainBytes(found, column(leaf));
        if (FooterSuffices(chunks[leaf], column(leaf))) {
          continue;
        }
        // Strings may be sorted by length, so their first rows say too little.
        const bool whole = column(leaf).physical_type() == parquet::Type::BYTE_ARRAY;
        if (whole) {
          scanner->Scan(rows - static_cast<int64_t>(tried), count);
        }
        Guess& guess = guesses_[schema.leaves[leaf].name];
        guess.tried += Share(PlainBytes(chunks[leaf], column(leaf)), whole ? rows : tried, rows);
        guess.found += PlainBytes(found, column(leaf));
      }
    });
    tried_rows_ += tried;
    tried_overhead_ += written - std::min(written, not_overhead);
  }

  const RewriteJob& job_;
  arrow::ProxyMemoryPool counted_{arrow::default_memory_pool()};
  arrow::CappedMemoryPool pool_{&counted_, static_cast<int64_t>(job_.memory_bytes)};
  std::mutex mutex_;
  uint64_t rows_ = 0;
  uint64_t known_bytes_ = 0;
  std::map<std::string, Guess> guesses_;
  uint64_t tried_rows_ = 0;
  uint64_t tried_overhead_ = 0;
};

}  // namespace

uint64_t PlainBytes(const ChunkMetadata& chunk, const parquet::ColumnDescriptor& column) {
  const auto values = static_cast<uint64_t>(
      std::clamp<int64_t>(std::max<int64_t>(chunk.entries, 0) - std::max<int64_t>(chunk.nulls, 0),
                          0, int64_t{1} << 40));
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN:
      return CeilDiv(values, 8);
    case parquet::Type::BYTE_ARRAY:
      return chunk.text_bytes > 0
                 ? chunk.text_bytes + 4 * values
                 : std::max<uint64_t>(std::max<int64_t>(chunk.uncompressed_bytes, 0), 4 * values);
    case parquet::Type::FIXED_LEN_BYTE_ARRAY:
      return values * std::min(column.type_length(), 1 << 20);
    default:
      return values * parquet::GetTypeByteSize(column.physical_type());
  }
}

CopySize EstimateCopySize(const std::string& source, const RewriteOptions& options, size_t groups) {
  RewriteJob job{.options = options,
                 .from = OpenStore(source, {.s3 = options.s3}),
                 .memory_bytes = MemoryCeiling(options) / 2};
  const SourceFiles sources = ListSourceFiles(*job.from, source, options);
  job.options.columns = sources.columns;
  CopyEstimate estimate(job);
  std::vector<uint64_t> group_ends(sources.files.size());
  ParallelFor(sources.files.size(), FootersAtOnce(options),
              [&](size_t i) { group_ends[i] = estimate.AddFooter(sources.files[i]); });
  std::partial_sum(group_ends.begin(), group_ends.end(), group_ends.begin());
  const uint64_t trials = std::min<uint64_t>(groups, group_ends.back());
  for (uint64_t trial = 0; trial < trials; ++trial) {
    const uint64_t group = Share(group_ends.back(), 2 * trial + 1, 2 * trials);
    const size_t file = std::ranges::upper_bound(group_ends, group) - group_ends.begin();
    estimate.AddTrial(sources.files[file], group - (file == 0 ? 0 : group_ends[file - 1]));
  }
  CopySize size{.estimated_bytes = estimate.Total()};
  for (const SourceFile& file : sources.files) {
    size.source_bytes += file.info.size;
  }
  return size;
}

}  // namespace pqfeed
