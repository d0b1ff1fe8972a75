#pragma once

#include <arrow/util/compression.h>

#include <string>

namespace pqfeed {

/// By Arrow, as another writer.
inline std::string Compressed(
    arrow::Compression::type type, const std::string& text,
    const arrow::util::CodecOptions& options = arrow::util::CodecOptions()) {
  const auto codec = arrow::util::Codec::Create(type, options).ValueOrDie();
  const auto* input = reinterpret_cast<const uint8_t*>(text.data());
  std::string stored(codec->MaxCompressedLen(std::ssize(text), input), '\0');
  stored.resize(*codec->Compress(std::ssize(text), input, std::ssize(stored),
                                 reinterpret_cast<uint8_t*>(stored.data())));
  return stored;
}

}  // namespace pqfeed
