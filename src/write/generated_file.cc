#include "write/generated_file.h"

#include <arrow/buffer.h>
#include <arrow/ipc/writer.h>
#include <arrow/type.h>
#include <arrow/util/base64.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/schema.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "base/cancel.h"
#include "base/checked.h"
#include "base/units.h"
#include "write/arrow_types.h"
#include "write/sink.h"
#include "write/values.h"

namespace pqfeed {
namespace {

constexpr std::string_view kMarkerKey = "pqfeed.generate";
/// Raise it whenever the same spec would give other values.
constexpr int kValuesVersion = 1;
/// Rows go to Arrow a slab at a time, so that memory does not grow with the row group.
constexpr uint64_t kSlabValues = 64 * kKiB;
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

arrow::Compression::type Codec(const std::string& name) {
  static const std::map<std::string, arrow::Compression::type> kCodecs = {
      {"none", arrow::Compression::UNCOMPRESSED}, {"snappy", arrow::Compression::SNAPPY},
      {"gzip", arrow::Compression::GZIP},         {"zstd", arrow::Compression::ZSTD},
      {"lz4", arrow::Compression::LZ4},           {"brotli", arrow::Compression::BROTLI}};
  const auto found = kCodecs.find(name);
  if (found == kCodecs.end()) {
    Fail(ErrorKind::kUsage, "cannot write with compression '", name,
         "': choose none, snappy, gzip, zstd, lz4 or brotli");
  }
  return found->second;
}

/// All that decides a file's content.
std::string Marker(const GenerateSpec& spec, const GeneratedFile& file) {
  std::string marker = Cat("version=", kValuesVersion, " seed=", spec.seed,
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

/// Empty if the file has none, or is not Parquet.
std::string ReadMarker(File& file) {
  const uint64_t size = file.info().size;
  std::array<std::byte, 8> tail{};
  if (size < tail.size()) {
    return "";
  }
  file.ReadAt(size - tail.size(), tail);
  uint32_t length = 0;
  std::memcpy(&length, tail.data(), sizeof length);
  if (std::memcmp(&tail[4], "PAR1", 4) != 0 || length > std::min(size - tail.size(), 256 * kMiB)) {
    return "";
  }
  std::vector<std::byte> footer(length);
  file.ReadAt(size - tail.size() - length, footer);
  try {
    const auto keys = parquet::FileMetaData::Make(footer.data(), &length)->key_value_metadata();
    return keys ? keys->Get(kMarkerKey).ValueOr("") : "";
  } catch (const parquet::ParquetException&) {
    return "";
  }
}

/// Turns a column's values into the levels and physical values of Arrow's column writer. Going
/// round Arrow's arrays spares building the same levels for every row.
class ChunkWriter {
 public:
  ChunkWriter(const GeneratedColumn& column, uint64_t rows)
      : column_(column), slab_rows_(std::clamp<uint64_t>(kSlabValues / column.size, 1, rows)) {
    const uint64_t per_row = IsList(column) ? column.size : 1;
    values_.resize(slab_rows_ * RowBytes(column));
    definition_.assign(slab_rows_ * per_row, IsList(column) ? 3 : 1);
    if (IsList(column)) {
      repetition_.assign(definition_.size(), 1);
      for (uint64_t row = 0; row < slab_rows_; ++row) {
        repetition_[row * per_row] = 0;
      }
    }
  }

  /// Writes up to a slab of the rows [first, end), and returns how many.
  uint64_t WriteSlab(parquet::ColumnWriter& writer, uint64_t key, uint64_t first, uint64_t end) {
    const uint64_t rows = std::min(slab_rows_, end - first);
    const uint64_t row_bytes = RowBytes(column_);
    for (uint64_t row = 0; row < rows; ++row) {
      FillRow(column_.dtype, key, first + row,
              std::span(values_).subspan(row * row_bytes, row_bytes));
    }
    Write(writer, IsList(column_) ? rows * column_.size : rows);
    return rows;
  }

 private:
  void Write(parquet::ColumnWriter& writer, size_t count) {
    switch (column_.dtype) {
      case DType::kBool:
        return WriteAs<parquet::BooleanType>(writer, count, values_.data());
      case DType::kInt8:
        return WriteWidened<int8_t>(writer, count);
      case DType::kInt16:
        return WriteWidened<int16_t>(writer, count);
      case DType::kUInt8:
        return WriteWidened<uint8_t>(writer, count);
      case DType::kUInt16:
        return WriteWidened<uint16_t>(writer, count);
      case DType::kInt32:
      case DType::kUInt32:
        return WriteAs<parquet::Int32Type>(writer, count, values_.data());
      case DType::kInt64:
      case DType::kUInt64:
        return WriteAs<parquet::Int64Type>(writer, count, values_.data());
      case DType::kFloat32:
        return WriteAs<parquet::FloatType>(writer, count, values_.data());
      case DType::kFloat64:
        return WriteAs<parquet::DoubleType>(writer, count, values_.data());
      case DType::kFloat16:
        return WriteEach<parquet::FLBAType>(writer, count, 2,
                                            [](const uint8_t* at) { return parquet::FLBA(at); });
      case DType::kString:
      case DType::kBinary:
        return WriteEach<parquet::ByteArrayType>(
            writer, count, column_.size, [this](const uint8_t* at) {
              return parquet::ByteArray(static_cast<uint32_t>(column_.size), at);
            });
    }
  }

  template <typename Physical>
  void WriteAs(parquet::ColumnWriter& writer, size_t count, const void* values) {
    dynamic_cast<parquet::TypedColumnWriter<Physical>&>(writer).WriteBatch(
        static_cast<int64_t>(count), definition_.data(),
        IsList(column_) ? repetition_.data() : nullptr,
        static_cast<const typename Physical::c_type*>(values));
  }

  template <typename Physical, typename Convert>
  void WriteEach(parquet::ColumnWriter& writer, size_t count, size_t stride, Convert convert) {
    std::vector<typename Physical::c_type> converted(count);
    for (size_t i = 0; i < count; ++i) {
      converted[i] = convert(reinterpret_cast<const uint8_t*>(values_.data()) + i * stride);
    }
    WriteAs<Physical>(writer, count, converted.data());
  }

  template <typename Narrow>
  void WriteWidened(parquet::ColumnWriter& writer, size_t count) {
    WriteEach<parquet::Int32Type>(writer, count, sizeof(Narrow), [](const uint8_t* at) {
      Narrow value = 0;
      std::memcpy(&value, at, sizeof value);
      return value;
    });
  }

  const GeneratedColumn& column_;
  uint64_t slab_rows_;
  std::vector<std::byte> values_;
  std::vector<int16_t> definition_;
  std::vector<int16_t> repetition_;
};

/// With pyarrow's defaults, which are DLIO's.
std::unique_ptr<parquet::ParquetFileWriter> OpenWriter(
    const std::shared_ptr<arrow::io::OutputStream>& sink, const GenerateSpec& spec,
    const GeneratedFile& file) {
  arrow::FieldVector fields;
  for (const GeneratedColumn& column : spec.columns) {
    const auto type = ArrowType(column.dtype);
    fields.push_back(arrow::field(
        column.name,
        IsList(column) ? arrow::fixed_size_list(type, static_cast<int32_t>(column.size)) : type));
  }
  const arrow::Schema schema(fields);
  const auto properties = parquet::WriterProperties::Builder()
                              .compression(Codec(spec.compression))
                              ->disable_write_page_index()
                              ->build();
  std::shared_ptr<parquet::SchemaDescriptor> described;
  PARQUET_THROW_NOT_OK(parquet::arrow::ToParquetSchema(&schema, *properties, &described));
  PARQUET_ASSIGN_OR_THROW(const auto serialized, arrow::ipc::SerializeSchema(schema));
  const auto keys = arrow::key_value_metadata(
      {"ARROW:schema", std::string(kMarkerKey)},
      {arrow::util::base64_encode(serialized->ToString()), Marker(spec, file)});
  return parquet::ParquetFileWriter::Open(
      sink, std::static_pointer_cast<parquet::schema::GroupNode>(described->schema_root()),
      properties, keys);
}

}  // namespace

void RequireKnownCodec(const GenerateSpec& spec) { Codec(spec.compression); }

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
        parquet::ColumnWriter& column = *group.NextColumn();
        ChunkWriter chunk(spec.columns[i], end - first);
        for (uint64_t row = first; row < end;) {
          ThrowIfCancelled();
          const uint64_t rows = chunk.WriteSlab(column, DeriveKey(file_key, i), row, end);
          on_values(rows * RowBytes(spec.columns[i]));
          row += rows;
        }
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
  const std::string found = ReadMarker(*store.Open(existing));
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
