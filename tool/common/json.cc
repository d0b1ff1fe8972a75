#include "common/json.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/units.h"
#include "common/files.h"

namespace pqfeed {

std::string DumpJson(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string DumpCompactJson(const Json& object) {
  std::string text;
  for (const auto& [key, value] : object.items()) {
    text += Cat(text.empty() ? "{\n" : ",\n", Json(key).dump(), ":",
                value.dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  return text.empty() ? "{}\n" : text + "\n}\n";
}

Json ParseJson(const std::string& text, const std::string& source) {
  try {
    return Json::parse(text, [&](int depth, Json::parse_event_t, const Json&) {
      if (constexpr int kMostDepth = 32; depth > kMostDepth) {
        Corrupt(source, ": nested more than ", kMostDepth, " deep");
      }
      return true;
    });
  } catch (const Json::exception& error) {
    Corrupt(source, ": damaged, or not JSON: ", error.what());
  }
}

Json ReadJsonFile(const std::string& path) { return ParseJson(ReadSmallFile(path, kGiB), path); }

std::string Pack(const Json& value) {
  std::string bytes;
  Json::to_msgpack(value, bytes);
  return bytes;
}

Json Unpack(const std::string& bytes) { return Json::from_msgpack(bytes); }

}  // namespace pqfeed
