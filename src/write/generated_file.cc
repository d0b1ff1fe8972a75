#include "write/generated_file.h"

#include <arrow/util/key_value_metadata.h>
#include <parquet/file_writer.h>

#include <algorithm>

#include "base/cancel.h"
#include "base/checked.h"
#include "base/units.h"
#include "write/arrow_types.h"
#include "write/output.h"
#include "write/slab.h"
#include "write/values.h"

namespace pqfeed {
namespace {

/// Raise it whenever the same spec would give other values.
constexpr int kValuesVersion = 1;
/// Arrow leaves the dictionary once it has this size, at the end of a row.
constexpr uint64_t kDictionaryBytes = kMiB;

bool IsBytes(const GeneratedColumn& column) {
  return column.dtype == DType::kString || column.dtype == DType::kBinary;
}

bool IsList(const GeneratedColumn& column) { return column.size > 1 && !IsBytes(column); }

uint64_t RowBytes(const GeneratedColumn& column) { return column.size * ByteWidth(column.dtype); }

/// Values that are dictionary-coded. With few distinct ones the dictionary never fills.
uint64_t CodedValues(const GeneratedColumn& column, uint64_t rows) {
  const uint64_t per_row = IsBytes(column) ? 1 : column.size;
  const uint64_t value_bytes = RowBytes(column) / per_row;
  return value_bytes <= 2 ? rows * per_row
                          : std::min(rows * per_row, per_row + kDictionaryBytes / 3);
}

/// All that decides a file's content.
std::string Marker(const GenerateSpec& spec, const GeneratedFile& file) {
  std::string marker = Cat("generate version=", kValuesVersion, " seed=", spec.seed,
                           " file=", file.is_valid_split ? "valid/" : "train/", file.index,
                           " rows=", spec.rows_per_file,
                           " row_group=", std::min(spec.rows_per_group, spec.rows_per_file),
                           " compression=", spec.compression, " columns=");
  uint64_t digest = 0;
  for (const GeneratedColumn& column : spec.columns) {
    for (const char letter : Cat(column.name, ":", Name(column.dtype), ":", column.size, ";")) {
      digest = DeriveKey(digest, static_cast<unsigned char>(letter));
    }
  }
  return Cat(marker, digest);
}

void WriteChunk(parquet::ColumnWriter& writer, const GeneratedColumn& column, uint64_t key,
                uint64_t first, uint64_t end,
                const std::function<void(uint64_t bytes)>& on_values) {
  RowEncoder encoder(column.dtype, column.size, IsList(column), end - first);
  const uint64_t row_bytes = RowBytes(column);
  std::vector<std::byte> values;
  for (uint64_t row = first; row < end;) {
    ThrowIfCancelled();
    values.resize(std::min(encoder.slab_rows(), end - row) * row_bytes);
    for (size_t at = 0; at < values.size(); at += row_bytes) {
      FillRow(column.dtype, key, row++, std::span(values).subspan(at, row_bytes));
    }
    WriteSlab(writer, encoder.Encode(values));
    on_values(values.size());
  }
}

/// With pyarrow's defaults, which are DLIO's, but for the footer's histograms of levels: they take
/// a twentieth of the time, and no page depends on them.
std::unique_ptr<parquet::ParquetFileWriter> OpenWriter(
    const std::shared_ptr<arrow::io::OutputStream>& sink, const GenerateSpec& spec,
    const GeneratedFile& file) {
  arrow::FieldVector fields;
  for (const GeneratedColumn& column : spec.columns) {
    const std::vector<int64_t> shape(IsList(column) ? 1 : 0, static_cast<int64_t>(column.size));
    fields.push_back(ArrowField(column.name, column.dtype, shape));
  }
  const auto properties = parquet::WriterProperties::Builder()
                              .compression(ArrowCodecNamed(spec.compression))
                              ->disable_write_page_index()
                              ->set_size_statistics_level(parquet::SizeStatisticsLevel::None)
                              ->build();
  const auto keys = arrow::key_value_metadata({kArrowSchemaKey, kMarkerKey},
                                              {EncodeArrowSchema(fields), Marker(spec, file)});
  return parquet::ParquetFileWriter::Open(sink, ParquetSchema(fields), properties, keys);
}

}  // namespace

uint64_t ColumnWriterBytes(const GeneratedColumn& column, uint64_t group_rows) {
  constexpr uint64_t kBytesPerDistinctValue = 160;  // a sparse hash table, caught while it grows
  const uint64_t coded = CodedValues(column, group_rows);
  const uint64_t distinct = ByteWidth(column.dtype) <= 2 ? std::min(coded, 256 * kKiB) : coded;
  const uint64_t slab_values = std::max(column.size, kSlabValues);
  // Dictionary-coded pages stay in memory until the dictionary is written.
  return 16 * kMiB + distinct * kBytesPerDistinctValue + coded * 3 +
         slab_values * (8 * ByteWidth(column.dtype) + 24);
}

uint64_t ChunkBytes(const GeneratedColumn& column, uint64_t rows) {
  constexpr uint64_t kHeadersAndFooter = 512;
  const uint64_t values = rows * RowBytes(column);
  const uint64_t coded = CodedValues(column, rows);
  const uint64_t dictionary =
      ByteWidth(column.dtype) <= 2 && !IsBytes(column) ? std::min(coded, 64 * kKiB) * 4 : coded * 3;
  const uint64_t per_row =
      IsBytes(column) || IsList(column) ? std::min<uint64_t>(column.size + 4, 16) : 0;
  const uint64_t statistics = IsBytes(column) ? 4 * std::min(column.size, 4 * kKiB) : 0;
  return values + values / 100 + dictionary + rows * per_row + statistics + kHeadersAndFooter;
}

uint64_t WriteGeneratedFile(Store& store, const GenerateSpec& spec, const GeneratedFile& file,
                            const std::function<void(uint64_t bytes)>& on_values) {
  const uint64_t file_key =
      DeriveKey(DeriveKey(spec.seed, file.is_valid_split ? 1 : 0), file.index);
  const std::unique_ptr<NewFile> output = store.Create(file.path);
  const uint64_t size = WriteThroughArrow(*output, file.path, [&](const auto& sink) {
    const auto writer = OpenWriter(sink, spec, file);
    for (uint64_t first = 0; first < spec.rows_per_file;) {
      const uint64_t end = first + std::min(spec.rows_per_group, spec.rows_per_file - first);
      parquet::RowGroupWriter& group = *writer->AppendRowGroup();
      for (size_t i = 0; i < spec.columns.size(); ++i) {
        WriteChunk(*group.NextColumn(), spec.columns[i], DeriveKey(file_key, i), first, end,
                   on_values);
      }
      first = end;
    }
    writer->Close();
  });
  output->Commit();
  return size;
}

void RequireSameFile(Store& store, const GenerateSpec& spec, const GeneratedFile& file,
                     const FileInfo& existing) {
  const std::string found = ReadMarker(store, existing);
  const std::string wanted = Marker(spec, file);
  if (found != wanted) {
    Fail(ErrorKind::kUsage, existing.path, " exists and ",
         found.empty() ? "is not a file that pqfeed generated"
                       : Cat("was generated with other settings (", found.substr(0, 200), "; now ",
                             wanted, ")"),
         ". It will not be overwritten: choose another folder, or remove it");
  }
}

}  // namespace pqfeed
